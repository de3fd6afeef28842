#pragma once

#include <string>

#include "verify/diagnosis.hpp"

namespace onnxfit::verification {

/// ONNX Runtime runs a few operators on empty or short tensors without an error, and gives a result that means nothing,
/// such as one of another rank. Returns what the original does of that kind on this sample, or "". It takes one run.
std::string arbitrary_step(const ModelPair& pair, const Sample& sample);

}  // namespace onnxfit::verification
