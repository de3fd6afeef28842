#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/boxed.hpp"
#include "ir/op_id.hpp"
#include "ir/tensor.hpp"

namespace onnxfit {

class Graph;
class Node;

struct Type {
  DType dtype = DType::undefined;
  /// Absent when even the rank is unknown.
  std::optional<Shape> shape;
  /// The serialized TypeProto of a sequence, map, optional or sparse tensor; empty for tensors.
  std::string opaque;

  /// "float32[batch,3,?,?]".
  [[nodiscard]] std::string text() const;
};

/// Bounds on every element that is not NaN.
struct Range {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  /// Every element is a whole number, whatever its type.
  bool whole = false;

  [[nodiscard]] bool within(double least, double most) const { return low >= least && high <= most; }
  bool operator==(const Range&) const = default;
};

/// When a value may hold NaN, or an infinity. Each case includes those before it. See docs/numerics.md.
enum class Presence : uint8_t {
  never,
  /// Only if sums or products overflow, or if a layer such as Conv or MatMul is fed a model input that is not finite.
  assumed_absent,
  /// If a model input is not finite.
  from_input,
  /// Even if all model inputs are finite.
  possible,
};

struct SpecialValues {
  Presence nan = Presence::possible;
  Presence infinity = Presence::possible;

  bool operator==(const SpecialValues&) const = default;
};

/// What holds for a value in every run. Inference fills it in.
struct Facts {
  Type type;
  /// The elements: a constant's own, or those that follow from constants and static shapes.
  Boxed<Tensor> known;
  /// The elements of a short integer tensor that depend on dynamic sizes, such as a Shape's.
  Boxed<std::vector<Dim>> contents;
  Range range;
  /// Read it through `special_values_of`, which also knows constants and integers.
  SpecialValues special_values;
};

/// One reading of a value. A graph's outputs are read by its `Node::is_return()` node.
struct Use {
  Node* node = nullptr;
  size_t slot = 0;
};

using StringPairs = std::vector<std::pair<std::string, std::string>>;

/// An edge of the graph: a graph's input, a constant, or a node's output. Its graph owns it.
class Value : public Facts {
 public:
  Value();
  ~Value();
  Value(const Value&) = delete;
  Value& operator=(const Value&) = delete;

  /// A constant that its file also lists among the graph's inputs.
  bool listed_as_input = false;
  std::string name;
  /// The graph's quantization_annotation entries for this tensor.
  StringPairs annotations;
  /// ValueInfoProto fields that onnxfit only passes through.
  std::string extra;

  [[nodiscard]] Graph& graph() const { return *graph_; }
  /// Null for inputs and constants.
  [[nodiscard]] Node* producer() const { return producer_; }
  /// The producer, if it is this operator.
  [[nodiscard]] Node* produced_by(OpId op) const;
  /// In no particular order. Nodes inside bodies that capture this value are among them.
  [[nodiscard]] std::span<const Use> uses() const { return uses_; }
  /// The node that reads this value, if there is exactly one use and it is in the same graph.
  [[nodiscard]] Node* sole_consumer() const;
  [[nodiscard]] bool is_input() const { return is_input_; }
  [[nodiscard]] bool is_output() const { return output_uses_ > 0; }

  /// The elements, if this is an initializer. A node's output is never one, even when `known`.
  [[nodiscard]] const Tensor* constant() const { return !producer_ && known ? &*known : nullptr; }
  /// The element of a one-element arithmetic constant.
  [[nodiscard]] std::optional<double> scalar() const;

  [[nodiscard]] DType dtype() const { return type.dtype; }
  [[nodiscard]] std::optional<int64_t> rank() const;
  /// The shape, if all of it is static.
  [[nodiscard]] std::optional<Ints> dims() const;

  /// Makes every use read `other` instead. Names stay as they are, and a new value inherits `special_values`.
  void replace_uses_with(Value& other);
  /// Sets `special_values`, except where the value that this one replaced knew better.
  void set_special_values(SpecialValues inferred);

 private:
  friend class Graph;
  friend class Node;

  Graph* graph_ = nullptr;
  Node* producer_ = nullptr;
  std::vector<Use> uses_;
  uint32_t output_uses_ = 0;
  bool is_input_ = false;
  SpecialValues inherited_;
};

}  // namespace onnxfit
