// Operators that keep the elements and their order.
#include "ir/copy.hpp"
#include "ops/families/family.hpp"

namespace onnxfit::families {
namespace {

/// A computed size may turn out as 0, which copies the input's, or as -1.
Dim reshaped_size(const Node& node, const Shape& wanted, size_t axis) {
  const Dim& size = wanted[axis];
  const Shape* input = shape_of(node.input(0));
  if (size.is_static() || !node.input(1)->contents) return size;
  const bool is_a_size =
      provably_nonnegative(size) || std::ranges::count(wanted, -1) > 0 || (input && exact_div(product(*input), size));
  const bool may_copy = node.int_attr("allowzero") == 0 && !provably_positive(size) &&
                        (!input || (axis < input->size() && !zero_implies(size, (*input)[axis])));
  if (is_a_size && !may_copy) return size;
  if (!input) return Dim::unknown();
  const Dim others = product(wanted, 0, static_cast<int64_t>(axis)) *
                     product(wanted, static_cast<int64_t>(axis) + 1, std::ssize(wanted));
  if (provably_positive(others)) return floor_div(product(*input), others);
  if (!is_a_size) return Dim::unknown();
  return qualified(size, size.key() + " or " + (*input)[axis].key());
}

void reshape_type(Node& node) {
  const Shape* input = shape_of(node.input(0));
  std::optional<Shape> shape = listed_shape(node.input(1));
  if (!shape) return set_output(node, std::nullopt);
  const Shape wanted = *shape;
  Dim* inferred = nullptr;
  Dim others = 1;
  for (size_t axis = 0; axis < shape->size(); ++axis) {
    Dim& size = (*shape)[axis] = reshaped_size(node, wanted, axis);
    if (size == 0 && node.int_attr("allowzero") == 0) {
      if (input && axis >= input->size()) fail("{} copies a size that the input lacks", shape_text(wanted));
      size = input ? (*input)[axis] : Dim::unknown();
    }
    if (size == -1 && !inferred) {
      inferred = &size;
    } else {
      others = others * size;
    }
  }
  const Dim total = input ? product(*input) : Dim::unknown();
  const std::optional<Dim> rest = inferred ? exact_div(total, others) : std::nullopt;
  const bool decided = total.is_static() && others.is_static();
  if (decided && (inferred ? !rest && others != 0 : total != others)) {
    fail("the {} elements of {} cannot fill {}", total.value(), shape_text(*input), shape_text(wanted));
  }
  if (inferred) *inferred = rest ? *rest : floor_div(total, others);
  set_output(node, std::move(shape));
}

void flatten_type(Node& node) {
  const Shape* input = shape_of(node.input(0));
  if (!input) return set_output(node, unknown_shape(2));
  const int64_t rank = std::ssize(*input);
  const int64_t axis = node.int_attr("axis") == rank ? rank : normal_axis(node.int_attr("axis"), rank);
  set_output(node, Shape{product(*input, 0, axis), product(*input, axis, rank)});
}

void squeeze_type(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  const std::optional<Ints> listed = known_ints(node.input(1));
  if (shape && is_absent(node.input(1)) && static_dims(*shape)) {
    std::erase(*shape, 1);
  } else if (shape && listed && !listed->empty()) {
    Ints axes = normal_axes(*listed, std::ssize(*shape));
    std::ranges::sort(axes, std::greater());
    for (const int64_t axis : axes) {
      if (provably_different((*shape)[axis], 1)) fail("axis {} has size {}, not 1", axis, (*shape)[axis].text());
      shape->erase(shape->begin() + axis);
    }
  } else {
    shape.reset();
  }
  set_output(node, std::move(shape));
}

void unsqueeze_type(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  const std::optional<size_t> count = list_length(node.input(1));
  const std::optional<Ints> listed = known_ints(node.input(1));
  if (!shape || !count) return set_output(node, std::nullopt);
  if (!listed) return set_output(node, unknown_shape(shape->size() + *count));
  Ints axes = normal_axes(*listed, std::ssize(*shape) + std::ssize(*listed));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape->insert(shape->begin() + axis, 1);
  set_output(node, std::move(shape));
}

void dropout_type(Node& node) {
  set_output(node, node.input(0)->type.shape);
  set_output(node, 1, DType::boolean, node.input(0)->type.shape);
}

Results evaluate_view(const Node& node) { return std::vector{known_operand(node, 0).reshaped(*node.output()->dims())}; }

void restate_reshape(Speller& s) {
  if (!s.node.output()->type.shape) return;
  const std::optional<Ints> sizes = known_ints(s.node.input(1));
  if (sizes && std::ranges::count(*sizes, 0) == 0) s.out.attributes.erase("allowzero");
}

/// Before opset 12 the mask is left open at inference, and ONNX Runtime gives zeros. Before 10 it is no bool.
void upgrade_dropout(Node& node, int opset) {
  if (opset >= 12 || !node.output(1)) return;
  if (node.is_output_used(1) && node.input(0)) {
    const DType declared = node.output(1)->dtype();
    const DType dtype = opset >= 10 ? DType::boolean : is_float(declared) ? declared : DType::float32;
    Node& zeros = add_before(node, "ConstantOfShape", {add_before(node, "Shape", {node.input(0)}).output()});
    zeros.attributes.set({"value", Tensor::scalar(dtype, 0).reshaped({1})});
    copy_description(*node.output(1), *zeros.output());
    node.output(1)->replace_uses_with(*zeros.output());
  }
  node.omit_output(1);
}

}  // namespace

void add_views(OpTable& ops) {
  using enum Trait;
  // clang-format off
  const History axes_moved{.moved = {{{"axes", 1, 13}}}};
  ops.add({.traits = moves_data | view | permutation, .special_values = preserved, .evaluate = evaluate_view,
           .contents = [](const Node& n) { return contents_of(n.input(0)); }}, {
    {.ops = "Identity", .traits = identity, .type = [](Node& n) { n.output()->type = n.input(0)->type; }},
    {.ops = "Reshape", .roles = {Role::data, Role::count}, .type = reshape_type,
     .history = {.restate = restate_reshape, .restate_before = 14}},
    {.ops = "Flatten", .traits = along_axis, .type = flatten_type},
    {.ops = "Squeeze", .roles = {Role::data, Role::setting}, .type = squeeze_type, .history = axes_moved},
    {.ops = "Unsqueeze", .roles = {Role::data, Role::setting}, .type = unsqueeze_type, .history = axes_moved},
  });
  ops.add({}, {
    {.ops = "Dropout", .traits = identity | random | exact, .type = dropout_type, .special_values = preserved,
     .history = {.moved = {{{"ratio", 1, 12, Moved::float_scalar}}}, .upgrade = upgrade_dropout}},
  });
  // clang-format on
}

}  // namespace onnxfit::families
