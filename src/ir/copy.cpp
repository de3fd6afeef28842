#include "ir/copy.hpp"

#include <utility>

namespace onnxfit {
namespace {

Value& copy_leaf(const Value& original, Graph& graph) {
  const Tensor* constant = original.constant();
  Value& copy = constant ? graph.add_constant({}, *constant) : graph.add_input({}, {});
  copy_description(original, copy);
  // An input with known elements would pass for a constant.
  if (!constant) copy.known.reset();
  return copy;
}

}  // namespace

Copier::Copier(Graph& destination, Import import) : destination_(&destination), import_(std::move(import)) {}

void Copier::bind(const Value& original, Value& copy) { copies_[&original] = &copy; }

Value& Copier::map(const Value& original) {
  if (const auto found = copies_.find(&original); found != copies_.end()) return *found->second;
  Value& copy = import_ ? import_(original) : copy_leaf(original, *destination_);
  bind(original, copy);
  return copy;
}

Node& Copier::copy(const Node& node, Node* position) { return copy_into(*destination_, node, position); }

void Copier::copy_graph(const Graph& graph) {
  copies_.reserve(graph.node_count() * 2);
  copy_contents(graph, *destination_);
}

Node& Copier::copy_into(Graph& graph, const Node& node, Node* position) {
  std::vector<Value*> inputs;
  inputs.reserve(node.inputs().size());
  for (const Value* input : node.inputs()) inputs.push_back(input ? &map(*input) : nullptr);

  Node& copy = graph.add_node(node.op, std::move(inputs), position);
  copy.name = node.name;
  copy.attributes = node.attributes;
  copy.origin = node.origin;
  copy.on_host = node.on_host;
  copy.overload = node.overload;
  copy.extra = node.extra;
  for (const Body& body : node.bodies()) copy_contents(*body.graph, copy.add_body(body.name));
  for (const Value* output : node.outputs()) {
    if (output) {
      Value& value = copy.add_output();
      copy_description(*output, value);
      bind(*output, value);
    } else {
      copy.omit_output(copy.outputs().size());
    }
  }
  return copy;
}

void Copier::copy_contents(const Graph& from, Graph& into) {
  into.name = from.name;
  into.extra = from.extra;
  for (const Value* input : from.inputs()) bind(*input, copy_leaf(*input, into));
  for (const Value* constant : from.constants()) bind(*constant, copy_leaf(*constant, into));
  for (const Node* node : from.nodes()) copy_into(into, *node, nullptr);
  for (const Value* output : from.outputs()) into.add_output(map(*output));
}

void copy_description(const Value& from, Value& to) {
  static_cast<Facts&>(to) = from;
  to.name = from.name;
  to.annotations = from.annotations;
  to.extra = from.extra;
  to.listed_as_input = from.listed_as_input;
}

}  // namespace onnxfit
