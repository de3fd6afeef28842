#pragma once

#include <string_view>

#include "rewrite/builder.hpp"

// Shorthand for rules. A number takes the type of the tensor beside it. A step that would change
// nothing (x * 1, a Reshape to the same shape, a Concat of one) adds no node.
namespace onnxfit {

Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator*(Expr a, Expr b);
Expr operator/(Expr a, Expr b);
Expr operator+(Expr a, double b);
Expr operator-(Expr a, double b);
Expr operator*(Expr a, double b);
Expr operator/(Expr a, double b);
Expr operator+(double a, Expr b);
Expr operator-(double a, Expr b);
Expr operator*(double a, Expr b);
Expr operator/(double a, Expr b);
Expr operator-(Expr x);

/// A scalar of the same type as `x`.
Expr scalar_like(Expr x, double value);
/// unary("Exp", x), binary("Less", a, b).
Expr unary(OpId op, Expr x, Attributes attributes = {});
Expr binary(OpId op, Expr a, Expr b);
Expr binary(OpId op, Expr a, double b);
Expr clip(Expr x, double low, double high);
Expr where(Expr condition, Expr if_true, Expr if_false);
Expr cast(Expr x, DType to);
Expr matmul(Expr a, Expr b);
/// reduce("ReduceSum", x, {1}, true). No axes reduces nothing.
Expr reduce(OpId op, Expr x, const Ints& axes, bool keep_dims);

/// Every size is spelt out and may be symbolic: there is no 0 or -1 shorthand.
Expr reshape(Expr x, const Shape& shape);
Expr reshape_to_dims(Expr x, const Ints& dims);
Expr unsqueeze(Expr x, const Ints& axes);
Expr squeeze(Expr x, const Ints& axes);
Expr transpose(Expr x, const Ints& perm);
/// Moves one axis and keeps the order of the others.
Expr move_axis(Expr x, int64_t from, int64_t to);
Expr expand(Expr x, const Shape& shape);

/// Bounds as in ONNX's Slice: negative ones count from the end, and large ones are clamped.
Expr slice(Expr x, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
Expr concat(const Exprs& parts, int64_t axis);
Exprs split(Expr x, int64_t axis, const Ints& sizes);
Expr gather(Expr x, int64_t axis, const Ints& indices);
/// Constant padding: all beginnings, then all ends.
Expr pad(Expr x, const Ints& amounts, double value = 0);

}  // namespace onnxfit
