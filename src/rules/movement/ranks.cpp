// Each rule computes its operator in another rank, between two views. Neighbours' views then merge,
// so a whole region leaves the rank that the target refuses.

#include <algorithm>

#include "ops/geometry.hpp"
#include "rules/helpers.hpp"

namespace onnxfit {
namespace {

constexpr OpSet axis_ops =
    "ArgMax ArgMin Concat CumSum Gather Hardmax LogSoftmax LpNormalization Pad Slice Softmax Split Tile TopK";

/// The shapes of an elementwise node's data operands, all at the result's rank.
std::vector<Shape> aligned_shapes(const Node& n, Builder& b) {
  const bool quantizes = has(n, Trait::quantize | Trait::dequantize);
  require(!quantizes || product(b.input(1).shape()) == 1, "there must be one scale");
  std::vector<Shape> shapes(is_broadcasting(n) ? n.inputs().size() : 1);
  for (size_t slot = 0; slot < shapes.size(); ++slot)
    shapes[slot] = at_rank(b.input(slot).shape(), b.output_shape().size());
  return shapes;
}

Outcome elementwise_in(const std::vector<Shape>& shapes, const Node& n, Builder& b) {
  Exprs inputs = b.inputs();
  for (size_t slot = 0; slot < shapes.size(); ++slot) {
    const bool is_number = product(shapes[slot]) == 1 && product(b.output_shape()) != 1;
    inputs[slot] = reshape(inputs[slot], is_number ? Shape() : shapes[slot]);
  }
  return reshape(b.like(n, inputs), b.output_shape());
}

/// Neighbouring axes merge where each operand has both in full, or neither.
std::vector<Shape> merged_shapes(const std::vector<Shape>& shapes, const Shape& result) {
  std::vector<Shape> merged(shapes.size());
  std::vector<bool> previous;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    if (result[axis] == 1) continue;
    std::vector<bool> full;
    for (const Shape& shape : shapes) {
      require(shape[axis] == 1 || shape[axis] == result[axis], "it must be known which operands broadcast");
      full.push_back(shape[axis] != 1);
    }
    for (size_t slot = 0; slot < shapes.size(); ++slot) {
      if (full != previous) merged[slot].emplace_back(1);
      merged[slot].back() = merged[slot].back() * shapes[slot][axis];
    }
    previous = full;
  }
  for (Shape& shape : merged) shape.resize(std::max<size_t>(shape.size(), 1), 1);
  return merged;
}

Outcome elementwise_merge_axes(const Node& n, Builder& b) {
  const std::vector<Shape> merged = merged_shapes(aligned_shapes(n, b), b.output_shape());
  const size_t rank = b.output_shape().size();
  // A scalar result gains an axis instead, since many targets have no scalars.
  if (merged[0].size() >= rank && rank > 0) return decline("no axes can merge");
  return elementwise_in(merged, n, b);
}

Outcome elementwise_in_four_axes(const Node& n, Builder& b) {
  std::vector<Shape> shapes = aligned_shapes(n, b);
  if (b.output_shape().size() == 4) return decline("the rank must not be 4");
  if (b.output_shape().size() > 4) {
    // Merging the leading axes, where that is possible, keeps the last three as they are.
    const int64_t leading = std::ssize(b.output_shape()) - 3;
    for (Shape& shape : shapes) {
      const Dim size = product(shape, 0, leading);
      require(size == 1 || size == product(b.output_shape(), 0, leading), "the leading axes must broadcast alike");
      shape.erase(shape.begin() + 1, shape.begin() + leading);
      shape[0] = size;
    }
  }
  for (Shape& shape : shapes) shape = at_rank(shape, 4);
  return elementwise_in(shapes, n, b);
}

/// The divisor nearest to the square root, from below.
int64_t balanced_factor(int64_t size) {
  int64_t best = 1;
  for (int64_t factor = 2; factor * factor <= size && factor <= most_indices; ++factor)
    best = size % factor == 0 ? factor : best;
  return best;
}

Outcome elementwise_fold_long_axis(const Node& n, Builder& b) {
  constexpr int64_t long_enough = 1024;
  if (!static_dims(b.output_shape())) return decline("the shape must be static");
  const auto is_long = [&](const Dim& size) { return size.value() > long_enough; };
  if (std::ranges::none_of(b.output_shape(), is_long)) return decline("no axis is long");
  std::vector<Shape> shapes = merged_shapes(aligned_shapes(n, b), b.output_shape());
  Shape result = shapes[0];
  for (const Shape& shape : shapes) result = broadcast_shapes(result, shape);
  const Ints dims = require(static_dims(result), "the shape must be static");
  for (size_t axis = dims.size(); axis-- > 0;) {
    const int64_t factor = dims[axis] > long_enough ? balanced_factor(dims[axis]) : 1;
    for (Shape& shape : shapes) {
      if (factor == 1) break;
      const bool full = shape[axis] != 1;
      shape[axis] = full ? dims[axis] / factor : 1;
      shape.insert(shape.begin() + static_cast<int64_t>(axis), full ? factor : 1);
    }
  }
  return elementwise_in(shapes, n, b);
}

/// The one axis that an operator works along.
int64_t working_axis(const Node& n, Builder& b) {
  const int64_t rank = b.input(0).rank();
  if (n.op == "CumSum") return normal_axis(b.input(1).ints().at(0), rank);
  if (!n.is_any("Pad Slice Tile")) return axis_of(n, b);
  Ints axes = iota(0, rank);
  if (n.op == "Slice") {
    const std::vector<SliceAxis> slices = require(slice_axes(n), "the bounds must be constant");
    axes.resize(slices.size());
    std::ranges::transform(slices, axes.begin(), &SliceAxis::axis);
  } else if (n.op == "Pad") {
    const Ints amounts = require(pad_amounts(n), "the pads must be constant");
    std::erase_if(axes, [&](int64_t axis) { return amounts[axis] == 0 && amounts[axis + rank] == 0; });
  } else {
    const Ints repeats = b.input(1).ints();
    std::erase_if(axes, [&](int64_t axis) { return repeats[axis] == 1; });
  }
  require(axes.size() == 1, "it must work along one axis");
  return axes[0];
}

/// Computes the node with `outer` for the axes before its own, and `inner` for those after.
Outcome along_axis_in(const Shape& outer, const Shape& inner, const Node& n, Builder& b) {
  const int64_t axis = working_axis(n, b);
  const int64_t moved = std::ssize(outer);
  const auto view = [&](Expr x) { return reshape(x, joined(outer, joined({x.dim(axis)}, inner))); };
  Exprs inputs = b.inputs();
  const Shape before = inputs[0].shape();
  for (size_t slot = 0; slot < (n.op == "Concat" ? inputs.size() : 1); ++slot) inputs[slot] = view(inputs[slot]);
  const int64_t rank = inputs[0].rank();
  if (rank == std::ssize(before) && moved == axis) return decline("it has that form");

  Attributes attributes = n.attributes;
  if (n.op == "Slice") {
    inputs.resize(5);
    inputs[3] = b.constant(inputs[1].dtype(), {1}, {static_cast<double>(moved)});
  } else if (n.op == "Pad") {
    const Ints amounts = *pad_amounts(n);
    Ints pads(2 * rank);
    pads[moved] = amounts[axis];
    pads[moved + rank] = amounts[axis + before.size()];
    inputs = {inputs[0], b.ints(pads), b.input(2)};
  } else if (n.op == "Tile") {
    Ints repeats(rank, 1);
    repeats[moved] = inputs[1].ints()[axis];
    inputs[1] = b.ints(repeats);
  } else if (n.op == "CumSum") {
    inputs[1] = b.scalar(DType::int64, static_cast<double>(moved));
  } else {
    attributes.set({"axis", moved});
  }
  if (n.op == "Gather" && inputs[1].rank() != 1) inputs[1] = reshape(inputs[1], {product(inputs[1].shape())});

  Exprs results = b.op_with_outputs(n.op, inputs, n.outputs().size(), attributes);
  for (size_t slot = 0; slot < results.size(); ++slot) {
    if (n.is_output_used(slot)) results[slot] = reshape(results[slot], b.output_shape(slot));
  }
  return results;
}

struct Sides {
  Dim outer;
  Dim inner;
};

Sides sides_of(const Node& n, Builder& b) {
  const Expr x = b.input(0);
  const int64_t axis = working_axis(n, b);
  return {product(x.shape(), 0, axis), product(x.shape(), axis + 1, x.rank())};
}

Outcome axis_in_fewest(const Node& n, Builder& b) {
  const auto [outer, inner] = sides_of(n, b);
  return along_axis_in(outer == 1 ? Shape() : Shape{outer}, inner == 1 ? Shape() : Shape{inner}, n, b);
}

Outcome axis_as_channels(const Node& n, Builder& b) {
  const auto [outer, inner] = sides_of(n, b);
  return along_axis_in({outer}, {inner, 1}, n, b);
}

Outcome axis_as_height(const Node& n, Builder& b) {
  const auto [outer, inner] = sides_of(n, b);
  return along_axis_in({1, outer}, {inner}, n, b);
}

Outcome axis_as_width(const Node& n, Builder& b) {
  const auto [outer, inner] = sides_of(n, b);
  if (inner != 1) return decline("it must work along the last axis");
  const int64_t factor = outer.is_static() ? balanced_factor(outer.value()) : 1;
  return along_axis_in({1, factor, floor_div(outer, factor)}, {}, n, b);
}

Outcome norm_over_rows(const Node& n, Builder& b) {
  Exprs inputs = b.inputs();
  const Expr x = inputs[0];
  const int64_t axis = axis_of(n, b);
  require(x.rank() > 3, "the rank must be above 3");
  const Dim row = product(x.shape(), axis, x.rank());
  inputs[0] = reshape(x, {1, product(x.shape(), 0, axis), row});
  for (size_t slot = 1; slot < inputs.size(); ++slot) {
    if (!inputs[slot]) continue;
    require(product(inputs[slot].shape()) == row && inputs[slot].rank() <= x.rank() - axis,
            "scale and bias must cover one row");
    inputs[slot] = reshape(inputs[slot], {row});
  }
  return reshape(b.like(n, inputs, {{"axis", -1}}), x.shape());
}

}  // namespace

