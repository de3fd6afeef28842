#pragma once

#include <unordered_map>
#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

/// In place of the number of a node or a stage.
inline constexpr int no_index = -1;

/// A graph's nodes by number, in topological order, with the captures of each worked out once.
class NodeTable {
 public:
  explicit NodeTable(const Graph& graph);

  [[nodiscard]] const Graph& graph() const { return *graph_; }
  [[nodiscard]] int size() const { return static_cast<int>(rows_.size()); }
  [[nodiscard]] Node& node(int index) const { return *rows_[index].node; }
  /// `no_index` for null, and for a node of another graph.
  [[nodiscard]] int index_of(const Node* node) const;
  [[nodiscard]] int producer_of(const Value& value) const { return index_of(value.producer()); }

  [[nodiscard]] const std::vector<Value*>& operands(int index) const { return rows_[index].operands; }
  /// The nodes that produce its operands.
  [[nodiscard]] const std::vector<int>& sources(int index) const { return rows_[index].sources; }
  /// Some output of the graph depends on it.
  [[nodiscard]] bool is_live(int index) const { return rows_[index].live; }
  [[nodiscard]] bool gives_output(int index) const { return rows_[index].gives_output; }
  /// It depends on constants alone, and gives the same results every time.
  [[nodiscard]] bool is_fixed(int index) const { return rows_[index].fixed; }
  [[nodiscard]] bool is_fixed(const Value& value) const;

  /// Adds to `marked` all nodes that depend on one of its nodes.
  void mark_descendants(std::vector<bool>& marked) const;
  /// Adds to `marked` all nodes that one of its nodes depends on.
  void mark_ancestors(std::vector<bool>& marked) const;

 private:
  struct Row {
    Node* node = nullptr;
    std::vector<Value*> operands;
    std::vector<int> sources;
    bool gives_output = false;
    bool live = false;
    bool fixed = false;
  };

  const Graph* graph_;
  std::vector<Row> rows_;
  std::unordered_map<const Node*, int> indices_;
};

}  // namespace onnxfit
