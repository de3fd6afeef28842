#pragma once

#include "rewrite/builder.hpp"

namespace onnxfit {

/// A quantizer's scale or zero point as float32, laid out to broadcast against its data.
Expr broadcast_parameter(const Node& quantizer, Expr parameter);

/// A DequantizeLinear as arithmetic, which folds lazily if the codes are constant.
///
/// A quantizer that covers the lowest float, as in an attention mask, has a scale that was rounded up, so its last code
/// overflows. An integer device never forms that product. In floats, 0 times it would be NaN, so it stays finite.
Expr dequantize_by_arithmetic(const Node& root, Builder& b);

}  // namespace onnxfit
