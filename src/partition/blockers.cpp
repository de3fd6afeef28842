#include "partition/partition.hpp"

#include <algorithm>

#include "base/progress.hpp"
#include "partition/node_table.hpp"
#include "partition/schedule.hpp"

namespace onnxfit {
namespace {

/// One unit for each node, in the table's order.
UnitGraph plain_units(const NodeTable& table) {
  UnitGraph graph;
  for (int i = 0; i < table.size(); ++i) graph.units.push_back({.sources = table.sources(i)});
  return graph;
}

std::vector<int> outermost_nodes(const NodeTable& table, const std::vector<const Node*>& group) {
  std::vector<int> indices;
  for (const Node* node : group) {
    while (node->graph().owner()) node = node->graph().owner();
    if (const int index = table.index_of(node); index != no_index) indices.push_back(index);
  }
  return indices;
}

}  // namespace

Fragmentation blocker_costs(const Model& model, const RunsOnDevice& runs_on_device,
                            const std::vector<std::vector<const Node*>>& groups) {
  const NodeTable table(*model.graph);
  const UnitGraph graph = plain_units(table);
  // `blocks` counts the reasons that keep each node off the device.
  const auto partitions_with = [&](const std::vector<int>& blocks) {
    Needs needs;
    for (int i = 0; i < table.size(); ++i) {
      const Need need = blocks[i] > 0 ? Need::host : Need::device;
      needs.push_back(table.is_live(i) && !table.is_fixed(i) ? need : Need::either);
    }
    return device_slot_count(earliest_slots(graph, needs), needs);
  };

  std::vector<int> blocks(table.size());
  for (const auto& group : groups) {
    for (const int node : outermost_nodes(table, group)) ++blocks[node];
  }
  for (int i = 0; i < table.size(); ++i) {
    if (blocks[i] == 0 && !runs_on_device(table.node(i))) blocks[i] = 1;
  }
  const int partitions = partitions_with(blocks);

  Fragmentation result{static_cast<size_t>(partitions)};
  for (const auto& group : groups) {
    checkpoint();
    std::vector<int> without = blocks;
    std::vector<int> alone(table.size());
    for (const int node : outermost_nodes(table, group)) {
      --without[node];
      ++alone[node];
    }
    const int saved = partitions - partitions_with(without);
    result.costs.push_back(saved > 0 ? saved : std::max(partitions_with(alone) - 1, 0));
  }
  return result;
}

}  // namespace onnxfit
