#include "rules/math/axes.hpp"

#include <algorithm>

#include "rewrite/expressions.hpp"

namespace onnxfit::math {

int64_t axis_of(const Node& root, Builder& b) { return normal_axis(root.int_attr("axis"), b.input(0).rank()); }

Dim size_of_axes(Expr x, const Ints& axes) {
  Dim size = 1;
  for (const int64_t axis : axes) size = size * x.dim(axis);
  return size;
}

Expr count_along(Expr x, const Ints& axes) {
  const Dim size = size_of_axes(x, axes);
  if (size.is_static()) return scalar_like(x, static_cast<double>(size.value()));
  return cast(reshape(x.builder().shape_vector({size}), {}), x.dtype());
}

Lanes lanes_along(Expr x, const Ints& axes, bool must_be_last) {
  require(!axes.empty(), "it must work along some axis");
  require(product(x.shape()) != 0, "the tensor must not be empty");
  const Dim length = size_of_axes(x, axes);
  const Dim inner = product(x.shape(), axes.back() + 1, x.rank());
  const bool adjacent = product(x.shape(), axes.front(), axes.back() + 1) == length;
  if (adjacent && (!must_be_last || inner == 1)) return {x, product(x.shape(), 0, axes.front()), length, inner};

  Ints order = iota(0, x.rank());
  std::erase_if(order, [&](int64_t axis) { return std::binary_search(axes.begin(), axes.end(), axis); });
  const Dim outer = size_of_axes(x, order);
  order.insert(order.end(), axes.begin(), axes.end());
  return {transpose(x, order), outer, length, 1};
}

}  // namespace onnxfit::math
