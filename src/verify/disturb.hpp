#pragma once

#include "verify/survey.hpp"

namespace onnxfit::verification {

/// The original, with seeded noise of a few roundings around each operator that rounds.
/// Its results show how much of a difference the original's own conditioning explains.
/// Each odd `variant` mirrors the even one before it, so between them they cross a near threshold.
Model disturbed(const Survey& survey, int variant);

}  // namespace onnxfit::verification
