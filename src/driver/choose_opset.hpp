#pragma once

#include "rewrite/legalizer.hpp"

namespace onnxfit {

using OpsetChoice = std::pair<int, std::unique_ptr<Legalizer>>;

/// The opset at which most of a model fits, which is `own` unless another is better, and a legalizer for it.
OpsetChoice choose_opset(const CanonicalModel& model, const Target& target, const Rulebook& rules, int own);

}  // namespace onnxfit
