// Spelling a Reshape so that it holds for empty tensors too. In its shape operand a 0 copies the input's size,
// even a 0 that was computed, and a -1 has no value if another size is 0.
#pragma once

#include <optional>

#include "ir/value.hpp"

namespace onnxfit {

/// A constant operand that reshapes `x` to `shape`, if there is one. The caller vouches that `nonzero` is not 0.
std::optional<Ints> constant_shape_operand(const Value& x, const Shape& shape, const Dim& nonzero = 1);

/// Whether a size of `shape` may be 0 where that of `x` is not.
bool needs_allowzero(const Value& x, const Shape& shape);

}  // namespace onnxfit
