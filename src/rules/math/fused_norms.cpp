// Normalisations recovered from their parts.
#include "ir/symbols.hpp"
#include "ops/geometry.hpp"
#include "ops/patterns/matcher.hpp"
#include "ops/patterns/patterns.hpp"
#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

Shape normalized_shape(const Norm& norm) {
  const Shape& shape = *norm.x->type.shape;
  return {shape.begin() + norm.axes.front(), shape.end()};
}

/// The pattern that ends at the root, unless it goes on to take in the root's reader too.
std::optional<Norm> whole_pattern(const Node& root, std::optional<Norm> (*match)(Value*)) {
  std::optional<Norm> norm = match(root.output());
  // The fused operators refuse empty axes.
  if (!norm || !provably_positive(product(normalized_shape(*norm)))) return std::nullopt;
  const Node* next = root.output()->sole_consumer();
  if (!next || !next->is_any("Mul Add")) return norm;
  const std::optional<Norm> longer = match(next->output());
  return longer && longer->x == norm->x ? std::nullopt : norm;
}

Expr scale_or_ones(Builder& b, const Norm& norm) {
  return norm.scale ? b.use(norm.scale) : b.fill(norm.x->dtype(), normalized_shape(norm), 1);
}

Outcome fuse_layer_norm(const Node& root, Builder& b) {
  const std::optional<Norm> norm = whole_pattern(root, as_layer_norm);
  if (!norm) return decline("it does not end a LayerNormalization");
  Exprs operands{accept(Types::narrow_floats, b.use(norm->x)), scale_or_ones(b, *norm)};
  if (norm->bias) operands.push_back(b.use(norm->bias));
  return b.op("LayerNormalization", operands, {{"axis", -std::ssize(norm->axes)}, {"epsilon", norm->epsilon}});
}

Outcome fuse_rms_norm(const Node& root, Builder& b) {
  const std::optional<Norm> norm = whole_pattern(root, as_rms_norm);
  if (!norm) return decline("it does not end an RMSNormalization");
  return b.op("RMSNormalization", {accept(Types::narrow_floats, b.use(norm->x)), scale_or_ones(b, *norm)},
              {{"axis", -std::ssize(norm->axes)}, {"epsilon", norm->epsilon}});
}

Outcome fuse_rms_norm_in_rows(const Node& root, Builder& b) {
  const std::optional<Norm> norm = whole_pattern(root, as_rms_norm);
  if (!norm || norm->axes.size() != 1 || norm->axes.front() < 2 || !norm->x->dims())
    return decline("it does not end an RMSNormalization of the last of three or more static axes");
  const Expr x = accept(Types::narrow_floats, b.use(norm->x));
  const Exprs operands{reshape(x, {product(leading(x.shape(), -1)), x.dim(-1)}),
                       reshape(scale_or_ones(b, *norm), {x.dim(-1)})};
  return reshape(b.op("RMSNormalization", operands, {{"axis", -1}, {"epsilon", norm->epsilon}}), b.output_shape());
}

Outcome fuse_softmax(const Node& root, Builder& b) {
  static const Capture x, peak, weights, total;
  static const Matcher logits = (x - peak(reduce("ReduceMax", x))) | x;
  static const Matcher pattern =
      quotient(weights(unary("Exp", logits)), total(reduce("ReduceSum", weights))).when([](const Match& m) {
        return !m[peak] || reduced_axes(m.node(peak)) == reduced_axes(m.node(total));
      });
  const Match m = pattern.match(root.output());
  const Ints axes = m ? *reduced_axes(m.node(total)) : Ints();
  if (axes.size() != 1 || m[weights]->rank() != root.output()->rank()) return decline("it does not end a Softmax");
  return unary("Softmax", b.use(m[x]), {{"axis", axes.front()}});
}

}  // namespace

void add_fused_norm_rules(Rules& rules) {
  rules.push_back({
      .name = "fuse-layer-norm",
      .roots = "Add Mul Div",
      .kind = Rule::Kind::fusion,
      .identity = "(x - mean) / Sqrt(Mean((x - mean)^2) + epsilon) scale + bias is LayerNormalization(x)",
      .fires =
          {"(float[N,3,4] x, float[4] S, float[4] B) => (y) <int64[1] a = {-1}, float two = {2}, float e = {0.01}> "
           "{ m = ReduceMean(x, a) d = Sub(x, m) p = Pow(d, two) v = ReduceMean(p, a) w = Add(v, e) r = Sqrt(w) "
           "n = Div(d, r) s = Mul(S, n) y = Add(s, B) }",
           "(float[N,3,4] x) => (y) <int64[2] a = {1, 2}, float e = {0.01}> "
           "{ m = ReduceMean(x, a) d = Sub(x, m) p = Mul(d, d) v = ReduceMean(p, a) w = Add(e, v) r = Sqrt(w) "
           "i = Reciprocal(r) y = Mul(i, d) }"},
      .declines =
          {"(float[2,3,4] x) => (y) <int64[1] a = {1}> "
           "{ m = ReduceMean(x, a) d = Sub(x, m) p = Mul(d, d) v = ReduceMean(p, a) r = Sqrt(v) y = Div(d, r) }"},
      .build = fuse_layer_norm,
  });
  rules.push_back({
      .name = "fuse-rms-norm",
      .roots = "Mul Div",
      .kind = Rule::Kind::fusion,
      .identity = "x / Sqrt(Mean(x^2) + epsilon) scale is RMSNormalization(x)",
      .fires = {R"(<opset_import: ["" : 23]> (float[N,4] x, float[4] S) => (y)
                   <int64[1] a = {-1}, float one = {1}, float e = {0.01}> { p = Mul(x, x) v = ReduceMean(p, a)
                   w = Add(v, e) r = Sqrt(w) i = Div(one, r) n = Mul(x, i) y = Mul(S, n) })"},
      .declines = {"(float[4] x, float[4] z) => (y) { p = Mul(z, z) v = ReduceMean(p) r = Sqrt(v) y = Div(x, r) }"},
      .build = fuse_rms_norm,
  });
  rules.push_back({
      .name = "fuse-rms-norm-in-rows",
      .roots = "Mul Div",
      .kind = Rule::Kind::fusion,
      .identity = "The same RMSNormalization works on the rows of a matrix",
      .fires = {R"(<opset_import: ["" : 23]> (float[2,3,4] x, float[4] S) => (y) <int64[1] a = {-1}, float e = {0.01}> {
                   p = Mul(x, x) v = ReduceMean(p, a) w = Add(v, e) r = Sqrt(w) n = Div(x, r) y = Mul(S, n) })"},
      .build = fuse_rms_norm_in_rows,
  });
  rules.push_back({
      .name = "fuse-softmax",
      .roots = "Mul Div",
      .kind = Rule::Kind::fusion,
      .identity = "Exp(x) / Sum(Exp(x)) is Softmax(x), with or without the shift by Max(x)",
      .fires = {"(float[N,3,4] x) => (y) <int64[1] a = {1}> "
                "{ m = ReduceMax(x, a) d = Sub(x, m) e = Exp(d) s = ReduceSum(e, a) y = Div(e, s) }"},
      .declines = {"(float[3,4] x) => (y) { e = Exp(x) s = ReduceSum(e) y = Div(e, s) }"},
      .build = fuse_softmax,
  });
}

}  // namespace onnxfit::math
