#pragma once

#include "quant/regions.hpp"

namespace onnxfit {

/// Stores the float constants that a rule gave a quantized Conv or Concat as codes, if the results stay the same and
/// the nodes are legal.
void quantize_constants(Node& node, const NodeTest& is_legal);

}  // namespace onnxfit
