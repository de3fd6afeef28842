#pragma once

#include <string>

#include "verify/diagnosis.hpp"

namespace onnxfit::verification {

/// The first `arbitrary_result` of the original on this sample, or "". It takes one run.
std::string arbitrary_step(const ModelPair& pair, const Sample& sample);

}  // namespace onnxfit::verification
