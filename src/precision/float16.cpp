#include "precision/float16.hpp"

#include <algorithm>
#include <cmath>

#include "rewrite/quantized_groups.hpp"

namespace onnxfit::float16 {

std::optional<Range> measured(const Ranges& ranges, const Value& value) {
  const auto found = ranges.find(value.name);
  return found == ranges.end() ? std::nullopt : std::optional(found->second);
}

bool computes_in_float16(const Node& node) {
  const std::string_view op = node.op.type();
  return !node.on_host && !node.is_return() && op != "QuantizeLinear" && op != "DequantizeLinear" &&
         !is_quantized(node);
}

bool is_rounded_operand(const Node& node, size_t slot) {
  const Value* operand = node.input(slot);
  if (!operand || operand->dtype() != DType::float32 || !operand->type.opaque.empty()) return false;
  return slot == 0 ? !node.is_any("Shape Size") : !node.is_any("Clip Resize");
}

bool saturates(const Use& use, const Range& operand) {
  const Node& node = *use.node;
  if (node.is_any("Tanh Sigmoid HardSigmoid Erf Atan Sign Reciprocal Shape Size")) return true;
  if (node.is_any("Relu Exp Elu Selu Softmax Softplus")) return operand.high <= largest;
  if (node.op == "Div") return use.slot == 1 && std::abs(node.input(0)->scalar().value_or(largest)) <= 2;
  const auto is_held = [&](size_t slot) {
    return node.input(slot) && std::abs(node.input(slot)->scalar().value_or(HUGE_VAL)) <= largest;
  };
  return node.op == "Clip" && (operand.low >= -largest || is_held(1)) && (operand.high <= largest || is_held(2));
}

}  // namespace onnxfit::float16
