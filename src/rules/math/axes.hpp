#pragma once

#include "rewrite/builder.hpp"

// Rearrangements for operators that work along axes.
namespace onnxfit::math {

/// The root's `axis` attribute, made non-negative for its first operand.
int64_t axis_of(const Node& root, Builder& b);

Dim size_of_axes(Expr x, const Ints& axes);
/// The number of elements along these axes as a scalar of x's type, also when it is dynamic.
Expr count_along(Expr x, const Ints& axes);

/// A tensor whose elements lie in the order [outer, length, inner].
struct Lanes {
  Expr x;
  Dim outer;
  Dim length;
  Dim inner;
};
/// Sees ascending `axes` as one. They are transposed to the end if they are not adjacent, or
/// if `must_be_last`. The other axes keep their order.
Lanes lanes_along(Expr x, const Ints& axes, bool must_be_last = false);

}  // namespace onnxfit::math
