#pragma once

#include "ir/node.hpp"

namespace onnxfit {

/// Sets the types of the outputs of one of ONNX Runtime's own operators, most of which are in the
/// com.microsoft domain. False for an operator or a form that it does not know.
bool infer_contrib(Node& node);

}  // namespace onnxfit
