// Operators that read or write at positions that are data.
#include <cstring>

#include "ops/families/family.hpp"
#include "ops/strided.hpp"

namespace onnxfit::families {
namespace {

void gather_type(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  const Shape* indices = shape_of(node.input(1));
  if (!shape || !indices) return set_output(node, std::nullopt);
  const auto position = shape->begin() + normal_axis(node.int_attr("axis"), std::ssize(*shape));
  if (const Tensor* known = node.input(1)->constant(); known && known->is_small() && position->is_static()) {
    for (const int64_t index : known->ints()) {
      if (index < -position->value() || index >= position->value()) {
        fail("index {} is outside a size of {}", index, position->value());
      }
    }
  }
  shape->insert(shape->erase(position), indices->begin(), indices->end());
  set_output(node, std::move(shape));
}

void gather_nd_type(Node& node) {
  const Shape* data = shape_of(node.input(0));
  const Shape* indices = shape_of(node.input(1));
  if (!data || !indices || indices->empty() || !indices->back().is_static()) return set_output(node, std::nullopt);
  const int64_t batch = node.int_attr("batch_dims");
  const int64_t depth = indices->back().value();
  if (batch < 0 || batch >= std::ssize(*indices) || depth > std::ssize(*data) - batch) {
    fail("the indices address more axes than the data has");
  }
  Shape shape(indices->begin(), indices->end() - 1);
  shape.insert(shape.end(), data->begin() + batch + depth, data->end());
  set_output(node, std::move(shape));
}

/// Models branch on one element of an input, as in `if x[t, 0] > 0`. A loop of such branches could not leave the host
/// if that element had to be guarded.
SpecialValues of_gather(const Node& node) {
  const SpecialValues data = special_values_of(*node.input(0));
  if (node.output()->rank() != 0 || data.nan != Presence::from_input) return data;
  return {Presence::assumed_absent, data.infinity};
}

std::optional<Tensor> gathered(const Node& node, const Ints& dims) {
  const Tensor& source = known_operand(node, 0);
  const int64_t axis = normal_axis(node.int_attr("axis"), source.rank());
  const int64_t size = source.dims()[axis];
  const std::optional<Ints> indices = known_ints(node.input(1));
  if (!indices || std::ranges::any_of(*indices, [&](int64_t i) { return i < -size || i >= size; })) return std::nullopt;
  const auto compute = [=] {
    std::vector<std::byte> result(byte_size(source.dtype(), dims));
    const Bytes data = source.bytes();
    const size_t row = row_major(source.dims()).strides[axis] * width_of(source);
    const std::byte* block = data.data;
    for (size_t written = 0; written < result.size(); block += size * row) {
      for (const int64_t index : *indices) {
        std::memcpy(&result[written], block + ((index < 0 ? index + size : index) * row), row);
        written += row;
      }
    }
    return Bytes::owning(std::move(result));
  };
  return Tensor::lazy(source.dtype(), dims, compute, {&source, 1});
}

Contents gathered_contents(const Node& node) {
  const Contents from = listed_contents(node);
  return from && node.input(1)->known ? pick(*from, node.input(1)->known->ints()) : std::nullopt;
}

Limit size_of_axis(const Node& node, size_t /*slot*/) {
  return length_of(node.input(0), node.int_attr("axis")).value_or(1);
}

Limit shortest_addressed_axis(const Node& node, size_t /*slot*/) {
  const int64_t first = node.int_attr("batch_dims", 0);
  const int64_t depth = std::min(length_of(node.input(1), -1).value_or(0), node.input(0)->rank().value_or(0));
  int64_t least = length_of(node.input(0), first).value_or(1);
  for (int64_t i = 1; i < depth; ++i) least = std::min(least, length_of(node.input(0), first + i).value_or(1));
  return least;
}

void restate_gather(Speller& s) {
  const Shape* shape = shape_of(s.node.input(0));
  const Dim size = shape ? (*shape)[normal_axis(s.node.int_attr("axis"), std::ssize(*shape))] : Dim::unknown();
  // Runtimes of these opsets accept negative indices too, so they stay where the size is dynamic.
  if (size.is_static()) s.make_positive(1, size.value());
}

void restate_scatter(Speller& s) {
  const std::string reduction = s.node.string_attr("reduction");
  if (reduction == "min" || reduction == "max") s.needs(18, "the reduction " + reduction);
}

std::string_view newer_scatter(const Node& node, int /*opset*/) {
  return node.string_attr("reduction", "") == "mean" ? "takes a mean" : "";
}

}  // namespace

void add_indexing(OpTable& ops) {
  using enum Trait;
  // clang-format off
  using enum Role;
  ops.add({.traits = moves_data | gather, .roles = {data, index}, .limit = size_of_axis, .special_values = preserved}, {
    {.ops = "Gather", .traits = along_axis, .roles = {table, index}, .type = gather_type, .special_values = of_gather,
     .evaluate = moved_bytes<gathered>, .contents = gathered_contents, .effort = 4,
     .history = {.restate = restate_gather, .restate_before = counts_from_the_end}},
    {.ops = "GatherElements", .traits = along_axis, .type = [](Node& n) { set_output(n, n.input(1)->type.shape); },
     .effort = 4},
    {.ops = "GatherND", .limit = shortest_addressed_axis, .type = gather_nd_type, .effort = 4},
  });
  ops.add({.traits = join, .roles = {data, index}, .type = same_type, .special_values = defined_everywhere}, {
    {.ops = "ScatterElements", .traits = along_axis, .limit = size_of_axis, .effort = 4,
     .history = {.restate = restate_scatter, .predecessor = "Scatter", .succeeded_in = 11, .newer_meaning = newer_scatter}},
    {.ops = "ScatterND", .limit = shortest_addressed_axis, .effort = 4,
     .history = {.restate = restate_scatter, .newer_meaning = newer_scatter}},
  });
  ops.add({}, {
    {.ops = "Scatter", .history = {.successor = "ScatterElements"}},
    {.ops = "Compress", .traits = selection | exact, .roles = {data, condition}, .special_values = preserved},
    {.ops = "OneHot", .traits = selection | exact, .roles = {index, count},
     .limit = [](const Node& n, size_t slot) -> Limit { return slot == 0 ? static_cast<int64_t>(n.input(1)->scalar().value_or(2)) : 4; },
     .range = [](const Node& n) { return operand_range(n, 2); }, .special_values = preserved},
    {.ops = "NonZero", .traits = counting | exact},
    {.ops = "Unique", .traits = exact | discontinuous},
    {.ops = "NonMaxSuppression TensorScatter"},
  });
  // clang-format on
}

}  // namespace onnxfit::families
