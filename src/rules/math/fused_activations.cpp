// Activations recovered from their parts.
#include "ops/patterns/matcher.hpp"
#include "ops/patterns/patterns.hpp"
#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

const Capture x, z;
const Number c, k, t, low, high;

/// The root as one of the `ops`, unless a scaling follows that belongs to it.
Outcome fuse_gated(const Node& root, Builder& b, const OpSet& ops) {
  const std::optional<GatedActivation> found = as_gated_activation(root.output(), ops);
  const Node* next = root.output()->sole_consumer();
  if (!found || (found->outer != 1 && next && next->is_any("Mul Div") && unscaled(next->output()))) {
    return decline("it does not end such an activation");
  }
  return unary(found->op, accept(Types::narrow_floats, b.use(found->x)) * found->inner, found->attributes) *
         found->outer;
}

Outcome fuse_hard_sigmoid(const Node& root, Builder& b) {
  static const Matcher pattern = clip((x + t) * k, 0, high) * c;
  const Match m = pattern.match(root.output());
  if (!m || !is_ramp_height(m[high]) || !is_close(m[c] * m[high], 1)) return decline("it does not end a HardSigmoid");
  return unary("HardSigmoid", accept(Types::narrow_floats, b.use(m[x])),
               {{"alpha", m[k] / m[high]}, {"beta", m[t] * m[k] / m[high]}});
}

Outcome fuse_clip(const Node& root, Builder& b) {
  static const Matcher pattern =
      binary("Min", binary("Max", x, low), high) | binary("Max", binary("Min", x, high), low);
  const Match m = pattern.match(root.output());
  if (!m || !(m[low] <= m[high]) || m[x]->rank() != root.output()->rank()) return decline("it does not end a Clip");
  return clip(accept(Types::floats, b.use(m[x])), m[low], m[high]);
}

Outcome fuse_leaky_relu(const Node& root, Builder& b) {
  static const Matcher leak = z(x * k).when([](const Match& m) { return derivation_of(m[z], m[x]).base == m[x]; });
  static const Matcher pattern = binary("Max", x, leak).when([](const Match& m) { return m[k] <= 1; }) |
                                 where(binary("Greater GreaterOrEqual", x, 0), x, leak);
  const Match m = pattern.match(root.output());
  if (!m || m[x]->rank() != root.output()->rank()) return decline("it does not end a LeakyRelu");
  return unary("LeakyRelu", accept(Types::narrow_floats, b.use(m[x])), {{"alpha", m[k]}});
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
                "(float[N,3] x) => (y) <float r = {-0.70710678}, float one = {1}, float h = {0.5}> "
                "{ a = Mul(x, r) e = Erf(a) s = Sub(one, e) p = Mul(h, x) y = Mul(p, s) }",
                "(float[N,3] x) => (y) <float n = {3}, float c = {0.044715}, float k = {0.7978846}, float one = {1}, "
                "float h = {0.5}> { p = Pow(x, n) q = Mul(p, c) r = Add(x, q) u = Mul(r, k) t = Tanh(u) "
                "s = Add(t, one) v = Mul(x, h) y = Mul(v, s) }"},
      .declines = {"(float[3] x, float[3] z) => (y) <float one = {1}> { e = Erf(z) s = Add(e, one) y = Mul(x, s) }",
                   "(float[3] x) => (y) <float two = {2}> { e = Erf(x) s = Add(e, two) y = Mul(x, s) }"},
      .build = [](const Node& n, Builder& b) { return fuse_gated(n, b, "Gelu"); },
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
      .build = [](const Node& n, Builder& b) { return fuse_gated(n, b, "HardSwish"); },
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
      .build = [](const Node& n, Builder& b) { return fuse_gated(n, b, "Swish Mish"); },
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
