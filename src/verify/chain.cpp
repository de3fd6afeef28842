#include "verify/chain.hpp"

#include <algorithm>
#include <utility>

#include "ir/schema.hpp"
#include "ops/traits.hpp"

namespace onnxfit::verification {
namespace {

void fix_seed(Node& node, bool by_name) {
  if (!node.bodies().empty() || !is_random(node) || node.has_attr("seed") || !node.output()) return;
  const auto seed = static_cast<int64_t>(by_name ? std::hash<std::string>()(node.output()->name) % 1'000'000 : 12345);
  const Schema* schema = newest_schema(node.op);
  const bool is_whole = schema && schema->attribute("seed")->kind == Schema::AttributeSpec::Kind::integer;
  node.attributes.set(is_whole ? Attribute("seed", seed) : Attribute("seed", static_cast<double>(seed)));
}

}  // namespace

Chain::Chain(const Models& models, Taps taps, int threads, bool seed_by_name) {
  for (const FileModel* model : models) {
    FileModel opened = model->clone();
    for (Node* node : opened.graph->all_nodes()) fix_seed(*node, seed_by_name);
    instrument(*opened.graph, taps);
    sessions_.emplace_back(opened, threads);
  }
  forced_ = std::move(taps.forced);
}

NamedTensors Chain::run(NamedTensors feeds, const RunLimits& limits, MemoryUse* use) const {
  NamedTensors results = feeds;
  for (const auto& [name, tensor] : forced_) feeds[name] = feeds[forced_input_name(name)] = tensor;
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
