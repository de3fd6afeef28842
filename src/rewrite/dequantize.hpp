#pragma once

#include "rewrite/builder.hpp"

namespace onnxfit {

/// The reals for float32 `steps`, which are codes of that type less their zero point.
///
/// A quantizer that covers the lowest float, as in an attention mask, has a scale that was rounded up, so its last code
/// overflows. An integer device never forms that product. In floats, 0 times it would be NaN, so it stays finite.
Expr scale_steps(Expr steps, Expr scale, DType codes);

}  // namespace onnxfit
