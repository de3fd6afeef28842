// The operators that ONNX Runtime's optimiser leaves in a saved model, as the standard ones that they fuse.
#include "rules/helpers.hpp"
#include "rules/layers/activation.hpp"

namespace onnxfit::layers {
namespace {

Expr apply_activation(const Node& n, Expr y, const Floats& alpha, const Floats& beta) {
  const std::string name = n.string_attr("activation", "");
  if (name.empty()) return y;
  if (name == "Clip") {
    require(!alpha.empty() && !beta.empty(), "Clip needs both bounds");
    return clip(y, alpha[0], beta[0]);
  }
  return activate(list_activations({name}, alpha, beta).front(), y);
}

Attributes without_activation(const Node& n) {
  Attributes kept;
  for (const Attribute& attribute : n.attributes) {
    if (!attribute.name.starts_with("activation")) kept.set(attribute);
  }
  return kept;
}

Outcome unfuse_conv(const Node& n, Builder& b) {
  const Expr y = plus(b.op("Conv", {b.input(0), b.input(1), b.input(2)}, without_activation(n)), b.input(3));
  const Floats given = n.has_attr("activation_params") ? n.floats_attr("activation_params") : Floats();
  const auto nth = [&](size_t i) { return i < given.size() ? Floats{given[i]} : Floats(); };
  return apply_activation(n, y, nth(0), nth(1));
}

Outcome unfuse_gemm(const Node& n, Builder& b) {
  const auto given = [&](const char* name) {
    return n.has_attr(name) ? Floats{static_cast<float>(n.float_attr(name))} : Floats();
  };
  return apply_activation(n, b.op("Gemm", b.inputs(), without_activation(n)), given("activation_alpha"),
                          given("activation_beta"));
}

Outcome unfuse_matmul(const Node& n, Builder& b) {
  const auto operand = [&](size_t slot, const std::string& letter) {
    Expr x = b.input(slot);
    if (x.rank() < 2) return x;
    if (n.int_attr("transBatch" + letter, 0) != 0) x = move_axis(x, 0, -2);
    return n.int_attr("trans" + letter, 0) != 0 ? transposed(x) : x;
  };
  const Expr left = operand(0, "A");
  return matmul(left, operand(1, "B")) * n.float_attr("alpha", 1);
}

Outcome unfuse_gelu(const Node& n, Builder& b) {
  const Expr x = plus(b.input(0), b.input(1));
  if (n.op == "com.microsoft:QuickGelu") return x * unary("Sigmoid", x * n.float_attr("alpha", 1.702));
  return n.op == "com.microsoft:FastGelu" ? unary("Gelu", x, {{"approximate", "tanh"}}) : unary("Gelu", x);
}

Outcome simplified_layer_norm_as_rms(const Node& n, Builder& b) {
  require(!n.is_output_used(1), "the statistics must be unused");
  return b.op("RMSNormalization", b.inputs(),
              {{"axis", n.int_attr("axis", -1)}, {"epsilon", n.float_attr("epsilon", 1e-5)}});
}

Outcome unfuse_skip_layer_norm(const Node& n, Builder& b) {
  require(!n.is_output_used(1) && !n.is_output_used(2), "the statistics must be unused");
  const bool simplified = n.op == "com.microsoft:SkipSimplifiedLayerNormalization";
  const Expr sum = plus(b.input(0) + b.input(1), b.input(simplified ? 3 : 4));
  const Attributes attributes{{"epsilon", n.float_attr("epsilon", 1e-12)}};
  Exprs outputs{simplified ? b.op("RMSNormalization", {sum, b.input(2)}, attributes)
                           : b.op("LayerNormalization", {sum, b.input(2), b.input(3)}, attributes),
                {},
                {},
                sum};
  outputs.resize(n.outputs().size());
  return outputs;
}

Outcome unfuse_embed_layer_norm(const Node& n, Builder& b) {
  const Expr ids = b.input(0);
  const Expr places = b.input(8) ? b.input(8) : positions(b, DType::int64, ids.dim(1));
  Expr sum = b.op("Gather", {b.input(2), ids});
  sum = sum + b.op("Gather", {b.input(3), places});
  if (b.input(1)) sum = sum + b.op("Gather", {b.input(4), b.input(1)});
  Exprs outputs{
      b.op("LayerNormalization", {sum, b.input(5), b.input(6)}, {{"epsilon", n.float_attr("epsilon", 1e-12)}}),
      {},
      sum};
  if (n.is_output_used(1)) {
    // The number of ones in each row of the mask.
    outputs[1] = b.input(7) ? reduce("ReduceSum", cast(binary("Equal", b.input(7), 1), DType::int32), {1}, false)
                            : b.fill(DType::int32, {ids.dim(0)}, 0);
  }
  outputs.resize(n.outputs().size());
  return outputs;
}

}  // namespace

void add_fused_rules(Rules& rules) {
  rules.push_back({
      .name = "unfuse-conv",
      .roots = "com.microsoft:FusedConv",
      .identity = "FusedConv(x, w, b, z) = activation(Conv(x, w, b) + z).",
      .fires = {R"((float[N,2,4,4] x, float[3,2,3,3] W, float[3] B, float[N,3,4,4] z) => (y) {
                   y = com.microsoft.FusedConv<activation="Relu", pads=[1,1,1,1]>(x, W, B, z) })",
                R"((float[2,2,4,4] x, float[2,1,3,3] W) => (y) {
                   y = com.microsoft.FusedConv<activation="HardSigmoid", activation_params=[0.3,0.4], group=2>(x, W) })",
                R"((float[2,2,4,4] x, float[2,2,1,1] W) => (y) {
                   y = com.microsoft.FusedConv<activation="Clip", activation_params=[-0.5,1.0]>(x, W) })"},
      .declines = {R"((float[1,1,2] x) => (y) { y = com.microsoft.FusedConv<activation="Clip">(x, x) })"},
      .build = unfuse_conv,
  });
  rules.push_back({
      .name = "unfuse-gemm",
      .roots = "com.microsoft:FusedGemm",
      .identity = "FusedGemm(a, b, c) = activation(Gemm(a, b, c)).",
      .fires = {R"((float[N,4] x, float[3,4] W, float[3] C) => (y) {
                   y = com.microsoft.FusedGemm<activation="LeakyRelu", activation_alpha=0.2, transB=1>(x, W, C) })"},
      .declines = {R"((float[2,2] x) => (y) { y = com.microsoft.FusedGemm<activation="ScaledTanh">(x, x) })"},
      .build = unfuse_gemm,
  });
  rules.push_back({
      .name = "unfuse-matmul",
      .roots = "com.microsoft:FusedMatMul com.microsoft:TransposeMatMul",
      .identity = "FusedMatMul is a MatMul of transposed operands, times alpha.",
      .fires = {R"((float[N,2,3,4] x, float[N,2,5,4] z) => (y) {
                   y = com.microsoft.FusedMatMul<transB=1, alpha=0.25>(x, z) })",
                R"((float[4,2,3,6] x, float[4,2,3,5] z) => (y) {
                   y = com.microsoft.FusedMatMul<transA=1, transBatchA=1, transBatchB=1>(x, z) })"},
      .build = unfuse_matmul,
  });
  rules.push_back({
      .name = "unfuse-gelu",
      .roots = "com.microsoft:Gelu com.microsoft:BiasGelu com.microsoft:FastGelu com.microsoft:QuickGelu",
      .identity =
          "BiasGelu and FastGelu are Gelu(x + bias), the second in tanh form; QuickGelu(x) = x * Sigmoid(alpha * x).",
      .fires = {R"((float[N,4] x, float[4] B) => (y) { y = com.microsoft.BiasGelu(x, B) })",
                R"((float[N,4] x, float[4] B) => (y) { y = com.microsoft.FastGelu(x, B) })",
                R"((float[N,4] x) => (y) { y = com.microsoft.Gelu(x) })",
                R"((float[N,4] x) => (y) { y = com.microsoft.QuickGelu<alpha=1.3>(x) })"},
      .build = unfuse_gelu,
  });
  rules.push_back({
      .name = "scaled-tanh-via-tanh",
      .roots = "ScaledTanh",
      .identity = "ScaledTanh(x) = alpha * Tanh(beta * x).",
      .fires = {R"(<opset_import: ["" : 9]> (float[N,4] x) => (y) { y = ScaledTanh<alpha=1.7159, beta=0.6667>(x) })"},
      .declines = {R"(<opset_import: ["" : 9]> (float[N,4] x) => (y) { y = ScaledTanh<alpha=2.0>(x) })"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        require(n.has_attr("alpha") && n.has_attr("beta"), "alpha and beta must be given");
        return unary("Tanh", b.input(0) * n.float_attr("beta")) * n.float_attr("alpha");
      },
  });
  rules.push_back({
      .name = "simplified-layer-norm-as-rms",
      .roots = "SimplifiedLayerNormalization",
      .identity = "SimplifiedLayerNormalization is RMSNormalization.",
      .fires = {"(float[N,3,4] x, float[4] S) => (y) { y = SimplifiedLayerNormalization<epsilon=0.01>(x, S) }"},
      .declines = {"(float[2,4] x, float[4] G) => (y, r) { y, r = SimplifiedLayerNormalization(x, G) }"},
      .build = simplified_layer_norm_as_rms,
  });
  rules.push_back({
      .name = "unfuse-skip-layer-norm",
      .roots = "com.microsoft:SkipLayerNormalization com.microsoft:SkipSimplifiedLayerNormalization",
      .identity = "Both normalise x + skip + bias, with LayerNormalization or RMSNormalization.",
      .fires = {R"((float[N,3,4] x, float[N,3,4] s, float[4] G, float[4] B, float[4] C) => (y, sum) {
                   y, mean, scale, sum = com.microsoft.SkipLayerNormalization<epsilon=0.01>(x, s, G, B, C) })",
                R"((float[2,3,4] x, float[2,3,4] s, float[4] G, float[4] C) => (y) {
                   y = com.microsoft.SkipSimplifiedLayerNormalization<epsilon=0.01>(x, s, G, C) })"},
      .declines = {"(float[2,4] x, float[4] G) => (m) { y, m = com.microsoft.SkipLayerNormalization(x, x, G) }"},
      .build = unfuse_skip_layer_norm,
  });
  rules.push_back({
      .name = "unfuse-embed-layer-norm",
      .roots = "com.microsoft:EmbedLayerNormalization",
      .identity = "EmbedLayerNormalization normalises the sum of three Gathers, and counts the ones of its mask.",
      .fires = {R"((float[5,4] w, float[6,4] P, float[2,4] S, float[4] G, float[4] B, int32[2,3] mask) => (y, count)
                   <int32[2,3] ids = {4,0,2,1,1,3}, int32[2,3] kinds = {0,0,1,0,1,1}> {
                   y, count = com.microsoft.EmbedLayerNormalization<epsilon=0.01>(ids, kinds, w, P, S, G, B, mask) })"},
      .build = unfuse_embed_layer_norm,
  });
}

}  // namespace onnxfit::layers
