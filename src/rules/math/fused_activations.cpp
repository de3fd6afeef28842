// Activations recovered from their parts.
#include <array>
#include <numbers>

#include "rules/math/common.hpp"
#include "rules/math/families.hpp"
#include "rules/math/matching.hpp"

namespace onnxfit::math {
namespace {

double snapped(double factor) { return is_close(factor, 1) ? 1 : factor; }

/// coefficient * x * gate, the shape of Gelu, HardSwish, Swish and Mish.
struct Gated {
  double coefficient;
  Value* x;
  /// In terms of the last operator that is not affine.
  Affine gate;

  /// The operand of the gate's operator `op`, in terms of x.
  [[nodiscard]] std::optional<Affine> argument(std::string_view op) const {
    return affine_in(argument_of(gate.base, op), x);
  }
};

/// Each way to read the root as a gated product, unless a scaling follows that belongs to it.
std::vector<Gated> gated_readings(const Node& root) {
  const Node* next = root.output()->sole_consumer();
  if (next && next->is_any("Mul Div") && multiple_of(next->output()).base != next->output()) return {};
  const Affine product = multiple_of(root.output());
  std::vector<Gated> readings;
  for (const auto& [x, gate] : operand_orders(product.base, "Mul")) {
    const Affine plain = multiple_of(x);
    readings.push_back({product.scale * plain.scale, plain.base, affine_of(gate)});
  }
  return readings;
}

/// `op` of z = k x, where the gated product is `weight` times x times op's own gate.
Expr fused(Builder& b, std::string_view op, const Gated& g, double k, double weight, Attributes attributes = {}) {
  const Expr z = accept(Types::narrow_floats, b.use(g.x)) * snapped(k);
  return unary(op, z, std::move(attributes)) * snapped(g.coefficient * weight / k);
}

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

Outcome fuse_gelu(const Node& root, Builder& b) {
  for (const Gated& g : gated_readings(root)) {
    if (!is_close(g.gate.scale, g.gate.shift)) continue;
    const double weight = 2 * g.gate.scale;
    if (const std::optional<Affine> z = g.argument("Erf"); z && z->shift == 0) {
      return fused(b, "Gelu", g, z->scale * std::numbers::sqrt2, weight);
    }
    const std::optional<Cubic> z = cubic_in(argument_of(g.gate.base, "Tanh"), g.x);
    if (z && (*z)[0] == 0 && (*z)[2] == 0 && is_close((*z)[1], gelu_tanh_argument[0]) &&
        is_close((*z)[3], gelu_tanh_argument[1])) {
      return fused(b, "Gelu", g, 1, weight, {{"approximate", "tanh"}});
    }
  }
  return decline("it does not end a Gelu");
}

/// height * Clip(line.scale * line.base + line.shift, 0, 1).
struct Ramp {
  Affine line;
  double height;
};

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

Outcome fuse_hard_swish(const Node& root, Builder& b) {
  for (const Gated& g : gated_readings(root)) {
    const std::optional<Ramp> ramp = as_ramp(g.gate.base, g.x);
    if (ramp && g.gate.shift == 0 && ramp->line.base == g.x && is_close(ramp->line.shift, 0.5)) {
      return fused(b, "HardSwish", g, 6 * ramp->line.scale, g.gate.scale * ramp->height);
    }
  }
  return decline("it does not end a HardSwish");
}

Outcome fuse_hard_sigmoid(const Node& root, Builder& b) {
  const Affine outer = multiple_of(root.output());
  const std::optional<Ramp> ramp = outer.base->produced_by("Clip") ? as_ramp(outer.base, nullptr) : std::nullopt;
  if (!ramp || !is_close(outer.scale * ramp->height, 1)) return decline("it does not end a HardSigmoid");
  return unary("HardSigmoid", accept(Types::narrow_floats, b.use(ramp->line.base)),
               {{"alpha", ramp->line.scale}, {"beta", ramp->line.shift}});
}

Outcome fuse_swish_or_mish(const Node& root, Builder& b) {
  for (const Gated& g : gated_readings(root)) {
    if (g.gate.shift != 0) continue;
    if (const std::optional<Affine> z = g.argument("Sigmoid"); z && z->shift == 0) {
      return fused(b, "Swish", g, 1, g.gate.scale, {{"alpha", z->scale}});
    }
    if (argument_of(argument_of(g.gate.base, "Tanh"), "Softplus") == g.x) return fused(b, "Mish", g, 1, g.gate.scale);
  }
  return decline("it does not end a Swish or a Mish");
}

Outcome fuse_clip(const Node& root, Builder& b) {
  const bool ends_in_min = root.op == "Min";
  for (const auto& [inner, last] : operand_orders(root.output(), root.op)) {
    for (const auto& [x, first] : operand_orders(inner, ends_in_min ? "Max" : "Min")) {
      const std::optional<double> low = (ends_in_min ? first : last)->scalar();
      const std::optional<double> high = (ends_in_min ? last : first)->scalar();
      if (low && high && *low <= *high && x->rank() == root.output()->rank()) {
        return clip(accept(Types::floats, b.use(x)), *low, *high);
      }
    }
  }
  return decline("it does not end a Clip");
}

Outcome fuse_leaky_relu(const Node& root, Builder& b) {
  const auto leaky = [&](Value* x, double alpha) {
    return unary("LeakyRelu", accept(Types::narrow_floats, b.use(x)), {{"alpha", alpha}});
  };
  for (const auto& [x, other] : operand_orders(root.output(), "Max")) {
    const Affine line = affine_of(other, x);
    if (line.base == x && line.shift == 0 && line.scale <= 1) return leaky(x, line.scale);
  }
  if (root.op == "Where" && root.output()->rank() == root.input(1)->rank()) {
    Value* x = root.input(1);
    const Affine line = affine_of(root.input(2), x);
    if (argument_of(root.input(0), "Greater GreaterOrEqual") == x && line.base == x && line.shift == 0 &&
        root.input(0)->producer()->input(1)->scalar() == 0) {
      return leaky(x, line.scale);
    }
  }
  return decline("it does not end a LeakyRelu");
}

void add_gated(Rules& rules) {
  rules.push_back({
      .name = "fuse-gelu",
      .roots = "Mul Div",
      .kind = Rule::Kind::fusion,
      .identity = "x (1 + Erf(x / sqrt 2)) / 2, or its Tanh form, is Gelu(x)",
      .fires = {"(float[N,3] x) => (y) <float r = {1.4142135}, float one = {1}, float h = {0.5}> "
                "{ a = Div(x, r) e = Erf(a) s = Add(e, one) p = Mul(x, s) y = Mul(p, h) }",
                "(float[N,3] x) => (y) <float r = {2}, float one = {1}, float h = {0.3}> "
                "{ a = Mul(r, x) e = Erf(a) s = Add(one, e) p = Mul(h, x) y = Mul(s, p) }",
                "(float[N,3] x) => (y) <float n = {3}, float c = {0.044715}, float k = {0.7978846}, float one = {1}, "
                "float h = {0.5}> { p = Pow(x, n) q = Mul(p, c) r = Add(x, q) u = Mul(r, k) t = Tanh(u) "
                "s = Add(t, one) v = Mul(x, h) y = Mul(v, s) }"},
      .declines = {"(float[3] x, float[3] z) => (y) <float one = {1}> { e = Erf(z) s = Add(e, one) y = Mul(x, s) }",
                   "(float[3] x) => (y) <float two = {2}> { e = Erf(x) s = Add(e, two) y = Mul(x, s) }"},
      .build = fuse_gelu,
  });
  rules.push_back({
      .name = "fuse-hard-swish",
      .roots = "Mul Div",
      .kind = Rule::Kind::fusion,
      .identity = "x Clip(x + 3, 0, 6) / 6 and x HardSigmoid(x; 1/6, 1/2) are HardSwish(x)",
      .fires = {"(float[N,8] x) => (y) <float t = {3}, float z = {0}, float s = {6}> "
                "{ a = Add(x, t) c = Clip(a, z, s) p = Mul(x, c) y = Div(p, s) }",
                "(float[N,8] x) => (y) { h = HardSigmoid(x) y = Mul(h, x) }"},
      .declines = {"(float[3] x) => (y) { h = HardSigmoid<beta = 0.4>(x) y = Mul(h, x) }"},
      .build = fuse_hard_swish,
  });
  rules.push_back({
      .name = "fuse-swish-or-mish",
      .roots = "Mul",
      .kind = Rule::Kind::fusion,
      .identity = "x Sigmoid(alpha x) is Swish(x), and x Tanh(Softplus(x)) is Mish(x)",
      .fires = {"(float[N,3] x) => (y) { s = Softplus(x) t = Tanh(s) y = Mul(t, x) }",
                R"(<opset_import: ["" : 24]> (float[N,3] x) => (y) <float k = {1.702}> {
                   a = Mul(x, k) s = Sigmoid(a) y = Mul(x, s) })"},
      .declines = {"(float[3] x, float[3] z) => (y) { s = Sigmoid(z) y = Mul(x, s) }"},
      .build = fuse_swish_or_mish,
  });
}

}  // namespace

