#include "patterns/matching.hpp"

#include <algorithm>
#include <cmath>

#include "ops/geometry.hpp"

namespace onnxfit::math {
namespace {

/// Bounds the work at each root, however long a chain of scalings is.
constexpr int most_steps = 6;

/// One step back from `value`, if it only scales or shifts a value of the same rank.
std::optional<Affine> step_back(const Value& value) {
  const Node* node = value.producer();
  if (!node || !is_float(value.dtype())) return std::nullopt;
  if (node->op == "Neg") return Affine{node->input(0), -1, 0};
  if (!node->is_any("Add Sub Mul Div")) return std::nullopt;
  const size_t slot = node->input(1)->scalar() ? 1 : 0;
  const std::optional<double> number = node->input(slot)->scalar();
  Value* base = node->input(1 - slot);
  if (!number || !std::isfinite(*number) || base->rank() != value.rank()) return std::nullopt;
  if (node->op == "Add") return Affine{base, 1, *number};
  if (node->op == "Sub") return slot == 1 ? Affine{base, 1, -*number} : Affine{base, -1, *number};
  if (*number == 0 || (node->op == "Div" && slot == 0)) return std::nullopt;
  return Affine{base, node->op == "Mul" ? *number : 1 / *number, 0};
}

const Node* producer_of(const Value* value, OpId op) { return value ? value->produced_by(op) : nullptr; }

}  // namespace

bool is_close(double a, double b, double tolerance) {
  return std::abs(a - b) <= tolerance * std::max(std::abs(a), std::abs(b));
}

Affine affine_of(Value* value, const Value* goal) {
  Affine affine{value};
  for (int steps = 0; affine.base && affine.base != goal && steps < most_steps; ++steps) {
    const std::optional<Affine> step = step_back(*affine.base);
    if (!step) break;
    affine = {step->base, affine.scale * step->scale, affine.shift + (affine.scale * step->shift)};
  }
  return affine;
}

std::vector<Affine> multiples_of(Value* value) {
  std::vector<Affine> multiples = {{value}};
  for (int steps = 0; value && steps < most_steps; ++steps) {
    const std::optional<Affine> step = step_back(*multiples.back().base);
    if (!step || step->shift != 0) break;
    multiples.push_back({step->base, multiples.back().scale * step->scale});
  }
  return multiples;
}

Affine multiple_of(Value* value) { return multiples_of(value).back(); }

std::optional<Affine> affine_in(Value* value, Value* other) {
  if (!value || !other) return std::nullopt;
  const Affine own = affine_of(value, other);
  if (own.base == other) return own;
  const Affine theirs = affine_of(other, own.base);
  if (own.base != theirs.base) return std::nullopt;
  const double scale = own.scale / theirs.scale;
  return Affine{other, scale, is_close(own.shift, scale * theirs.shift) ? 0 : own.shift - (scale * theirs.shift)};
}

Value* argument_of(const Value* value, const OpSet& ops) {
  const Node* node = value ? value->producer() : nullptr;
  return node && node->is_any(ops) ? node->input(0) : nullptr;
}

std::vector<Pair> operand_orders(const Value* value, OpId op) {
  const Node* node = producer_of(value, op);
  if (!node || node->inputs().size() != 2) return {};
  return {{node->input(0), node->input(1)}, {node->input(1), node->input(0)}};
}

Value* base_of_square(const Value* value) {
  if (const Node* power = producer_of(value, "Pow")) {
    return power->input(1)->scalar() == 2 && power->input(0)->rank() == value->rank() ? power->input(0) : nullptr;
  }
  const Node* product = producer_of(value, "Mul");
  return product && product->input(0) == product->input(1) ? product->input(0) : nullptr;
}

std::optional<Pair> as_quotient(const Value* value) {
  if (const Node* division = producer_of(value, "Div")) return Pair{division->input(0), division->input(1)};
  for (const auto& [numerator, factor] : operand_orders(value, "Mul")) {
    if (Value* denominator = argument_of(factor, "Reciprocal")) return Pair{numerator, denominator};
    const Node* inverse = factor->produced_by("Div");
    if (inverse && inverse->input(0)->scalar() == 1) return Pair{numerator, inverse->input(1)};
  }
  return std::nullopt;
}

Reduced as_reduction(const Value* value, OpId op) {
  const Node* node = producer_of(value, op);
  if (!node || node->int_attr("keepdims") == 0) return {};
  const std::optional<Ints> axes = reduced_axes(*node);
  return axes && !axes->empty() ? Reduced{node->input(0), *axes} : Reduced{};
}

}  // namespace onnxfit::math