void add_rank_rules(Rules& rules) {
  const OpSet elementwise_ops = roots_with(Trait::unary | Trait::broadcasting | Trait::quantize | Trait::dequantize);
  const std::vector<std::string_view> along_one_axis = {
      "(float[N,2,3,4,2] x, float[N,2,5,4,2] z) => (y) { y = Concat<axis = 2>(x, z) }",
      "(float[3,2,2,4,2] x) => (y, z) <int64[2] s = {1,3}> { y, z = Split<axis = -2>(x, s) }",
      "(float[3,2,5,4,2] x) => (y) <int64[1] s = {-1}, int64[1] e = {0}, int64[1] a = {2}, int64[1] d = {-2}> "
      "{ y = Slice(x, s, e, a, d) }",
      "(float[3,2,5,4,2] x) => (y) <int64[2,2] i = {4,0,-1,2}> { y = Gather<axis = 2>(x, i) }",
      "(float[3,2,5,4,2] x) => (y) <int64 i = {1}> { y = Gather(x, i) }",
      "(float[1,2,5,4,2] x) => (y) <int64[2] p = {1,2}, int64[1] a = {2}> { y = Pad<mode = \"reflect\">(x, p, \"\", a) "
      "}",
      "(float[2,2,5,4,2] x) => (y) <int64[5] r = {1,3,1,1,1}> { y = Tile(x, r) }",
      "(float[2,2,5,4,2] x) => (y) { y = ArgMax<axis = 3, keepdims = 0>(x) }",
      "(float[2,2,5,4,2] x) => (y, i) <int64[1] k = {2}> { y, i = TopK<axis = 2>(x, k) }",
      "(float[2,2,5,4,2] x) => (y) <int32 a = {-2}> { y = CumSum(x, a) }"};

  rules.push_back({.name = "elementwise-merge-axes",
                   .roots = elementwise_ops,
                   .accuracy = Accuracy::exact,
                   .only_reshapes = true,
                   .identity = "Neighbouring axes that broadcast alike are one axis to an elementwise operator.",
                   .fires = {"(float[1,3,4,5,7] x, float[1,3,1,1,7] W) => (y) { y = Mul(x, W) }",
                             "(float[N,3,4,5,2] x) => (y) <float a = {0}, float b = {1}> { y = Clip(x, a, b) }",
                             "(bool[2,1,1,3] c, float[2,4,5,3] x, float z) => (y) { y = Where(c, x, z) }",
                             "(float x, float z) => (y) { y = Sub(x, z) }"},
                   .declines = {"(float[2,3] x, float[3] W) => (y) { y = Add(x, W) }"},
                   .build = elementwise_merge_axes});
  rules.push_back({.name = "elementwise-in-four-axes",
                   .roots = elementwise_ops,
                   .accuracy = Accuracy::exact,
                   .only_reshapes = true,
                   .identity = "An elementwise operator works as well with leading axes added or merged.",
                   .fires = {"(float[2,3] x, float[3] W) => (y) { y = Add(x, W) }",
                             "(float[2,3,4,5,2] x, float[5,1] W) => (y) { y = Sub(W, x) }"},
                   .declines = {"(float[2,3,4,5,2] x, float[3,1,1,1] W) => (y) { y = Sub(W, x) }"},
                   .build = elementwise_in_four_axes});
  rules.push_back({.name = "elementwise-fold-long-axis",
                   .roots = elementwise_ops,
                   .accuracy = Accuracy::exact,
                   .only_reshapes = true,
                   .identity = "A long axis is two shorter ones to an elementwise operator.",
                   .fires = {"(float[1,3,2000] x, float[3,1] W) => (y) { y = Mul(x, W) }"},
                   .declines = {"(float[40,40] x) => (y) { y = Relu(x) }"},
                   .build = elementwise_fold_long_axis});
  rules.push_back({.name = "axis-in-fewest",
                   .roots = axis_ops,
                   .accuracy = Accuracy::exact,
                   .only_reshapes = true,
                   .identity = "An operator along one axis sees only [all before, that axis, all after].",
                   .fires = along_one_axis,
                   .build = axis_in_fewest});
  rules.push_back({.name = "axis-as-channels",
                   .roots = axis_ops,
                   .accuracy = Accuracy::exact,
                   .only_reshapes = true,
                   .identity = "The same, with that axis as the channels of an image.",
                   .fires = along_one_axis,
                   .declines = {"(float[2,3,4,5] x) => (y) { y = Concat<axis = 1>(x, x) }"},
                   .build = axis_as_channels});
  rules.push_back({.name = "axis-as-height",
                   .roots = axis_ops,
                   .accuracy = Accuracy::exact,
                   .only_reshapes = true,
                   .identity = "The same, with that axis as the height of an image.",
                   .fires = along_one_axis,
                   .build = axis_as_height});
  rules.push_back({.name = "axis-as-width",
                   .roots = axis_ops,
                   .accuracy = Accuracy::exact,
                   .only_reshapes = true,
                   .identity = "Along the last axis, the rows can be any image's channels and height.",
                   .fires = {"(float[12,5] x) => (y) { y = Softmax(x) }"},
                   .build = axis_as_width});
  rules.push_back({.name = "norm-over-rows",
                   .roots = "LayerNormalization RMSNormalization",
                   .accuracy = Accuracy::exact,
                   .identity = "A normalization of the last axes works on rows.",
                   .fires = {"(float[2,3,2,4,5] x, float[4,5] G, float[4,5] B) => (y) "
                             "{ y = LayerNormalization<axis = -2>(x, G, B) }"},
                   .build = norm_over_rows});
}

}  // namespace onnxfit
