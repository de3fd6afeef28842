#include "partition/stage_map.hpp"

#include "partition/stages.hpp"

namespace onnxfit {

StageMap::StageMap(Graph& graph, const std::vector<Stage>& stages) : graph_(&graph), places_{Place::host} {
  for (const Stage& stage : stages) {
    const bool follows_host = !slots_of_stages_.empty() && slots_of_stages_.back() == std::ssize(places_) - 1;
    if (stage.place == Place::device || follows_host) places_.push_back(stage.place);
    slots_of_stages_.push_back(static_cast<int>(places_.size()) - 1);
    for (const Node* node : stage.nodes) slots_[node].insert(slots_of_stages_.back());
    if (stage.place == Place::device) places_.push_back(Place::host);
  }
}

void StageMap::add(Node& node, std::set<int> slots) {
  node.on_host = places_[*slots.begin()] == Place::host;
  slots_[&node] = std::move(slots);
}

std::vector<Stage> StageMap::stages() {
  graph_->sort();
  const NodeTable table(*graph_);
  std::vector<int> stage_of;
  for (int i = 0; i < table.size(); ++i) {
    const std::set<int>& own = slots_[&table.node(i)];
    const bool is_copied = own.size() != 1 || (table.is_fixed(i) && !table.gives_output(i));
    stage_of.push_back(is_copied ? no_index : *own.begin());
  }
  return assemble_stages(table, stage_of, places_);
}

}  // namespace onnxfit
