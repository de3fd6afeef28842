#include <algorithm>

#include "rules/helpers.hpp"

namespace onnxfit {
namespace {

Outcome view_as_reshape(const Node& n, Builder& b) {
  const Expr x = b.input(0);
  const Expr result = reshape(x, b.output_shape());
  if (&result.value() != &x.value() || n.op != "Identity") return result;
  // An Identity is only ever left to give a model's output its name, so some node must remain.
  require(std::ranges::count(x.shape(), 0) == 0, "the tensor must not be empty");
  return b.op("Reshape", {x, b.ints(x.value().dims().value_or(Ints(x.rank(), 0)))});
}

Outcome identity_as_product(const Node& /*n*/, Builder& b) {
  const Expr x = b.input(0);
  require(x.dtype() != DType::boolean, "the elements must be numbers");
  return x * scalar_like(x, 1);
}

Outcome reshape_as_flatten(const Node& /*n*/, Builder& b) {
  const Expr x = b.input(0);
  for (int64_t axis = 0; axis <= x.rank(); ++axis) {
    const Shape flat = {product(x.shape(), 0, axis), product(x.shape(), axis, x.rank())};
    if (flat == b.output_shape()) return unary("Flatten", x, {{"axis", axis}});
  }
  return decline("the result must be a matrix of whole axes");
}

Ints unit_axes(const Shape& shape) {
  Ints axes = iota(0, std::ssize(shape));
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] != 1; });
  return axes;
}

Shape without_units(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Outcome reshape_as_squeezes(const Node& /*n*/, Builder& b) {
  Expr x = b.input(0);
  const Shape& shape = b.output_shape();
  require(without_units(x.shape()) == without_units(shape), "only axes of size 1 may come or go");
  if (const Ints axes = unit_axes(x.shape()); !axes.empty()) x = b.op("Squeeze", {x, b.ints(axes)});
  if (const Ints axes = unit_axes(shape); !axes.empty()) x = b.op("Unsqueeze", {x, b.ints(axes)});
  return x;
}

Outcome reshape_spelt_out(const Node& n, Builder& b) {
  const Ints dims = require(n.output()->dims(), "the shape must be static");
  if (b.input(1).is_constant() && b.input(1).ints() == dims && n.int_attr("allowzero") == 0)
    return decline("it is spelt out");
  require(std::ranges::count(dims, 0) == 0, "the tensor must not be empty");
  return b.op("Reshape", {b.input(0), b.ints(dims)});
}

Outcome shape_then_slice(const Node& n, Builder& b) {
  require(n.has_attr("start") || n.has_attr("end"), "it takes the whole shape");
  return slice(unary("Shape", b.input(0)), 0, n.int_attr("start"), n.int_attr("end", INT64_MAX));
}

Outcome size_as_product(const Node& /*n*/, Builder& b) {
  return reduce("ReduceProd", unary("Shape", b.input(0)), {0}, false);
}

Outcome plain_optional(const Node& n, Builder& b) {
  require(n.input(0) && n.input(0)->type.opaque.empty() && b.input(0).dtype() != DType::undefined,
          "the input must be a tensor");
  return n.op == "OptionalGetElement" ? b.input(0) : b.scalar(DType::boolean, 1);
}

}  // namespace

void add_view_rules(Rules& rules) {
  rules.push_back(
      {.name = "view-as-reshape",
       .roots = "Flatten Identity Squeeze Unsqueeze",
       .accuracy = Accuracy::exact,
       .identity = "Each of these is a Reshape to its result's shape.",
       .fires = {"(float[N,3,T] x) => (y) { y = Flatten<axis = 1>(x) }", "(float[N,3] x) => (y) { y = Identity(x) }",
                 "(float[N,T] x) => (y) <int64[2] a = {0,-2}> { y = Unsqueeze(x, a) }",
                 "(float[2,1,3] x) => (y) { y = Squeeze(x) }"},
       .build = view_as_reshape});
  rules.push_back({.name = "identity-as-product",
                   .roots = "Identity",
                   .accuracy = Accuracy::exact,
                   .identity = "x = x * 1.",
                   .fires = {"(float[N,3] x) => (y) { y = Identity(x) }"},
                   .build = identity_as_product});
  rules.push_back({.name = "reshape-as-flatten",
                   .roots = "Reshape",
                   .accuracy = Accuracy::exact,
                   .identity = "A Reshape to a matrix of whole axes is a Flatten.",
                   .fires = {"(float[N,3,4] x) => (y) <int64[2] s = {-1,4}> { y = Reshape(x, s) }"},
                   .declines = {"(float[2,3,4] x) => (y) <int64[2] s = {4,6}> { y = Reshape(x, s) }"},
                   .build = reshape_as_flatten});
  rules.push_back({.name = "reshape-as-squeezes",
                   .roots = "Reshape",
                   .accuracy = Accuracy::exact,
                   .identity = "A Reshape that only adds or drops axes of size 1 is a Squeeze and an Unsqueeze.",
                   .fires = {"(float[2,1,4] x) => (y) <int64[4] s = {1,2,4,1}> { y = Reshape(x, s) }"},
                   .build = reshape_as_squeezes});
  rules.push_back({.name = "reshape-spelt-out",
                   .roots = "Reshape",
                   .accuracy = Accuracy::exact,
                   .identity = "With static shapes, 0 and -1 in a Reshape stand for plain sizes.",
                   .fires = {"(float[2,3,4] x) => (y) <int64[2] s = {0,-1}> { y = Reshape(x, s) }"},
                   .build = reshape_spelt_out});
  rules.push_back({.name = "shape-then-slice",
                   .roots = "Shape",
                   .accuracy = Accuracy::exact,
                   .identity = "A part of a shape is a Slice of the whole.",
                   .fires = {"(float[N,3,T] x) => (y) { y = Shape<start = -2>(x) }"},
                   .declines = {"(float[N,3] x) => (y) { y = Shape(x) }"},
                   .build = shape_then_slice});
  rules.push_back({.name = "size-as-product",
                   .roots = "Size",
                   .accuracy = Accuracy::exact,
                   .identity = "Size is the product of the shape.",
                   .fires = {"(float[N,3] x) => (y) { y = Size(x) }"},
                   .build = size_as_product});
  rules.push_back({.name = "plain-optional",
                   .roots = "OptionalGetElement OptionalHasElement",
                   .accuracy = Accuracy::exact,
                   .identity = "A plain tensor is present, and is its own element.",
                   .fires = {"(float[3] x) => (y) { y = OptionalGetElement(x) }"},
                   .declines = {"(optional(float[3]) x) => (y) { y = OptionalGetElement(x) }"},
                   .build = plain_optional});
}

}  // namespace onnxfit
