#pragma once

#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

/// The DequantizeLinear that gives a value; null if none does, or if the value is omitted.
Node* producing_dequantize(const Value* value);
/// Something reads the value, and only to quantize it.
bool is_only_quantized(const Value& value);
/// The DequantizeLinear that gives a value, or else the QuantizeLinear that alone reads it.
const Node* quantizer_of(const Value& value);

/// A float operator between DequantizeLinear and QuantizeLinear, which a target may run as one integer operator.
/// Its first input is dequantized, and each float result that is read is only quantized: one that is also read as it is
/// would have to be computed in floats. Other operands may be floats, since targets differ on biases and bounds.
struct QdqGroup {
  /// By input slot. Null for an operand that is not dequantized.
  std::vector<Node*> dequantizers;
  /// The readers of its float results.
  std::vector<Node*> quantizers;

  /// Both, without nulls.
  [[nodiscard]] std::vector<Node*> members() const;
};
std::optional<QdqGroup> qdq_group(const Node& node);

/// It is the operator of a group, and gives floats.
bool is_quantized(const Node& node);
/// It is the operator of a group, and all its data are dequantized. Single numbers such as bounds need not be.
bool is_in_qdq_group(const Node& node);

}  // namespace onnxfit
