#pragma once

#include "ops/geometry.hpp"
#include "rewrite/expressions.hpp"

namespace onnxfit::math {

/// The operands of a Reduce root.
struct Reduction {
  Reduction(const Node& root, Builder& b)
      : x(b.input(0)),
        axes(require(reduced_axes(root), "the axes must be constant")),
        keeps_dims(root.int_attr("keepdims") != 0) {}

  /// Another reduction of the same form.
  [[nodiscard]] Expr apply(OpId op, Expr operand) const { return reduce(op, operand, axes, keeps_dims); }

  Expr x;
  Ints axes;
  bool keeps_dims;
};

}  // namespace onnxfit::math
