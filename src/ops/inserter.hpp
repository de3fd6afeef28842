#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

/// Something about a whole tensor, which spares sending the tensor. All but the shape are float scalars.
enum class Summary : uint8_t { low, high, sum, has_nan, shape };

/// Adds nodes with named results before one node, or at a graph's end.
/// Unlike a builder's they do not fold, so that weights stay shared with other sessions.
class Inserter {
 public:
  explicit Inserter(Graph& graph, Node* before = nullptr) : graph_(&graph), before_(before) {}

  [[nodiscard]] Value& op(OpId op, std::vector<Value*> inputs, Type type, Attributes attributes = {}) const;
  [[nodiscard]] Value& initializer(Tensor elements) const;
  /// A node, which a branch may give as its result. Its shape is left open.
  [[nodiscard]] Value& constant(Tensor elements) const;
  [[nodiscard]] Value& copy(Value& value, DType type) const;
  [[nodiscard]] Value& cast(Value& value, DType type) const;
  /// To `narrow` and back.
  [[nodiscard]] Value& rounded(Value& value, DType narrow) const { return cast(cast(value, narrow), value.dtype()); }
  [[nodiscard]] Value& summary(Value& value, Summary kind) const;

 private:
  Graph* graph_;
  Node* before_;
};

}  // namespace onnxfit
