#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "ir/node.hpp"

namespace onnxfit {

using NodeSet = std::unordered_set<const Node*>;

/// Nodes in topological order, with the inputs and constants that they read.
/// Pointers to its nodes and values stay valid for as long as the graph lives, or until `free_erased`.
class Graph {
 public:
  explicit Graph(Node* owner = nullptr);
  ~Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  std::string name;
  /// GraphProto fields that onnxfit only passes through.
  std::string extra;
  /// It has had a QuantizeLinear, or it is a patch for a graph that has.
  bool is_quantized = false;

  /// The node whose body this is; null for a model's main graph.
  [[nodiscard]] Node* owner() const { return owner_; }

  /// What the caller feeds. Constants are not among them.
  [[nodiscard]] const std::vector<Value*>& inputs() const { return inputs_; }
  Value& add_input(std::string value_name, Type type);
  /// Turns an input into a constant.
  void bind_input(Value& input, Tensor elements);

  /// The constants that this graph owns and that are read or listed as inputs, in order of creation.
  [[nodiscard]] std::vector<Value*> constants() const;
  Value& add_constant(std::string value_name, Tensor elements);

  [[nodiscard]] const std::vector<Value*>& outputs() const { return return_.inputs(); }
  void add_output(Value& value);
  void set_outputs(std::vector<Value*> values);

  /// A snapshot, so the graph may change during a loop over it: test `Node::is_erased()`.
  [[nodiscard]] std::vector<Node*> nodes() const;
  /// The same with all bodies: each node comes before those inside it.
  [[nodiscard]] std::vector<Node*> all_nodes() const;
  [[nodiscard]] size_t node_count() const { return node_count_; }

  /// Adds a node without outputs, at the end or before `position`. The caller keeps the order
  /// topological, or calls `sort()`.
  Node& add_node(OpId op, std::vector<Value*> inputs, Node* position = nullptr);
  /// Removes a node whose outputs are unused.
  void erase(Node& node);
  /// Erases every node that no output depends on, in bodies too.
  void erase_dead_nodes();
  /// Frees the erased nodes, their outputs and the constants that nothing reads. No pointer to one may be left.
  void free_erased();
  /// Restores topological order, in bodies too, and keeps an order that is already valid.
  /// Throws `Error` naming a node of the cycle, if there is one.
  void sort();

  /// Claims `wanted`, or `wanted_2` and so on, among all names in the outermost graph.
  std::string unique_name(std::string_view wanted);

 private:
  friend class Node;
  struct Names;
  void link(Node& node, Node* position);
  void unlink(Node& node);

  Node* owner_;
  Node return_;
  Node* first_ = nullptr;
  Node* last_ = nullptr;
  size_t node_count_ = 0;
  std::vector<Value*> inputs_;
  std::vector<std::unique_ptr<Value>> owned_values_;
  std::vector<std::unique_ptr<Value>> owned_outputs_;
  std::vector<std::unique_ptr<Node>> owned_nodes_;
  std::unique_ptr<Names> names_;
};

/// `node` if it is in `graph`, else the node of `graph` whose bodies hold it, else null.
Node* enclosing_node(Node& node, const Graph& graph);

}  // namespace onnxfit
