#include "ops/families/family.hpp"

#include "ops/work.hpp"

namespace onnxfit::families {

void set_output(Node& node, size_t slot, DType dtype, std::optional<Shape> shape) {
  if (Value* output = node.output(slot)) output->type = {.dtype = dtype, .shape = std::move(shape)};
}

void set_output(Node& node, std::optional<Shape> shape) {
  set_output(node, 0, node.input(0)->dtype(), std::move(shape));
}

Dim same_size(const Dim& a, const Dim& b, std::string_view what) {
  if (provably_different(a, b)) fail("{} differ: {} and {}", what, printable(a.text()), printable(b.text()));
  // A cache's batch then gives way to that of the tensor it joins, which later nodes meet again.
  const auto preference = [](const Dim& size) {
    if (size.is_static()) return 4;
    if (size.is_anonymous()) return 0;
    return is_broadcast_size(size) ? 3 : size.key() == size.text() ? 2 : 1;
  };
  return preference(b) > preference(a) ? b : a;
}

void same_type(Node& node) { set_output(node, node.input(0)->type.shape); }

void same_type_with_axis(Node& node) {
  if (const std::optional<int64_t> rank = node.input(0)->rank()) normal_axis(node.int_attr("axis"), *rank);
  set_output(node, node.input(0)->type.shape);
}

const Shape* shape_of_rank(const Value* value, size_t least, size_t most) {
  const Shape* shape = shape_of(value);
  if (shape && (shape->size() < least || shape->size() > most)) {
    fail("it needs rank {}{}, but is given {}", least, most > least ? " or more" : "", shape_text(*shape));
  }
  return shape;
}

std::optional<Shape> listed_shape(const Value* list) {
  const std::optional<size_t> rank = list_length(list);
  if (!rank) return std::nullopt;
  return known_dims(list).value_or(unknown_shape(*rank));
}

std::optional<int64_t> length_of(const Value* value, int64_t axis) {
  const Shape* shape = shape_of(value);
  if (!shape || axis < -std::ssize(*shape) || axis >= std::ssize(*shape)) return std::nullopt;
  const Dim& size = (*shape)[normal_axis(axis, std::ssize(*shape))];
  return size.is_static() ? std::optional(size.value()) : std::nullopt;
}

size_t weights_slot(const Node& node) {
  const auto& roles = info_of(node).roles;
  const auto slot = static_cast<size_t>(std::ranges::find(roles, Role::weights) - roles.begin());
  return slot < roles.size() ? slot : 1;
}

DType product_dtype(const Node& node) {
  if (!has(node, Trait::quantized)) return node.input(0)->dtype();
  return float_op_of(node.op) ? node.input(7)->dtype() : DType::int32;
}

double elements(const Value* value) { return value ? element_estimate(*value) : 0; }

double size_at(const Value* value, int64_t axis) {
  return static_cast<double>(std::max<int64_t>(length_of(value, axis).value_or(1), 1));
}

double convolution_work(const Node& node) {
  const Value* weights = node.input(weights_slot(node));
  return elements(has(node, Trait::transposed) ? node.input(0) : node.output()) * elements(weights) /
         size_at(weights, 0);
}

double product_work(const Node& node) {
  return elements(node.output()) * size_at(node.input(0), node.int_attr("transA", 0) != 0 ? -2 : -1);
}

double attention_work(const Node& node) {
  return (elements(node.input(0)) + elements(node.output())) * size_at(node.input(1), -2);
}

}  // namespace onnxfit::families
