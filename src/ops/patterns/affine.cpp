#include "ops/patterns/affine.hpp"

#include <algorithm>
#include <cmath>

namespace onnxfit {

bool is_close(double a, double b, double tolerance) {
  return std::abs(a - b) <= tolerance * std::max(std::abs(a), std::abs(b));
}

Affine affine_step(OpId op, size_t slot, double number) {
  if (op == "Add") return {1, number};
  if (op == "Sub") return slot == 1 ? Affine{1, -number} : Affine{-1, number};
  return {op == "Mul" ? number : 1 / number, 0};
}

std::optional<Derived> Derived::step_back() const {
  const Node* node = base->producer();
  if (!node || !node->is_any("Add Div Mul Neg Sub") || !is_float(base->dtype())) return std::nullopt;
  if (node->op == "Neg") return Derived{after({-1, 0}), node->input(0)};
  const size_t slot = node->op == "Div" || node->constant_input(1) ? 1 : 0;
  const std::optional<double> number = node->input(slot)->scalar();
  Value* operand = node->input(1 - slot);
  if (!number || !std::isfinite(*number) || operand->rank() != base->rank()) return std::nullopt;
  if (*number == 0 && node->is_any("Div Mul")) return std::nullopt;
  return Derived{after(affine_step(node->op, slot, *number)), operand};
}

Derived derivation_of(Value* value, const Value* goal) {
  Derived derived{{}, value};
  for (int steps = 0; derived.base != goal && steps < longest_affine_chain; ++steps) {
    const std::optional<Derived> further = derived.step_back();
    if (!further) break;
    derived = *further;
  }
  return derived;
}

std::optional<Derived> derivation_from(Value* value, Value* other) {
  const Derived own = derivation_of(value, other);
  if (own.base == other) return own;
  const Derived theirs = derivation_of(other, own.base);
  if (own.base != theirs.base) return std::nullopt;
  const double scale = own.scale / theirs.scale;
  return Derived{{scale, is_close(own.shift, scale * theirs.shift) ? 0 : own.shift - (scale * theirs.shift)}, other};
}

Value* unscaled(Value* value) {
  const std::optional<Derived> step = Derived{{}, value}.step_back();
  return step && step->shift == 0 ? step->base : nullptr;
}

}  // namespace onnxfit