void add_fused_activation_rules(Rules& rules) {
  add_gated(rules);
  rules.push_back({
      .name = "fuse-hard-sigmoid",
      .roots = "Mul Div Clip",
      .kind = Rule::Kind::fusion,
      .identity = "Clip(a x + b, 0, h) / h is HardSigmoid(x; a / h, b / h)",
      .fires = {"(float[N,8] x) => (y) <float t = {3}, float z = {0}, float s = {6}> "
                "{ a = Add(x, t) c = Clip(a, z, s) y = Div(c, s) }"},
      .declines = {"(float[3] x) => (y) <float z = {0}, float s = {6}> { y = Clip(x, z, s) }"},
      .build = fuse_hard_sigmoid,
  });
  rules.push_back({
      .name = "fuse-clip",
      .roots = "Min Max",
      .kind = Rule::Kind::fusion,
      .accuracy = Accuracy::exact,
      .identity = "Min(Max(x, lo), hi) is Clip(x, lo, hi), in either order",
      .fires = {"(float[N,8] x) => (y) <float l = {-0.5}, float h = {0.7}> { a = Min(h, x) y = Max(a, l) }"},
      .declines = {"(float[3] x) => (y) <float l = {1}, float h = {0}> { a = Min(h, x) y = Max(a, l) }"},
      .build = fuse_clip,
  });
  rules.push_back({
      .name = "fuse-leaky-relu",
      .roots = "Max Where",
      .kind = Rule::Kind::fusion,
      .identity = "Where(x > 0, x, alpha x) is LeakyRelu(x), and so is Max(x, alpha x) for alpha <= 1",
      .fires = {"(float[N,3] x) => (y) <float k = {0.2}> { a = Mul(k, x) y = Max(a, x) }",
                "(float[N,3] x) => (y) <float k = {2}, float z = {0}> "
                "{ a = Mul(k, x) c = Greater(x, z) y = Where(c, x, a) }"},
      .declines = {"(float[3] x) => (y) <float k = {2}> { a = Mul(k, x) y = Max(a, x) }"},
      .build = fuse_leaky_relu,
  });
}

}  // namespace onnxfit::math
