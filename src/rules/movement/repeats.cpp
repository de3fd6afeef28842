#include <algorithm>

#include "rules/helpers.hpp"

namespace onnxfit {
namespace {

/// Expand's input at the result's rank.
Expr aligned_input(Builder& b) { return reshape(b.input(0), at_rank(b.input(0).shape(), b.output_shape().size())); }

/// The result's size along each axis that Expand fills, and 1 along the others.
Shape growth(Expr x, const Shape& result) {
  Shape factors = result;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    require(x.dim(axis) == 1 || x.dim(axis) == result[axis], "it must be known which axes grow");
    if (x.dim(axis) != 1) factors[axis] = 1;
  }
  return factors;
}

Outcome expand_as_tile(const Node& /*n*/, Builder& b) {
  const Expr x = aligned_input(b);
  const Shape factors = growth(x, b.output_shape());
  return product(factors) == 1 ? x : binary("Tile", x, b.shape_vector(factors));
}

Outcome expand_as_product(const Node& /*n*/, Builder& b) {
  const Expr x = b.input(0);
  const Tensor one = scalar_like(x, 1).tensor().reshaped({1});
  const Expr shape = b.input(1).is_constant() ? b.shape_vector(growth(aligned_input(b), b.output_shape())) : b.input(1);
  return binary(x.dtype() == DType::boolean ? OpId("And") : "Mul", x,
                unary("ConstantOfShape", shape, {{"value", one}}));
}

Outcome tile_by_axis(const Node& /*n*/, Builder& b) {
  const Ints repeats = b.input(1).ints();
  require(std::ranges::count(repeats, 1) != std::ssize(repeats) - 1, "it repeats one axis");
  Expr x = b.input(0);
  for (size_t axis = repeats.size(); axis-- > 0;) {
    Ints own(repeats.size(), 1);
    own[axis] = repeats[axis];
    if (own[axis] != 1) x = binary("Tile", x, b.ints(own));
  }
  return x;
}

/// Doubles first, so that n copies take about log n nodes.
Expr repeated(Expr x, int64_t axis, int64_t count) {
  constexpr int64_t most_inputs = 8;
  if (count <= most_inputs) return concat(Exprs(count, x), axis);
  Exprs parts(2, repeated(x, axis, count / 2));
  if (count % 2 == 1) parts.push_back(x);
  return concat(parts, axis);
}

Outcome tile_as_concat(const Node& /*n*/, Builder& b) {
  const Ints repeats = b.input(1).ints();
  Expr x = b.input(0);
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
    x = repeats[axis] == 0 ? slice(x, axis, 0, 0) : repeated(x, axis, repeats[axis]);
  }
  return x;
}

Outcome tile_as_expand(const Node& /*n*/, Builder& b) {
  const Ints repeats = b.input(1).ints();
  Expr x = b.input(0);
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
    if (repeats[axis] == 1) continue;
    Shape shape = x.shape();
    const Expr rows = reshape(x, {product(shape, 0, axis), 1, product(shape, axis, x.rank())});
    shape[axis] = shape[axis] * repeats[axis];
    x = reshape(expand(rows, {1, repeats[axis], 1}), shape);
  }
  return x;
}

Outcome tile_as_gather(const Node& /*n*/, Builder& b) {
  const Ints repeats = b.input(1).ints();
  Expr x = b.input(0);
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
    if (repeats[axis] == 1) continue;
    const int64_t size = x.size(axis);
    require(repeats[axis] <= most_indices && size * repeats[axis] <= most_indices, "the axis is too long");
    Ints sources = iota(0, size * repeats[axis]);
    for (int64_t& position : sources) position %= size;
    x = gather(x, axis, sources);
  }
  return x;
}

Outcome fill_as_expand(const Node& n, Builder& b) {
  const Tensor* value = n.tensor_attr("value");
  return binary("Expand", value ? b.constant(value->reshaped({})) : b.scalar(DType::float32, 0), b.input(0));
}

Outcome range_as_cumsum(const Node& n, Builder& b) {
  const Expr start = b.input(0);
  const Expr delta = b.input(2);
  const Expr span = cast(b.input(1) - start, DType::float64) / cast(delta, DType::float64);
  const Expr count = cast(binary("Max", unary("Ceil", span), 0), DType::int64);
  const Expr ones = unary("ConstantOfShape", reshape(count, {1}), {{"value", Tensor::vector(Ints{1})}});
  const Expr steps = b.op("CumSum", {ones, b.scalar(DType::int64, 0)}, {{"exclusive", 1}});
  return (cast(steps, n.output()->dtype()) * delta) + start;
}

}  // namespace

void add_repeat_rules(Rules& rules) {
  constexpr std::string_view expands = "(float[3,1] x) => (y) <int64[3] s = {2,1,6}> { y = Expand(x, s) }";
  constexpr std::string_view expands_dynamically =
      "(float[1,3] x, float[N,3] z) => (y) { s = Shape(z) y = Expand(x, s) }";
  constexpr std::string_view tiles = "(float[2,3,2] x) => (y) <int64[3] r = {2,1,11}> { y = Tile(x, r) }";

  rules.push_back({.name = "expand-as-tile",
                   .roots = "Expand",
                   .accuracy = Accuracy::exact,
                   .identity = "Expand repeats the axes of size 1.",
                   .fires = {expands},
                   .build = expand_as_tile});
  rules.push_back(
      {.name = "expand-as-product",
       .roots = "Expand",
       .accuracy = Accuracy::exact,
       .identity = "Expand is a product with ones of the wanted shape.",
       .fires = {expands, expands_dynamically, "(bool[3,1] x) => (y) <int64[2] s = {3,2}> { y = Expand(x, s) }"},
       .build = expand_as_product});
  rules.push_back({.name = "tile-by-axis",
                   .roots = "Tile",
                   .accuracy = Accuracy::exact,
                   .identity = "Axes are repeated one after another.",
                   .fires = {tiles},
                   .build = tile_by_axis});
  rules.push_back({.name = "tile-as-concat",
                   .roots = "Tile",
                   .accuracy = Accuracy::exact,
                   .identity = "Tile joins copies.",
                   .fires = {tiles, "(float[N,2] x) => (y) <int64[2] r = {3,1}> { y = Tile(x, r) }"},
                   .build = tile_as_concat});
  rules.push_back({.name = "tile-as-expand",
                   .roots = "Tile",
                   .accuracy = Accuracy::exact,
                   .identity = "Tile expands a new axis of size 1 before each repeated one.",
                   .fires = {tiles},
                   .build = tile_as_expand});
  rules.push_back({.name = "tile-as-gather",
                   .roots = "Tile",
                   .accuracy = Accuracy::exact,
                   .identity = "Tile reads position i from i mod the size.",
                   .fires = {tiles},
                   .build = tile_as_gather});
  rules.push_back({.name = "fill-as-expand",
                   .roots = "ConstantOfShape",
                   .accuracy = Accuracy::exact,
                   .identity = "ConstantOfShape expands a scalar.",
                   .fires = {"(float[N,3] x) => (y) { s = Shape(x) y = ConstantOfShape<value = int32[1] {7}>(s) }"},
                   .build = fill_as_expand});
  rules.push_back({.name = "range-as-cumsum",
                   .roots = "Range",
                   .identity = "Range is start + delta * i, where i is a running count of ones.",
                   .fires = {"(int64 n) => (y) <int64 s = {60}, int64 d = {-7}> { y = Range(s, n, d) }"},
                   .build = range_as_cumsum});
}

}  // namespace onnxfit
