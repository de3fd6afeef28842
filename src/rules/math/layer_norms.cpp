// Normalisations along chosen axes.
#include <algorithm>

#include "ops/geometry.hpp"
#include "ops/operands.hpp"
#include "ops/patterns/patterns.hpp"
#include "rules/math/common.hpp"
#include "rules/math/moments.hpp"

namespace onnxfit::math {
namespace {

Ints trailing_axes(const Node& root, Builder& b) { return iota(axis_of(root, b), b.input(0).rank()); }

Expr scaled_and_shifted(Expr normal) {
  Builder& b = normal.builder();
  const Expr scaled = cast(normal, b.input(1).dtype()) * b.input(1);
  return b.input(2) ? scaled + b.input(2) : scaled;
}

void require_no_statistics(const Node& root) {
  require(!root.is_output_used(1) && !root.is_output_used(2), "its Mean and InvStdDev must be unused");
}

Outcome layer_norm_via_moments(const Node& root, Builder& b) {
  const Standardized parts =
      standardized(widened(accept(Types::floats, b.input(0))), trailing_axes(root, b), root.float_attr("epsilon"));
  Exprs results(root.outputs().size());
  results[0] = scaled_and_shifted(parts.y);
  if (root.is_output_used(1)) results[1] = cast(parts.mean, root.output(1)->dtype());
  if (root.is_output_used(2)) results[2] = cast(unary("Reciprocal", parts.deviation), root.output(2)->dtype());
  return results;
}

/// The plainest form: one last axis, with a scale and a bias of exactly its size.
Outcome layer_norm_over_last_axis(const Node& root, Builder& b) {
  require_no_statistics(root);
  const Expr x = b.input(0);
  const int64_t axis = axis_of(root, b);
  const Ints dims = require(static_dims(std::span(x.shape()).subspan(axis)), "the normalised axes must be static");
  const int64_t size = element_count(dims);
  const auto is_plain = [&](Expr parameter) {
    return parameter && parameter.is_constant() && parameter.tensor().dims() == dims;
  };
  require(dims.size() > 1 || !is_plain(b.input(1)) || !is_plain(b.input(2)), "it has this form already");
  require(size <= 1 << 20, "the normalised axes are too long for constant parameters");

  const bool scales_inside = is_plain(b.input(1));
  const bool shifts_inside = scales_inside && is_plain(b.input(2));
  const auto parameter = [&](bool inside, size_t slot, double neutral) {
    return inside ? reshape(b.input(slot), {size}) : uniform(b, x.dtype(), size, neutral);
  };
  const Shape rows = leading(x.shape(), axis, {size});
  const Exprs operands{reshape(x, rows), parameter(scales_inside, 1, 1), parameter(shifts_inside, 2, 0)};
  const Expr y = reshape(b.like(root, operands, {{"axis", -1}}), x.shape());
  if (!scales_inside) return scaled_and_shifted(y);
  return b.input(2) && !shifts_inside ? y + b.input(2) : y;
}

/// ONNX Runtime would move the Transpose behind the means, which then stride through memory and take ten times as long.
Outcome layer_norm_in_rows(const Node& root, Builder& b) {
  const std::optional<Norm> norm = as_layer_norm(root.output());
  const Node* mover = norm && norm->axes.size() == 1 && !norm->scale ? norm->x->produced_by("Transpose") : nullptr;
  const std::optional<Ints> dims = mover ? norm->x->dims() : std::nullopt;
  if (!dims || dims->size() < 3 || permutation_of(*mover)->back() == norm->axes.front()) return Declined{};
  const Expr rows = reshape(b.use(norm->x), {product(leading(to_shape(*dims), -1)), dims->back()});
  return reshape(standardized(rows, {1}, norm->epsilon).y, b.output_shape());
}

Outcome mvn_via_moments(const Node& root, Builder& b) {
  const Expr x = accept(Types::wide_floats, b.input(0));
  Ints axes = normal_axes(root.ints_attr("axes", {0, 2, 3}), x.rank());
  std::sort(axes.begin(), axes.end());
  require(!axes.empty(), "it must have axes");
  const Expr centred = x - reduce("ReduceMean", x, axes, true);
  return centred / (sqrt(reduce("ReduceMean", centred * centred, axes, true)) + 1e-9);
}

}  // namespace

void add_layer_norm_rules(Rules& rules) {
  const std::string_view full =
      "(float[N,3,4] x, float[3,4] S, float[3,4] B) => (y) { y = LayerNormalization<axis = 1, epsilon = 0.1>(x, S, B) "
      "}";
  const std::string_view unbiased = "(float[N,3,4] x, float[4] S) => (y) { y = LayerNormalization(x, S) }";
  const std::string_view with_statistics =
      "(float[N,3,4] x, float[4] S, float[4] B) => (y, m, r) { y, m, r = LayerNormalization(x, S, B) }";
  rules.push_back({
      .name = "layer-norm-via-moments",
      .roots = "LayerNormalization",
      .identity = "LayerNormalization(x) = (x - mean) / Sqrt(Mean((x - mean)^2) + epsilon) scale + B",
      .fires = {full, unbiased, with_statistics, "(float[2,N] x, float[N] s) => (y) { y = LayerNormalization(x, s) }"},
      .build = layer_norm_via_moments,
  });
  rules.push_back({
      .name = "layer-norm-over-last-axis",
      .roots = "LayerNormalization",
      .identity = "The normalised axes become one, with a constant scale and bias; other parameters are applied after",
      .fires = {full, unbiased, "(float[N,4] x, float[4] s, float[4] B) => (y) { y = LayerNormalization(x, s, B) }"},
      .declines = {with_statistics,
                   "(float[2,4] x, float[4] S, float[4] B) => (y) { y = LayerNormalization(x, S, B) }"},
      .build = layer_norm_over_last_axis,
  });
  rules.push_back({
      .name = "layer-norm-in-rows",
      .roots = "Div",
      .kind = Rule::Kind::cleanup,
      .identity = "A written-out norm of transposed channels works on a matrix, which keeps the Transpose before it.",
      .fires = {R"((float[2,4,3] x) => (y) <int64[1] a = {-1}, float e = {0.01}> { t = Transpose<perm = [0,2,1]>(x)
                   m = ReduceMean(t, a) d = Sub(t, m) p = Mul(d, d) v = ReduceMean(p, a) w = Add(v, e) r = Sqrt(w)
                   y = Div(d, r) })"},
      .declines = {R"((float[2,3,4] x) => (y) <int64[1] a = {-1}, float e = {0.01}> { t = Transpose<perm = [1,0,2]>(x)
                      m = ReduceMean(t, a) d = Sub(t, m) p = Mul(d, d) v = ReduceMean(p, a) w = Add(v, e) r = Sqrt(w)
                      y = Div(d, r) })"},
      .build = layer_norm_in_rows,
  });
  rules.push_back({
      .name = "layer-norm-via-instance-norm",
      .roots = "LayerNormalization",
      .identity = "Each row is one channel of an InstanceNormalization",
      .fires = {"(float[2,3,4] x, float[4] S, float[4] B) => (y) { y = LayerNormalization<epsilon = 0.1>(x, S, B) }"},
      .declines = {unbiased},
      .build = [](const Node& n, Builder& b) -> Outcome {
        require_no_statistics(n);
        const Lanes lanes = lanes_along(b.input(0), trailing_axes(n, b));
        const Expr rows = reshape(lanes.x, {1, lanes.outer, lanes.length, 1});
        return scaled_and_shifted(reshape(plain_instance_norm(rows, n.float_attr("epsilon")), b.output_shape()));
      },
  });
  rules.push_back({
      .name = "rms-norm-via-mean",
      .roots = "RMSNormalization",
      .identity = "RMSNormalization(x) = x / Sqrt(Mean(x^2) + epsilon) scale",
      .fires = {R"(<opset_import: ["" : 23]> (float[N,3,4] x, float[3,4] S) => (y) {
                   y = RMSNormalization<axis = -2, epsilon = 0.1>(x, S) })"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Expr x = widened(accept(Types::floats, b.input(0)));
        return scaled_and_shifted(x / root_mean_square(x, trailing_axes(n, b), n.float_attr("epsilon")));
      },
  });
  rules.push_back({
      .name = "lp-norm-via-reduction",
      .roots = "LpNormalization",
      .identity = "LpNormalization(x) = x / ReduceL1(x) or x / ReduceL2(x), and 0 where that norm is 0",
      .fires = {"(float[N,3,4] x) => (y) { y = LpNormalization(x) }",
                "(double[N,3] x) => (y) { y = LpNormalization<p = 1, axis = 0>(x) }"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Expr x = accept(Types::wide_floats, b.input(0));
        require(n.int_attr("p") == 1 || n.int_attr("p") == 2, "p must be 1 or 2");
        return x / one_if_zero(reduce(n.int_attr("p") == 1 ? OpId("ReduceL1") : "ReduceL2", x, {axis_of(n, b)}, true));
      },
  });
  rules.push_back({
      .name = "mvn-via-moments",
      .roots = "MeanVarianceNormalization",
      .identity = "MeanVarianceNormalization(x) = (x - mean) / (Sqrt(Mean((x - mean)^2)) + 1e-9)",
      // ONNX Runtime leaves the specification's 1e-9 out, so the examples keep their deviation far above it.
      .fires =
          {"(float[N,3,4,2] x, float[2] C) => (y) { s = Add(x, C) y = MeanVarianceNormalization(s) }",
           "(float[N,3,4] x, float[4] C) => (y) { s = Add(x, C) y = MeanVarianceNormalization<axes = [1, 2]>(s) }"},
      .build = mvn_via_moments,
  });
}

}  // namespace onnxfit::math
