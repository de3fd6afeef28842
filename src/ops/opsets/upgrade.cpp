#include <utility>

#include "base/fail.hpp"
#include "ir/copy.hpp"
#include "ops/einsum_sizes.hpp"
#include "ops/op_info.hpp"
#include "ops/opsets/import_steps.hpp"

namespace onnxfit {
namespace {

/// Marks a node whose old meaning can only be restated with its types at hand.
constexpr const char* unfinished = "onnxfit_unfinished";

Tensor attribute_as_tensor(const Node& node, const MovedAttribute& moved) {
  using Kind = MovedAttribute::Kind;
  switch (moved.kind) {
    case Kind::int_list:
      return Tensor::vector(node.ints_attr(moved.name));
    case Kind::int_as_list:
      return Tensor::vector(Ints{node.int_attr(moved.name)});
    case Kind::int_scalar:
      return Tensor::vector(Ints{node.int_attr(moved.name)}).reshaped({});
    case Kind::float_list: {
      const Floats list = node.floats_attr(moved.name);
      return Tensor::from_floats({std::ssize(list)}, list);
    }
    default:
      return Tensor::scalar(DType::float32, node.float_attr(moved.name));
  }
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

}  // namespace

void defer(Node& node) { node.attributes.set({unfinished, 1}); }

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

void move_attributes(Node& node, int opset) {
  for (const MovedAttribute& moved : info_of(node).history.moved) {
    if (opset >= moved.since || !node.has_attr(moved.name)) continue;
    Value* operand = &add_constant(node, moved.name, attribute_as_tensor(node, moved));
    if (moved.kind == MovedAttribute::Kind::like_data && node.input(0)) {
      Node& cast = add_before(node, "CastLike", {operand, node.input(0)});
      defer(cast);
      operand = cast.output();
    }
    node.set_input(moved.slot, operand);
    node.attributes.erase(moved.name);
  }
}

void upgrade(Graph& graph, int opset) {
  const std::vector<Node*> nodes = opset < 9 ? graph.all_nodes() : std::vector<Node*>();
  // Inner ones first, since the bodies are copied.
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if ((*node)->op == "Scan") unbatch_scan(**node);
  }
  for (Node* node : graph.all_nodes()) {
    const History& history = info_of(*node).history;
    move_attributes(*node, opset);
    if (history.successor) node->op = history.successor;
    if (history.upgrade) history.upgrade(*node, opset);
  }
}

void finish_upgrade(Graph& graph) {
  for (Node* node : graph.all_nodes()) {
    // libonnx infers an Einsum, and would refuse the mark.
    if (node->op == "Einsum") put_broadcast_operand_last(*node);
    if (!node->has_attr(unfinished)) continue;
    node->attributes.erase(unfinished);
    if (const auto finish = info_of(*node).history.finish) finish(*node);
  }
}

}  // namespace onnxfit
