#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attribute.hpp"
#include "ir/op_id.hpp"
#include "ir/value.hpp"

namespace onnxfit {

/// Where a node comes from.
struct Origin {
  /// Ascending indices into `Model::source_nodes`. A very long list keeps its two ends.
  std::vector<uint32_t> nodes;
  /// The rules that made it, outermost first; empty if it is as the user wrote it.
  /// The names have static lifetime.
  std::vector<std::string_view> rules;

  void merge(const Origin& other);
};

/// A graph-valued attribute, such as If's then_branch. It reads outer values directly.
struct Body {
  std::string name;
  std::unique_ptr<Graph> graph;
};

/// One operator application. Its graph owns it and its outputs.
class Node {
 public:
  Node();
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  OpId op;
  /// Set once the node is bound for the host. Its replacements inherit this.
  bool on_host = false;
  std::string name;
  Attributes attributes;
  Origin origin;
  /// Which of several same-named local functions this calls.
  Boxed<std::string> overload;
  /// NodeProto fields that onnxfit only passes through.
  Boxed<std::string> extra;

  [[nodiscard]] Graph& graph() const { return *graph_; }
  /// The pseudo-node whose inputs are a graph's outputs. It is not among `Graph::nodes()`.
  [[nodiscard]] bool is_return() const { return !op; }
  /// An erased node stays allocated with its graph, so a pointer to it is safe to test.
  [[nodiscard]] bool is_erased() const { return erased_; }
  [[nodiscard]] bool is_any(const OpSet& ops) const { return ops.contains(op); }
  /// "Conv 'stem/conv'", or "Conv (output 'y')" for a node without a name.
  [[nodiscard]] std::string label() const;

  /// An omitted optional input is null.
  [[nodiscard]] const std::vector<Value*>& inputs() const { return inputs_; }
  /// Null if omitted or past the end.
  [[nodiscard]] Value* input(size_t slot) const { return slot < inputs_.size() ? inputs_[slot] : nullptr; }
  /// Null unless that input is present and constant.
  [[nodiscard]] const Tensor* constant_input(size_t slot) const;
  void set_input(size_t slot, Value* value);
  void set_inputs(std::vector<Value*> values);

  /// An omitted optional output is null.
  [[nodiscard]] const std::vector<Value*>& outputs() const { return outputs_; }
  [[nodiscard]] Value* output(size_t slot = 0) const { return slot < outputs_.size() ? outputs_[slot] : nullptr; }
  [[nodiscard]] bool is_output_used(size_t slot) const;
  Value& add_output(std::string value_name = {});
  /// Leaves an optional output out: the next one, or an existing one that is unused.
  void omit_output(size_t slot);

  [[nodiscard]] const std::vector<Body>& bodies() const { return bodies_; }
  [[nodiscard]] Graph* body(std::string_view attribute) const;
  Graph& add_body(std::string attribute);
  /// The outer values that the bodies read, each once, in order of first use.
  [[nodiscard]] std::vector<Value*> captures() const;
  /// The present inputs, then the captures: all that must exist before the node runs.
  [[nodiscard]] std::vector<Value*> operands() const;

  // Attribute accessors. Without a fallback, an absent attribute has the default of the
  // operator's newest schema. They throw `Error` if there is none, or if the kind is wrong.
  [[nodiscard]] bool has_attr(std::string_view key) const;
  [[nodiscard]] int64_t int_attr(std::string_view key) const;
  [[nodiscard]] int64_t int_attr(std::string_view key, int64_t fallback) const;
  [[nodiscard]] double float_attr(std::string_view key) const;
  [[nodiscard]] double float_attr(std::string_view key, double fallback) const;
  [[nodiscard]] std::string string_attr(std::string_view key) const;
  [[nodiscard]] std::string string_attr(std::string_view key, std::string_view fallback) const;
  [[nodiscard]] Ints ints_attr(std::string_view key, Ints fallback = {}) const;
  [[nodiscard]] Floats floats_attr(std::string_view key) const;
  [[nodiscard]] Strings strings_attr(std::string_view key) const;
  [[nodiscard]] const Tensor* tensor_attr(std::string_view key) const;

 private:
  friend class Graph;
  friend class Value;

  Graph* graph_ = nullptr;
  Node* previous_ = nullptr;
  Node* next_ = nullptr;
  bool erased_ = false;
  std::vector<Value*> inputs_;
  /// Where each input's use stands in its value's list, so that removing it takes constant time.
  std::vector<uint32_t> use_positions_;
  std::vector<Value*> outputs_;
  std::vector<Body> bodies_;
};

}  // namespace onnxfit
