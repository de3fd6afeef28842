#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "calibration/histogram.hpp"
#include "calibration/weights.hpp"
#include "ir/graph.hpp"
#include "ops/quantizer.hpp"
#include "target/quantization_scheme.hpp"

namespace onnxfit::calibration {

/// Tensors that have one encoding: what an operator gives, and what views and pools make of that.
struct Activation {
  std::vector<Value*> values;
  /// Those of them that are rounded. The others only select from these.
  std::vector<Value*> rounded;
  /// Constants that are selected from, such as an embedding table.
  std::vector<const Value*> tables;

  Histogram histogram;
  /// The least of the largest scores in the rows of a Softmax that reads it, and their most elements.
  double least_row_peak = HUGE_VAL;
  double row_length = 1;

  /// At the model's width: beyond this range, no reader tells values apart.
  Range sensitive;
  /// At 8 and at 16 bits.
  Encoding narrow;
  Encoding wide;
};

/// Where a graph's quantizers go.
struct Sites {
  Sites(const Graph& graph, const NodeSet& device_nodes, const QuantizationScheme& form);

  /// The operator of the group that gives a value, looking through an absorbed Relu. Null if none does.
  [[nodiscard]] Node* group_giving(const Value& value) const;
  /// Whether the reader is a group's operator, and this operand its data.
  [[nodiscard]] bool is_quantized_operand(const Use& use) const;
  /// The inputs that have the encoding of the node's results.
  [[nodiscard]] std::vector<size_t> shared_inputs(const Node& node) const;

  /// That of an activation, where the operator `user` reads or gives it.
  [[nodiscard]] const Encoding& encoding(const Value& value, const Node* user) const {
    const Activation& activation = activations[activation_of.at(&value)];
    return wide.contains(user) ? activation.wide : activation.narrow;
  }

  const QuantizationScheme* scheme;
  /// Each becomes a QDQ group. In topological order, and as a set.
  std::vector<Node*> operators;
  NodeSet quantized;
  /// Relu and Clip nodes whose work the quantizer after them does by saturating.
  NodeSet absorbed;
  std::vector<Activation> activations;
  std::unordered_map<const Value*, size_t> activation_of;
  std::unordered_map<const Node*, QuantizedLayer> layers;
  /// The operators that compute in 16 bits.
  NodeSet wide;
};

}  // namespace onnxfit::calibration
