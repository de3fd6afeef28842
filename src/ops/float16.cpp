#include "ops/float16.hpp"

#include <algorithm>
#include <cmath>

#include "ops/traits.hpp"

namespace onnxfit::float16 {

Range finite_part(const Range& range) {
  if (!std::isfinite(range.low) && !std::isfinite(range.high)) return {0, 0};
  return {std::isfinite(range.low) ? range.low : std::min(range.high, 0.0),
          std::isfinite(range.high) ? range.high : std::max(range.low, 0.0)};
}

std::optional<Range> measured(const Ranges& ranges, const Value& value) {
  const auto found = ranges.find(value.name);
  return found == ranges.end() ? std::nullopt : std::optional(found->second);
}

bool is_rounded_operand(const Node& node, size_t slot) {
  const Value* operand = node.input(slot);
  if (!operand || operand->dtype() != DType::float32 || !operand->type.opaque.empty()) return false;
  return slot == 0 ? !node.is_any("Shape Size") : !node.is_any("Clip Resize");
}

bool saturates(const Use& use, const Range& operand) {
  const Node& node = *use.node;
  if (has_all(node, Trait::saturates_below | Trait::saturates_above) || has(node, Trait::shape_only)) return true;
  if (has(node, Trait::saturates_below)) return operand.high <= largest;
  if (node.op == "Div") return use.slot == 1 && std::abs(node.input(0)->scalar().value_or(largest)) <= 2;
  const auto is_held = [&](size_t slot) {
    return node.input(slot) && std::abs(node.input(slot)->scalar().value_or(HUGE_VAL)) <= largest;
  };
  return node.op == "Clip" && (operand.low >= -largest || is_held(1)) && (operand.high <= largest || is_held(2));
}

bool takes_as_infinity(const Node& node) {
  return node.is_any("Equal Greater GreaterOrEqual Less LessOrEqual Max Min Pad");
}

}  // namespace onnxfit::float16
