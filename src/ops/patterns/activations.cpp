#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "ops/patterns/matcher.hpp"
#include "ops/patterns/patterns.hpp"

namespace onnxfit {
namespace {

/// A polynomial in one value, by ascending power.
using Cubic = std::array<double, 4>;

std::optional<Cubic> times(const std::optional<Cubic>& a, const std::optional<Cubic>& b) {
  if (!a || !b) return std::nullopt;
  Cubic result{};
  for (size_t i = 0; i < a->size(); ++i) {
    for (size_t j = 0; j < b->size(); ++j) {
      if ((*a)[i] == 0 || (*b)[j] == 0) continue;
      if (i + j >= result.size()) return std::nullopt;
      result[i + j] += (*a)[i] * (*b)[j];
    }
  }
  return result;
}

/// Multiplies `value` out, since a polynomial has more spellings than a pattern could list.
std::optional<Cubic> cubic_in(Value* value, const Value* x, int depth_left = 4) {
  const Derived derived = derivation_of(value, x);
  const Node* node = depth_left > 0 ? derived.base->producer() : nullptr;
  const auto operand = [&](size_t slot) { return cubic_in(node->input(slot), x, depth_left - 1); };
  std::optional<Cubic> cubic;
  if (derived.base == x) {
    cubic = Cubic{0, 1, 0, 0};
  } else if (node && node->op == "Mul") {
    cubic = times(operand(0), operand(1));
  } else if (node && node->op == "Pow" && derived.base->rank() == x->rank()) {
    const std::optional<double> power = node->input(1)->scalar();
    if (power == 2 || power == 3) cubic = times(operand(0), power == 2 ? operand(0) : times(operand(0), operand(0)));
  } else if (const std::optional<Cubic> other = node && node->op == "Add" ? operand(1) : std::nullopt) {
    cubic = operand(0);
    for (size_t i = 0; cubic && i < other->size(); ++i) (*cubic)[i] += (*other)[i];
  }
  if (!cubic) return std::nullopt;
  for (double& coefficient : *cubic) coefficient *= derived.scale;
  cubic->front() += derived.shift;
  return cubic;
}

const Capture x, z, gate;
const Number c, k, t, height;

/// As outer * op(inner * x), where the gate is `weight` times op's own, and is computed from z.
GatedActivation reading(const Match& m, double inner, double weight, Attributes attributes = {}) {
  const auto snapped = [&](double factor) { return m.is_near(factor, 1) ? 1 : factor; };
  return {.attributes = std::move(attributes),
          .x = m[x],
          .inner = snapped(inner),
          .outer = snapped(m[c] * weight / inner),
          .is_direct = m.is_near(inner, 1) && derivation_of(m[z], m[x]).base == m[x]};
}

/// Erf and Tanh are odd, and TensorFlow writes 1 - Erf(-z), so the term t is 1 or -1.
double sign(const Match& m) { return std::copysign(1, m[t]); }
bool adds_one(const Match& m) { return m.is_near(m[t], sign(m)); }

bool has_gelu_polynomial(const Match& m) {
  const std::optional<Cubic> p = cubic_in(m[z], m[x]);
  const double slope = sign(m) * std::sqrt(2 / std::numbers::pi);
  return p && (*p)[0] == 0 && (*p)[2] == 0 && m.is_near((*p)[1], slope) && m.is_near((*p)[3], 0.044715 * slope);
}

double alpha(const Match& m) { return m.node(gate).float_attr("alpha"); }

struct Spelling {
  OpId op;
  OpId gate;
  Matcher pattern;
  GatedActivation (*read)(const Match&);
};

const std::vector<Spelling>& spellings() {
  static const std::vector<Spelling> all = {
      {"Gelu", "Erf", (x * (unary("Erf", z(x / std::numbers::sqrt2 * k)) + t) * 0.5 * c).when(adds_one),
       [](const Match& m) { return reading(m, sign(m) * m[k], m[t]); }},
      {"Gelu", "Tanh", (x * (unary("Tanh", z) + t) * 0.5 * c).when(adds_one).when(has_gelu_polynomial),
       [](const Match& m) {
         GatedActivation gelu = reading(m, 1, m[t], {{"approximate", "tanh"}});
         gelu.is_direct = true;
         return gelu;
       }},
      {"HardSwish", "Clip", (x * clip(z((x + t) * k), 0, height) * c).when([](const Match& m) {
         return is_ramp_height(m[height]) && m.is_near(m[t] * m[k] / m[height], 0.5);
       }),
       [](const Match& m) { return reading(m, 6 * m[k] / m[height], m[height]); }},
      {"HardSwish", "HardSigmoid", (x * gate(unary("HardSigmoid", z((x + t) * k))) * c).when([](const Match& m) {
         return m.is_near((m[t] * m[k] * alpha(m)) + m.node(gate).float_attr("beta"), 0.5);
       }),
       [](const Match& m) { return reading(m, 6 * m[k] * alpha(m), 1); }},
      {"Swish", "Sigmoid", x * unary("Sigmoid", z(x * k)) * c,
       [](const Match& m) { return reading(m, 1, 1, {{"alpha", m[k]}}); }},
      {"Mish", "Tanh", x * unary("Tanh", unary("Softplus", z(x))) * c, [](const Match& m) { return reading(m, 1, 1); }},
  };
  return all;
}

}  // namespace

std::optional<GatedActivation> as_gated_activation(Value* value, const OpSet& ops, double tolerance) {
  // This runs on every node, so only the spellings whose gate is there are tried.
  const Node* product = derivation_of(value).base->produced_by("Mul");
  if (!product) return std::nullopt;
  const std::array factors = {derivation_of(product->input(0)).base, derivation_of(product->input(1)).base};
  std::optional<GatedActivation> found;
  for (const Spelling& spelling : spellings()) {
    const auto is_gate = [&](const Value* factor) { return factor->produced_by(spelling.gate) != nullptr; };
    if (!ops.contains(spelling.op) || std::ranges::none_of(factors, is_gate)) continue;
    for (const Match& match : spelling.pattern.all_matches(value, tolerance)) {
      GatedActivation next = spelling.read(match);
      next.op = spelling.op;
      if (!found || next.is_direct) found = std::move(next);
    }
  }
  return found;
}

}  // namespace onnxfit
