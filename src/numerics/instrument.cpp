#include "numerics/instrument.hpp"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ops/traits.hpp"

namespace onnxfit {
namespace {

void disturb(Graph& graph, const Disturbance& disturbance) {
  const std::vector<Node*> nodes = graph.nodes();
  for (size_t i = 0; i < nodes.size(); ++i) {
    Node& node = *nodes[i];
    for (const Body& body : node.bodies()) disturb(*body.graph, disturbance);
    if (disturbance.applies && !disturbance.applies(node)) continue;
    for (size_t slot = 0; disturbance.operand && slot < node.inputs().size(); ++slot) {
      if (node.input(slot)) node.set_input(slot, &disturbance.operand(Inserter(graph, &node), {&node, slot}));
    }
    for (Value* output : node.outputs()) {
      if (!output || !disturbance.result) continue;
      const std::vector<Use> readers(output->uses().begin(), output->uses().end());
      Value& changed = disturbance.result(Inserter(graph, i + 1 < nodes.size() ? nodes[i + 1] : nullptr), *output);
      for (const Use& use : readers) use.node->set_input(use.slot, &changed);
      std::swap(changed.name, output->name);
    }
  }
}

/// Passes a value out through the Ifs around it, under its own name. Their other branches give an empty tensor.
Value& passed_out(Value& value, Graph& root) {
  const std::string name = std::exchange(value.name, root.unique_name(value.name + "#inner"));
  Value* inner = &Inserter(value.graph()).copy(value, DType::float32);
  while (Node* owner = inner->graph().owner()) {
    for (const Body& body : owner->bodies()) {
      body.graph->add_output(body.graph.get() == &inner->graph() ? *inner : Inserter(*body.graph).constant({}));
    }
    inner = &owner->add_output(root.unique_name("tap"));
    inner->type.dtype = DType::float32;
  }
  inner->name = name;
  return *inner;
}

void force(Value& value, const Tensor& elements, Graph& root) {
  Shape shape(elements.dims().size());
  std::ranges::generate(shape, Dim::unknown);
  Value* forced = &root.add_input(forced_input_name(value.name), {elements.dtype(), shape});
  // A branch may not give an outer value as it is.
  if (&value.graph() != &root) forced = &Inserter(value.graph(), value.producer()).copy(*forced, DType::float32);
  value.replace_uses_with(*forced);
}

/// With those inside Ifs, which run at most once.
void collect_results(const Graph& graph, std::vector<Value*>& values) {
  for (const Node* node : graph.nodes()) {
    for (const Body& body : node->bodies()) {
      if (has(*node, Trait::branch)) collect_results(*body.graph, values);
    }
    std::ranges::copy_if(node->outputs(), std::back_inserter(values), std::identity());
  }
}

}  // namespace

void instrument(Graph& graph, const Taps& taps, const Disturbance& disturbance) {
  if (disturbance.operand || disturbance.result) disturb(graph, disturbance);
  const std::unordered_set<std::string_view> watched(taps.watched.begin(), taps.watched.end());
  std::vector<Value*> outputs = graph.outputs();
  for (Value* value : tappable_values(graph)) {
    const auto forced = taps.forced.find(value->name);
    if (forced == taps.forced.end() && !watched.contains(value->name)) continue;
    const bool is_in_branch = &value->graph() != &graph;
    if (!is_in_branch && !value->is_output()) outputs.push_back(value);
    if (forced != taps.forced.end()) force(*value, forced->second, graph);
    if (is_in_branch) outputs.push_back(&passed_out(*value, graph));
  }
  const auto is_unwanted = [&](const Value* value) {
    return value->type.opaque.empty() && !watched.contains(value->name);
  };
  if (taps.nothing_else) std::erase_if(outputs, is_unwanted);
  graph.set_outputs(std::move(outputs));
  if (taps.nothing_else) graph.erase_dead_nodes();
}

std::string add_summary(Value& value, Summary kind) {
  Value& summary = Inserter(value.graph()).summary(value, kind);
  value.graph().add_output(summary);
  return summary.name;
}

std::string forced_input_name(const std::string& tensor) { return tensor + "#forced"; }

std::vector<Value*> tappable_values(const Graph& graph) {
  std::vector<Value*> values;
  collect_results(graph, values);
  if (std::ranges::all_of(values, [&](const Value* value) { return &value->graph() == &graph; })) return values;
  std::unordered_map<std::string_view, int> counts;
  for (const Value* value : values) ++counts[value->name];
  std::erase_if(values, [&](const Value* value) {
    const bool may_be_float = value->dtype() == DType::float32 || value->dtype() == DType::undefined;
    return &value->graph() != &graph && (counts[value->name] > 1 || !may_be_float);
  });
  return values;
}

}  // namespace onnxfit
