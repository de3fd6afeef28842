#pragma once

#include <functional>
#include <unordered_map>

#include "ir/graph.hpp"

namespace onnxfit {

/// Copies nodes into another graph, with their names, facts, bodies and origins.
class Copier {
 public:
  /// Supplies the stand-in for a value that has no copy yet.
  using Import = std::function<Value&(const Value&)>;

  /// By default a constant is copied on first use and any other value becomes an input.
  explicit Copier(Graph& destination, Import import = {});

  void bind(const Value& original, Value& copy);
  /// The copy of a value, imported if need be.
  Value& map(const Value& original);
  /// Copies a node to the end, or before `position`.
  Node& copy(const Node& node, Node* position = nullptr);
  /// Copies a whole graph's inputs, nodes and outputs.
  void copy_graph(const Graph& graph);

 private:
  Node& copy_into(Graph& graph, const Node& node, Node* position);
  void copy_contents(const Graph& from, Graph& into);

  Graph* destination_;
  Import import_;
  std::unordered_map<const Value*, Value*> copies_;
};

/// Gives `to` the name, facts and metadata of `from`.
void copy_description(const Value& from, Value& to);

}  // namespace onnxfit
