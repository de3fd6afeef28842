#include "ops/opsets/upgrade.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "ir/copy.hpp"
#include "ir/schema.hpp"
#include "ops/einsum_sizes.hpp"
#include "ops/geometry.hpp"
#include "ops/infer.hpp"
#include "ops/operands.hpp"
#include "ops/opsets/history.hpp"
#include "ops/pooling.hpp"

namespace onnxfit {
namespace {

/// Marks a node whose old meaning can only be restated with its types at hand.
constexpr const char* unfinished = "onnxfit_unfinished";

Value& add_constant(const Node& node, std::string_view role, Tensor elements) {
  const std::string base = node.output() ? node.output()->name : node.name;
  return node.graph().add_constant(node.graph().unique_name(fmt::format("{}_{}", base, role)), std::move(elements));
}

Node& add_before(Node& node, OpId op, std::vector<Value*> inputs) {
  Node& added = node.graph().add_node(op, std::move(inputs), &node);
  added.name = node.graph().unique_name(fmt::format("{}/{}", node.name, op));
  added.origin = node.origin;
  added.add_output(node.graph().unique_name(added.name + "_output"));
  return added;
}

void replace_with_constant(Node& node, Tensor elements) {
  Value& constant = node.graph().add_constant(node.output()->name, std::move(elements));
  constant.annotations = node.output()->annotations;
  constant.extra = node.output()->extra;
  node.output()->replace_uses_with(constant);
  node.graph().erase(node);
}

std::optional<Tensor> constant_elements(const Node& node) {
  if (node.attributes.empty() || !node.output()) fail("{} has no value", node.label());
  if (node.outputs().size() > 1) fail("{} has {} outputs, and may have only one", node.label(), node.outputs().size());
  const AttributeValue& value = node.attributes.begin()->value;
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  if (const auto* number = std::get_if<int64_t>(&value)) return Tensor::from_ints(DType::int64, {}, {number, 1});
  if (const auto* number = std::get_if<float>(&value)) return Tensor::from_floats({}, {number, 1});
  if (const auto* text = std::get_if<std::string>(&value)) return Tensor::from_strings({}, {*text});
  if (const auto* list = std::get_if<Ints>(&value)) return Tensor::vector(*list);
  if (const auto* list = std::get_if<Floats>(&value)) return Tensor::from_floats({std::ssize(*list)}, *list);
  if (const auto* list = std::get_if<Strings>(&value)) return Tensor::from_strings({std::ssize(*list)}, *list);
  return std::nullopt;
}

Tensor attribute_as_tensor(const Node& node, const MovedAttribute& moved) {
  using Form = MovedAttribute::Form;
  switch (moved.form) {
    case Form::int_list:
      return Tensor::vector(node.ints_attr(moved.name));
    case Form::int_as_list:
      return Tensor::vector(Ints{node.int_attr(moved.name)});
    case Form::int_scalar:
      return Tensor::vector(Ints{node.int_attr(moved.name)}).reshaped({});
    case Form::float_list: {
      const Floats list = node.floats_attr(moved.name);
      return Tensor::from_floats({std::ssize(list)}, list);
    }
    default:
      return Tensor::scalar(DType::float32, node.float_attr(moved.name));
  }
}

void move_attributes(Node& node, int opset) {
  for (const MovedAttribute& moved : moved_attributes()) {
    if (opset >= moved.since || !node.has_attr(moved.name) || !node.is_any(moved.ops)) continue;
    Value* operand = &add_constant(node, moved.name, attribute_as_tensor(node, moved));
    if (moved.form == MovedAttribute::Form::like_data && node.input(0)) {
      Node& cast = add_before(node, "CastLike", {operand, node.input(0)});
      cast.attributes.set({unfinished, 1});
      operand = cast.output();
    }
    node.set_input(moved.slot, operand);
    node.attributes.erase(moved.name);
  }
}

void upgrade_resize(Node& node, int opset) {
  if (node.op == "Upsample" || opset < 11) {
    if (!node.input(1)) fail("{} has no scales", node.label());
    node.op = "Resize";
    node.set_inputs({node.input(0), nullptr, node.input(1)});
    if (node.string_attr("mode").ends_with("linear")) node.attributes.set({"mode", "linear"});
    node.attributes.set({"coordinate_transformation_mode", "asymmetric"});
    node.attributes.set({"nearest_mode", "floor"});
    node.attributes.set({unfinished, 1});
  }
  if (node.input(1) && node.string_attr("coordinate_transformation_mode") != "tf_crop_and_resize") {
    node.set_input(1, nullptr);
  }
  if (node.input(3)) node.set_input(2, nullptr);
}

void upgrade_batch_normalization(Node& node) {
  if (node.int_attr("spatial", 1) != 1) fail("{} has spatial=0, which ONNX dropped in opset 9", node.label());
  node.attributes.erase("spatial");
  for (size_t slot = 1; slot < node.outputs().size(); ++slot) {
    if (node.is_output_used(slot)) fail("{} is in training mode: export the model for inference", node.label());
    node.omit_output(slot);
  }
}

/// Before opset 12 the mask is left open at inference, and ONNX Runtime gives zeros. Before 10 it is no bool.
void upgrade_dropout(Node& node, int opset) {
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

/// Opset 8's Scan has a batch axis, so it is a Scan over the batch that holds the later kind.
void unbatch_scan(Node& old) {
  if (old.input(0)) fail("{} has opset 8's sequence lengths, which ONNX dropped in opset 9", old.label());
  if (old.inputs().size() < 2) fail("{} has nothing to scan", old.label());
  Graph& graph = old.graph();
  Node& outer = graph.add_node("Scan", {old.inputs().begin() + 1, old.inputs().end()}, &old);
  outer.name = old.name;
  outer.origin = old.origin;
  outer.attributes = {{"num_scan_inputs", outer.inputs().size()}};

  Graph& body = outer.add_body("body");
  body.name = "batch";
  Node& inner = Copier(body, [](const Value& value) -> Value& { return const_cast<Value&>(value); }).copy(old);
  inner.name = graph.unique_name(old.name + "/sequence");
  if (inner.has_attr("directions")) inner.attributes.set({"scan_input_directions", inner.ints_attr("directions")});
  inner.attributes.erase("directions");
  for (const Value* input : outer.inputs()) {
    if (!input) fail("{} omits an input", old.label());
    body.add_input(graph.unique_name(input->name), {.dtype = input->dtype()});
  }
  inner.set_inputs(body.inputs());
  for (size_t slot = 0; slot < old.outputs().size(); ++slot) {
    if (!old.output(slot)) continue;
    Value& result = *inner.output(slot);
    result.name = graph.unique_name(result.name);
    result.type.shape.reset();
    body.add_output(result);
    copy_description(*old.output(slot), outer.add_output());
    old.output(slot)->replace_uses_with(*outer.outputs().back());
  }
  graph.erase(old);
}

void upgrade_node(Node& node, int opset) {
  if (!node.op.domain().empty()) return;
  if (node.op == "Constant") {
    if (std::optional<Tensor> elements = constant_elements(node)) replace_with_constant(node, *std::move(elements));
    return;
  }
  if (node.op == "DFT" && opset < 20) node.attributes.set({"axis", node.int_attr("axis", 1)});
  // ONNX's own inference forgets this default.
  if (node.op == "STFT") node.attributes.set({"onesided", node.int_attr("onesided")});
  move_attributes(node, opset);

  if (node.is_any("Resize Upsample")) upgrade_resize(node, opset);
  if (node.op == "Scatter") node.op = "ScatterElements";
  if (node.op == "BatchNormalization" && opset < 14) upgrade_batch_normalization(node);
  if (node.op == "RoiAlign" && opset < 16) node.attributes.set({"coordinate_transformation_mode", "output_half_pixel"});
  if (node.op == "GridSample" && node.string_attr("mode").starts_with("bi")) {
    node.attributes.set({"mode", node.string_attr("mode").substr(2)});
  }
  if (node.op == "Dropout" && opset < 12 && node.output(1)) upgrade_dropout(node, opset);
  if (node.op == "AveragePool" && opset < 19 && node.int_attr("count_include_pad") != 0)
    node.attributes.set({std::string(divides_by_kernel), 1});
  if (node.is_any("AveragePool ConvTranspose LpPool MaxPool")) node.attributes.set({unfinished, 1});
  if (node.op == "GroupNormalization" && opset < 21) node.attributes.set({unfinished, 1});
  if (node.is_any("Softmax LogSoftmax Hardmax") && opset < 13) {
    node.attributes.set({"axis", node.int_attr("axis", 1)});
    node.attributes.set({unfinished, 1});
  }
}

/// Before opset 13, these operators work on everything from `axis` on, flattened.
void finish_softmax(Node& node) {
  const int64_t axis = node.int_attr("axis");
  if (axis == -1) return;
  if (const Shape* shape = shape_of(node.input(0))) {
    Ints wide = iota(normal_axis(axis, std::ssize(*shape)), std::ssize(*shape));
    std::erase_if(wide, [&](int64_t i) { return (*shape)[i] == 1; });
    if (wide.size() == 1) node.attributes.set({"axis", wide[0]});
    if (wide.size() <= 1) return;
  }
  Node& flat = add_before(node, "Flatten", {node.input(0)});
  flat.attributes.set({"axis", axis});
  Node& inner = add_before(node, node.op, {flat.output()});
  inner.attributes.set({"axis", 1});
  Node& shape = add_before(node, "Shape", {node.input(0)});
  node.op = "Reshape";
  node.attributes = {};
  node.set_inputs({inner.output(), shape.output()});
  for (Node* changed : {&flat, &inner, &shape, &node}) infer(*changed);
}

/// Opset 10 leaves the rounding open. ONNX Runtime rounds up when it shrinks.
void finish_resize(Node& node) {
  if (!node.input(2)->known) return;
  const std::vector<double> scales = node.input(2)->known->doubles();
  const bool shrinks = std::ranges::any_of(scales, [](double scale) { return scale < 1; });
  if (shrinks && std::ranges::max(scales) <= 1) node.attributes.set({"nearest_mode", "ceil"});
}

/// Opset 18 has one scale and bias per group, and opset 21 one per channel.
void finish_group_normalization(Node& node) {
  const Shape* shape = shape_of(node.input(0));
  const int64_t groups = node.int_attr("num_groups");
  if (!shape || shape->size() < 2 || !(*shape)[1].is_static() || groups < 1) {
    fail("{} needs a known number of channels", node.label());
  }
  if (std::cmp_greater((*shape)[1].value(), limits::folded_growth / sizeof(int64_t))) {
    throw LimitError(fmt::format("the channels of {} pass the limit on folded size", node.label()));
  }
  Ints group_of = iota(0, (*shape)[1].value());
  for (int64_t& channel : group_of) channel = channel * groups / std::ssize(group_of);
  for (const size_t slot : {1, 2}) {
    if (node.input(slot)->dims() == Ints{std::ssize(group_of)}) continue;
    Node& spread =
        add_before(node, "Gather", {node.input(slot), &add_constant(node, "groups", Tensor::vector(group_of))});
    infer(spread);
    node.set_input(slot, spread.output());
    if (spread.output()->known) replace_with_constant(spread, *spread.output()->known);
  }
}

/// Whether each last window that ceil_mode drops starts in padding that no other reads. `pads` loses that.
bool drops_unread_padding(const Window& window, const Shape& input, const Shape& output, Ints& pads) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    int64_t& end = pads[axis + window.rank()];
    const Dim room = input[axis + 2] + pads[axis] + end - window.extent(axis);
    const Dim overhang = ((output[axis + 2] - 1) * window.strides[axis]) - room;
    if (overhang.is_static()) end += std::min<int64_t>(overhang.value(), 0);
    if (end < 0) return false;
  }
  return pads != window.pads;
}

/// Spells out the pads where ONNX's own inference gives another size than runtimes do, since its checker would refuse
/// the true one: a last window that ceil_mode drops, and output_padding beside auto_pad.
void finish_window(Node& node) {
  const bool transposed = node.op == "ConvTranspose";
  const bool is_suspect = transposed
                              ? node.string_attr("auto_pad").starts_with("SAME") && !node.has_attr("output_shape")
                              : node.int_attr("ceil_mode") != 0;
  const Shape* input = shape_of(node.input(0));
  const Shape* output = shape_of(node.output());
  const std::optional<Window> window = is_suspect && input && output ? window_of(node) : std::nullopt;
  if (!window) return;
  const auto trim_only = [&] {
    Ints trimmed = window->pads;
    if (transposed || !drops_unread_padding(*window, *input, *output, trimmed)) return;
    node.attributes.erase("auto_pad");
    node.attributes.set({"pads", trimmed});
  };
  Ints pads = window->pads;
  bool differs = transposed && window->output_padding != Ints(window->rank());
  for (size_t axis = 0; !transposed && axis < window->rank(); ++axis) {
    int64_t& end = pads[axis + window->rank()];
    const Dim room = (*input)[axis + 2] + pads[axis] + end - window->extent(axis);
    const Dim overhang = (((*output)[axis + 2] - 1) * window->strides[axis]) - room;
    if (!overhang.is_static()) return trim_only();
    differs |= overhang.value() < 0;
    end += std::max<int64_t>(overhang.value(), 0);
    if (end >= window->kernel[axis]) return trim_only();
  }
  if (!differs || (pads != window->pads && node.int_attr("count_include_pad", 0) != 0)) return trim_only();
  node.attributes.erase("ceil_mode");
  node.attributes.erase("auto_pad");
  node.attributes.set({"pads", pads});
}

void finish_average_pool(Node& node) {
  if (!may_overhang(node) && !has_misread_pads(node)) node.attributes.erase(divides_by_kernel);
}

void finish_bound(Node& cast) {
  const DType dtype = is_arithmetic(cast.output()->dtype()) ? cast.output()->dtype() : DType::float32;
  replace_with_constant(cast, Tensor::scalar(dtype, cast.input(0)->scalar().value_or(0)));
}

}  // namespace

void upgrade(Graph& graph, int opset) {
  const std::vector<Node*> nodes = opset < 9 ? graph.all_nodes() : std::vector<Node*>();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if ((*node)->op == "Scan") unbatch_scan(**node);
  }
  for (Node* node : graph.all_nodes()) upgrade_node(*node, opset);
}

void finish_upgrade(Graph& graph) {
  for (Node* node : graph.all_nodes()) {
    if (node->op == "Einsum") put_broadcast_operand_last(*node);
    if (!node->has_attr(unfinished)) continue;
    node->attributes.erase(unfinished);
    if (node->op == "CastLike") finish_bound(*node);
    if (node->op == "Resize") finish_resize(*node);
    if (node->is_any("AveragePool ConvTranspose LpPool MaxPool")) finish_window(*node);
    if (node->has_attr(divides_by_kernel)) finish_average_pool(*node);
    if (node->op == "GroupNormalization") finish_group_normalization(*node);
    if (node->is_any("Softmax LogSoftmax Hardmax")) finish_softmax(*node);
  }
}

}  // namespace onnxfit
