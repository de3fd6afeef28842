#include "patterns/activations.hpp"

#include <array>
#include <cmath>
#include <numbers>

namespace onnxfit::math {
namespace {

/// A polynomial in one value, by ascending power.
using Cubic = std::array<double, 4>;

std::optional<Cubic> times(const Cubic& a, const Cubic& b) {
  Cubic result{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= result.size()) return std::nullopt;
      result[i + j] += a[i] * b[j];
    }
  }
  return result;
}

std::optional<Cubic> cubic_in(Value* value, const Value* x, int depth_left = 4) {
  if (!value) return std::nullopt;
  const Affine affine = affine_of(value, x);
  std::optional<Cubic> cubic;
  const Node* node = affine.base->producer();
  if (affine.base == x) {
    cubic = Cubic{0, 1, 0, 0};
  } else if (node && node->is_any("Add Mul Pow") && depth_left > 0) {
    cubic = cubic_in(node->input(0), x, depth_left - 1);
    if (!cubic) return std::nullopt;
    if (node->op == "Pow") {
      const std::optional<double> power = node->input(1)->scalar();
      const std::optional<Cubic> square = times(*cubic, *cubic);
      if (!square || (power != 2 && power != 3) || affine.base->rank() != x->rank()) return std::nullopt;
      cubic = power == 2 ? square : times(*square, *cubic);
    } else {
      const std::optional<Cubic> other = cubic_in(node->input(1), x, depth_left - 1);
      if (!other) return std::nullopt;
      if (node->op == "Mul") cubic = times(*cubic, *other);
      for (size_t i = 0; node->op == "Add" && i < other->size(); ++i) (*cubic)[i] += (*other)[i];
    }
  }
  if (!cubic) return std::nullopt;
  for (double& coefficient : *cubic) coefficient *= affine.scale;
  cubic->front() += affine.shift;
  return cubic;
}

/// One way to read a value as coefficient * x * gate.
struct Reading {
  double coefficient;
  Value* x;
  /// In terms of the last operator that is not affine.
  Affine gate;
  double tolerance;

  [[nodiscard]] bool is_near(double a, double b) const { return is_close(a, b, tolerance); }
  [[nodiscard]] double snapped(double factor) const { return is_near(factor, 1) ? 1 : factor; }

  /// `op` of k x, where this gate is `weight` times op's own, and is computed from `argument`.
  [[nodiscard]] GatedActivation as(OpId op, Value* argument, double k, double weight,
                                   Attributes attributes = {}) const {
    return {.op = op,
            .attributes = std::move(attributes),
            .x = x,
            .inner = snapped(k),
            .outer = snapped(coefficient * weight / k),
            .is_direct = is_near(k, 1) && affine_of(argument, x).base == x};
  }
};

std::optional<GatedActivation> as_gelu(const Reading& r) {
  if (r.gate.shift == 0 || !r.is_near(std::abs(r.gate.scale), std::abs(r.gate.shift))) return std::nullopt;
  // Both functions are odd, and TensorFlow writes 1 - Erf(-z).
  const double sign = std::copysign(1, r.gate.scale * r.gate.shift);
  const double weight = 2 * r.gate.shift;
  Value* argument = argument_of(r.gate.base, "Erf");
  if (const std::optional<Affine> z = affine_in(argument, r.x); z && z->shift == 0) {
    return r.as("Gelu", argument, sign * z->scale * std::numbers::sqrt2, weight);
  }
  const std::optional<Cubic> z = cubic_in(argument_of(r.gate.base, "Tanh"), r.x);
  const double slope = sign * std::sqrt(2 / std::numbers::pi);
  if (z && (*z)[0] == 0 && (*z)[2] == 0 && r.is_near((*z)[1], slope) && r.is_near((*z)[3], 0.044715 * slope)) {
    return r.as("Gelu", r.x, 1, weight, {{"approximate", "tanh"}});
  }
  return std::nullopt;
}

std::optional<GatedActivation> as_activation(const Reading& r) {
  if (r.gate.shift != 0) return as_gelu(r);
  if (const std::optional<Ramp> ramp = as_ramp(r.gate.base, r.x)) {
    if (ramp->line.base != r.x || !r.is_near(ramp->line.shift, 0.5)) return std::nullopt;
    return r.as("HardSwish", r.x, 6 * ramp->line.scale, r.gate.scale * ramp->height);
  }
  Value* argument = argument_of(r.gate.base, "Sigmoid");
  if (const std::optional<Affine> z = affine_in(argument, r.x); z && z->shift == 0) {
    return r.as("Swish", argument, 1, r.gate.scale, {{"alpha", z->scale}});
  }
  if (argument_of(argument_of(r.gate.base, "Tanh"), "Softplus") == r.x) return r.as("Mish", r.x, 1, r.gate.scale);
  return std::nullopt;
}

}  // namespace

std::optional<GatedActivation> as_gated_activation(Value* value, double tolerance) {
  const Affine product = multiple_of(value);
  std::optional<GatedActivation> found;
  for (const auto& [plain, gate] : operand_orders(product.base, "Mul")) {
    for (const Affine& x : multiples_of(plain)) {
      std::optional<GatedActivation> next =
          as_activation({product.scale * x.scale, x.base, affine_of(gate), tolerance});
      if (next && next->is_direct) return next;
      if (next) found = std::move(next);
    }
  }
  return found;
}

std::optional<Ramp> as_ramp(const Value* value, const Value* goal) {
  Value* operand = argument_of(value, "Clip HardSigmoid");
  if (!operand) return std::nullopt;
  const Node& node = *value->producer();
  const Affine x = affine_of(operand, goal);
  if (node.op == "HardSigmoid") {
    const double alpha = node.float_attr("alpha");
    return Ramp{{x.base, x.scale * alpha, (x.shift * alpha) + node.float_attr("beta")}, 1};
  }
  if (!node.input(1) || !node.input(2) || node.input(1)->scalar() != 0) return std::nullopt;
  const double height = node.input(2)->scalar().value_or(0);
  if (!(height > 1e-4 && height < 1e4)) return std::nullopt;
  return Ramp{{x.base, x.scale / height, x.shift / height}, height};
}

}  // namespace onnxfit::math
