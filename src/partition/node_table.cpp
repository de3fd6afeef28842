#include "partition/node_table.hpp"

#include <algorithm>

#include "base/progress.hpp"
#include "ir/schema.hpp"
#include "ops/traits.hpp"

namespace onnxfit {
namespace {

/// A custom operator without operands may well be a source of data, such as a camera.
bool is_repeatable(const Node& node) {
  return !is_random(node) && node.bodies().empty() && (!node.inputs().empty() || newest_schema(node.op));
}

}  // namespace

NodeTable::NodeTable(const Graph& graph) : graph_(&graph) {
  rows_.reserve(graph.node_count());
  indices_.reserve(graph.node_count());
  for (Node* node : graph.nodes()) {
    checkpoint();
    Row row{node, node->operands()};
    for (const Value* operand : row.operands) {
      if (const int source = producer_of(*operand); source != no_index) row.sources.push_back(source);
    }
    row.fixed = std::ranges::all_of(row.operands, [&](const Value* v) { return is_fixed(*v); }) && is_repeatable(*node);
    indices_.emplace(node, size());
    rows_.push_back(std::move(row));
  }

  std::vector<bool> live(rows_.size());
  for (const Value* output : graph.outputs()) {
    if (const int index = producer_of(*output); index != no_index) live[index] = rows_[index].gives_output = true;
  }
  mark_ancestors(live);
  for (int i = 0; i < size(); ++i) rows_[i].live = live[i];
}

int NodeTable::index_of(const Node* node) const {
  if (!node) return no_index;
  const auto found = indices_.find(node);
  return found == indices_.end() ? no_index : found->second;
}

bool NodeTable::is_fixed(const Value& value) const {
  const int producer = producer_of(value);
  return producer == no_index ? !value.is_input() : is_fixed(producer);
}

void NodeTable::mark_descendants(std::vector<bool>& marked) const {
  for (int i = 0; i < size(); ++i) {
    for (const int source : sources(i)) {
      if (marked[source]) marked[i] = true;
    }
  }
}

void NodeTable::mark_ancestors(std::vector<bool>& marked) const {
  for (int i = size() - 1; i >= 0; --i) {
    if (!marked[i]) continue;
    for (const int source : sources(i)) marked[source] = true;
  }
}

}  // namespace onnxfit
