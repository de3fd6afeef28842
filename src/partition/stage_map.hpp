#pragma once

#include <set>
#include <unordered_map>

#include "partition/partition.hpp"

namespace onnxfit {

/// The stages of each node, while a partition's edges are rewired. Stages are numbered by slot: a device stage has a
/// host slot on either side, which is dropped if it stays empty.
class StageMap {
 public:
  StageMap(Graph& graph, const std::vector<Stage>& stages);

  [[nodiscard]] int slot_of_stage(size_t stage) const { return slots_of_stages_[stage]; }
  /// Several for a node that stages copy, such as a DequantizeLinear. One in a body has those of its outermost node.
  std::set<int>& slots_of(Node& node) { return slots_[enclosing_node(node, *graph_)]; }
  void add(Node& node, std::set<int> slots);
  /// Sorts the graph.
  std::vector<Stage> stages();

 private:
  Graph* graph_;
  std::vector<Place> places_;
  std::vector<int> slots_of_stages_;
  std::unordered_map<const Node*, std::set<int>> slots_;
};

}  // namespace onnxfit
