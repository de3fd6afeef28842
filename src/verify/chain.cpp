#include "verify/chain.hpp"

#include <algorithm>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "graph/op_traits.hpp"

namespace onnxfit::verification {
namespace {

std::string forced_name(const std::string& name) { return name + "#forced"; }

void apply_taps(Graph& graph, const Taps& taps) {
  const std::unordered_set<std::string_view> watched(taps.watched.begin(), taps.watched.end());
  std::vector<Value*> outputs = graph.outputs();
  for (const Node* node : graph.nodes()) {
    for (Value* value : node->outputs()) {
      if (!value) continue;
      const auto forced = taps.forced.find(value->name);
      if (!value->is_output() && (forced != taps.forced.end() || watched.contains(value->name)))
        outputs.push_back(value);
      if (forced == taps.forced.end()) continue;
      Shape shape(forced->second.dims().size());
      std::ranges::generate(shape, Dim::unknown);
      value->replace_uses_with(graph.add_input(forced_name(value->name), {forced->second.dtype(), shape}));
    }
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

}  // namespace

Chain::Chain(const Models& models, Taps taps, int threads, bool seed_by_name) {
  for (const Model* model : models) {
    Model opened = model->clone();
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
