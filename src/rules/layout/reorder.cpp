#include "rules/layout/reorder.hpp"

#include <algorithm>

#include "ops/geometry.hpp"
#include "ops/operands.hpp"

namespace onnxfit {
namespace {

template <typename List>
List picked(const List& list, const Ints& positions) {
  List result;
  for (const int64_t position : positions) result.push_back(list[position]);
  return result;
}

Expr reordered_operand(Expr x, const Ints& order) {
  if (is_single(x)) return x;
  x = permuted(reshape(x, at_rank(x.shape(), order.size())), order);
  if (!x.is_constant()) return x;
  // Compilers know a constant for each channel as [C, 1, 1].
  const auto first = std::ranges::find_if(x.shape(), [](const Dim& size) { return size != 1; });
  return reshape(x, Shape(first, x.shape().end()));
}

/// A constant with one number for each axis.
Expr reordered_list(Expr list, const Ints& order) {
  if (!list || list.tensor().size() == 0) return list;
  require(list.tensor().size() == std::ssize(order), "it must list every axis");
  return gather(list, 0, order);
}

/// Gives the axes that a reduction has left their original order.
Expr restored(Expr result, Ints order, const Ints& dropped) {
  std::erase_if(order, [&](int64_t axis) { return std::ranges::count(dropped, axis) > 0; });
  Ints back = iota(0, std::ssize(order));
  std::ranges::sort(back, {}, [&](int64_t position) { return order[position]; });
  return permuted(result, back);
}

}  // namespace

Ints inverse_permutation(const Ints& perm) {
  Ints inverse(perm.size());
  for (size_t i = 0; i < perm.size(); ++i) inverse[perm[i]] = static_cast<int64_t>(i);
  return inverse;
}

Ints composed(const Ints& first, Ints second) {
  for (int64_t& axis : second) axis = first[axis];
  return second;
}

bool is_view_permutation(const Shape& shape, const Ints& perm) {
  Ints moving = perm;
  std::erase_if(moving, [&](int64_t axis) { return shape[axis] == 1; });
  const auto dynamic = std::ranges::count_if(shape, [](const Dim& size) { return !size.is_static(); });
  // With more dynamic sizes, the Reshape would have to compute its shape.
  return std::ranges::is_sorted(perm) || (std::ranges::is_sorted(moving) && dynamic <= 1 && product(shape) != 0);
}

bool acts_as_view(const Node& node) {
  const Shape* shape = node.op == "Transpose" ? shape_of(node.input(0)) : nullptr;
  return is_view(node) || (shape && is_view_permutation(*shape, *permutation_of(node)));
}

Expr permuted(Expr x, const Ints& perm) {
  return is_view_permutation(x.shape(), perm) ? reshape(x, picked(x.shape(), perm)) : transpose(x, perm);
}

size_t reordered_operands(const Node& node) {
  if (is_broadcasting(node) || node.op == "Concat") return node.inputs().size();
  constexpr OpSet along_axes =
      "ArgMax ArgMin Gather Hardmax LogSoftmax LpNormalization Pad Resize Slice Softmax Split Tile";
  return is_unary_elementwise(node) || is_reduction(node) || node.is_any(along_axes) ? 1 : 0;
}

Exprs reordered(const Node& node, Builder& b, const Ints& order) {
  const Ints back = inverse_permutation(order);
  const int64_t rank = std::ssize(order);
  require(std::ssize(is_broadcasting(node) ? b.output_shape() : b.input(0).shape()) == rank,
          "the rank must be the order's");
  Exprs operands = b.inputs();
  for (size_t slot = 0; slot < reordered_operands(node); ++slot)
    operands[slot] = reordered_operand(operands[slot], order);

  Attributes changes;
  Ints reduced;
  if (is_reduction(node)) {
    reduced = Reduction(node, b).axes;
    require(!reduced.empty(), "it must reduce something");
    Ints axes = composed(back, reduced);
    std::ranges::sort(axes);
    operands = {operands[0], b.ints(axes)};
  } else if (node.op == "Pad") {
    const Ints amounts = require(pad_amounts(node), "the pads must be constant");
    Ints sides = order;
    for (const int64_t axis : order) sides.push_back(axis + rank);
    operands = {operands[0], b.ints(picked(amounts, sides)), b.input(2)};
  } else if (node.op == "Slice") {
    Ints axes;
    for (const SliceAxis& part : require(slice_axes(node), "the bounds must be constant"))
      axes.push_back(back[part.axis]);
    operands.resize(5);
    operands[3] = cast(b.ints(axes), operands[1].dtype());
  } else if (node.op == "Resize") {
    require(is_absent(node.input(1)) && !node.has_attr("axes"), "it must list every axis, and have no region");
    for (int64_t axis = 0; axis < rank - 2; ++axis)
      require(require(resize_scales(node), "the scales must be known")[order[axis]] == 1,
              "it must resize the last two axes");
    for (size_t slot = 2; slot < operands.size(); ++slot) operands[slot] = reordered_list(operands[slot], order);
  } else if (node.op == "Tile") {
    operands[1] = reordered_list(operands[1], order);
  } else if (!has(node, Trait::unary | Trait::broadcasting)) {
    require(node.op != "Gather" || operands[1].rank() == 1, "the indices must be a list");
    changes.set({"axis", back[axis_of(node, b)]});
    if (has(node, Trait::ranking)) reduced = {axis_of(node, b)};
  }

  Exprs results = recomputed(node, b, operands, changes);
  for (Expr& result : results) result = restored(result, order, result.rank() == rank ? Ints() : reduced);
  return results;
}

}  // namespace onnxfit
