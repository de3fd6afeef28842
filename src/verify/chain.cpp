#include "verify/chain.hpp"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ir/op_traits.hpp"

namespace onnxfit::verification {
namespace {

std::string forced_name(const std::string& name) { return name + "#forced"; }

Value& float_output(Node& node, std::string name) {
  Value& output = node.add_output(std::move(name));
  output.type.dtype = DType::float32;
  return output;
}

/// Passes a value out through the Ifs around it, under its own name. Their other branches give an empty tensor.
Value& passed_out(Value& value, Graph& root) {
  const std::string name = std::exchange(value.name, root.unique_name(value.name + "#inner"));
  Value* inner = &float_output(value.graph().add_node("Identity", {&value}), root.unique_name("tap"));
  while (Node* owner = inner->graph().owner()) {
    for (const Body& body : owner->bodies()) {
      if (body.graph.get() == &inner->graph()) {
        body.graph->add_output(*inner);
        continue;
      }
      Node& empty = body.graph->add_node("Constant", {});
      empty.attributes = {{"value", Tensor()}};
      body.graph->add_output(float_output(empty, root.unique_name("tap")));
    }
    inner = &float_output(*owner, root.unique_name("tap"));
  }
  inner->name = name;
  return *inner;
}

void force(Value& value, const Tensor& elements, Graph& root) {
  Shape shape(elements.dims().size());
  std::ranges::generate(shape, Dim::unknown);
  Value* forced = &root.add_input(forced_name(value.name), {elements.dtype(), shape});
  // A branch may not give an outer value as it is.
  if (&value.graph() != &root) {
    forced = &float_output(value.graph().add_node("Identity", {forced}, value.producer()), root.unique_name("tap"));
  }
  value.replace_uses_with(*forced);
}

void apply_taps(Graph& graph, const Taps& taps) {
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

void fix_seed(Node& node, bool by_name) {
  if (!node.bodies().empty() || !is_random(node) || node.has_attr("seed") || !node.output()) return;
  const auto seed = static_cast<int64_t>(by_name ? std::hash<std::string>()(node.output()->name) % 1'000'000 : 12345);
  node.attributes.set(node.op == "Dropout" ? Attribute("seed", seed) : Attribute("seed", static_cast<double>(seed)));
}

void collect_branch_values(const Node& node, std::vector<Value*>& values) {
  if (node.op != "If") return;
  for (const Body& body : node.bodies()) {
    for (const Node* inner : body.graph->nodes()) {
      collect_branch_values(*inner, values);
      std::ranges::copy_if(inner->outputs(), std::back_inserter(values), [](const Value* output) { return output; });
    }
  }
}

}  // namespace

std::vector<Value*> tappable_values(const Graph& graph) {
  std::vector<Value*> values;
  for (const Node* node : graph.nodes()) {
    collect_branch_values(*node, values);
    std::ranges::copy_if(node->outputs(), std::back_inserter(values), [](const Value* output) { return output; });
  }
  if (std::ranges::all_of(values, [&](const Value* value) { return &value->graph() == &graph; })) return values;
  std::unordered_map<std::string_view, int> counts;
  for (const Value* value : values) ++counts[value->name];
  std::erase_if(values, [&](const Value* value) {
    const bool may_be_float = value->dtype() == DType::float32 || value->dtype() == DType::undefined;
    return &value->graph() != &graph && (counts[value->name] > 1 || !may_be_float);
  });
  return values;
}

Chain::Chain(const Models& models, Taps taps, int threads, bool seed_by_name) {
  for (const FileModel* model : models) {
    FileModel opened = model->clone();
    for (Node* node : opened.graph->all_nodes()) fix_seed(*node, seed_by_name);
    apply_taps(*opened.graph, taps);
    sessions_.emplace_back(opened, threads);
  }
  forced_ = std::move(taps.forced);
}

NamedTensors Chain::run(NamedTensors feeds, const RunLimits& limits, MemoryUse* use) const {
  NamedTensors results = feeds;
  for (const auto& [name, tensor] : forced_) feeds[name] = feeds[forced_name(name)] = tensor;
  for (const IsolatedSession& session : sessions_) {
    for (const auto& [name, tensor] : session.run(feeds, limits, use)) {
      results[name] = tensor;
      if (!forced_.contains(name)) feeds[name] = tensor;
    }
  }
  return results;
}

int Chain::converted_opset() const {
  int opset = 0;
  for (const IsolatedSession& session : sessions_) opset = std::max(opset, session.converted_opset());
  return opset;
}

}  // namespace onnxfit::verification
