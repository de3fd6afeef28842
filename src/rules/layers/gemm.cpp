// Gemm(a, b, c) = alpha * a * b + beta * c, where a and b may be transposed.

#include "rules/helpers.hpp"

namespace onnxfit::layers {
namespace {

/// A Gemm's operands with alpha, beta and transA applied.
struct Operands {
  Expr left;
  Expr right;
  Expr bias;
  /// What is left of alpha for the product.
  double scale = 1;
};

Operands operands_of(const Node& n, Builder& b) {
  const double alpha = n.float_attr("alpha");
  const double beta = n.float_attr("beta");
  if (alpha != 1 || beta != 1) require_float(b.input(0));
  Operands operands{n.int_attr("transA") != 0 ? transposed(b.input(0)) : b.input(0), b.input(1), {}, alpha};
  if (b.input(2) && beta != 0) operands.bias = b.input(2) * beta;
  if (operands.right.is_constant()) operands.right = operands.right * std::exchange(operands.scale, 1);
  return operands;
}

Outcome gemm_as_matmul(const Node& n, Builder& b) {
  const auto [left, right, bias, scale] = operands_of(n, b);
  return plus(matmul(left, n.int_attr("transB") != 0 ? transposed(right) : right) * scale, bias);
}

Outcome gemm_plain(const Node& n, Builder& b) {
  if (n.float_attr("alpha") == 1 && n.float_attr("beta") == 1 && n.int_attr("transA") == 0) {
    return decline("alpha, beta and transA have their defaults");
  }
  const auto [left, right, bias, scale] = operands_of(n, b);
  return b.op("Gemm", {left * scale, right, bias}, {{"transB", n.int_attr("transB")}});
}

Outcome gemm_other_trans_b(const Node& n, Builder& b) {
  return b.like(n, {b.input(0), transposed(b.input(1)), b.input(2)}, {{"transB", n.int_attr("transB") == 0}});
}

Outcome gemm_bias_as_vector(const Node& n, Builder& b) {
  const Dim columns = b.input(1).dim(n.int_attr("transB") != 0 ? 0 : 1);
  Expr bias = b.input(2);
  if (!bias) return b.like(n, {b.input(0), b.input(1), b.fill(b.input(0).dtype(), {columns}, 0)});
  if (bias.shape() == Shape{columns}) return decline("the bias is a vector already");
  require(bias.rank() < 2 || bias.dim(0) == Dim(1), "the bias must be the same for all rows");
  return b.like(n, {b.input(0), b.input(1), expand(reshape(bias, {product(bias.shape())}), {columns})});
}

Outcome gemm_bias_as_add(const Node& n, Builder& b) {
  if (!b.input(2)) return decline("there is no bias");
  const Expr bias = operands_of(n, b).bias;
  return plus(b.like(n, {b.input(0), b.input(1)}, {{"beta", 1.0}}), bias);
}

Outcome matmul_as_gemm(const Node& /*n*/, Builder& b) {
  if (b.input(0).rank() != 2 || b.input(1).rank() != 2) return decline("both operands must be 2-D");
  require_float(b.input(0));
  return b.op("Gemm", b.inputs());
}

}  // namespace

void add_gemm_rules(Rules& rules) {
  constexpr std::string_view linear = "(float[N,4] x, float[5,4] W, float[5] C) => (y) { y = Gemm<transB=1>(x, W, C) }";
  constexpr std::string_view scaled =
      "(float[4,N] x, float[5,4] W, float[1,5] C) => (y) { y = Gemm<transA=1, transB=1, alpha=0.5, beta=-2.0>(x, W, C) "
      "}";
  constexpr std::string_view variable =
      "(float[3,4] x, float[4,5] w, float[3,1] c) => (y) { y = Gemm<alpha=3.0, beta=0.25>(x, w, c) }";
  constexpr std::string_view unbiased = "(float[3,4] x, float[4,5] W) => (y) { y = Gemm(x, W) }";
  rules.push_back({
      .name = "gemm-as-matmul",
      .roots = "Gemm",
      .identity = "Gemm(a, b, c) = alpha * MatMul(a, b) + beta * c.",
      .fires = {linear, scaled, variable, unbiased},
      .build = gemm_as_matmul,
  });
  rules.push_back({
      .name = "gemm-plain",
      .roots = "Gemm",
      .identity = "alpha, beta and transA move into the operands.",
      .fires = {scaled, variable},
      .declines = {linear},
      .build = gemm_plain,
  });
  rules.push_back({
      .name = "gemm-other-trans-b",
      .roots = "Gemm",
      .identity = "Transposing b flips transB.",
      .fires = {linear, variable},
      .build = gemm_other_trans_b,
  });
  rules.push_back({
      .name = "gemm-bias-as-vector",
      .roots = "Gemm",
      .identity = "A bias that is absent, a scalar or one row becomes a vector.",
      .fires = {scaled, unbiased, "(float[3,4] x, float[4,5] W, float[1] C) => (y) { y = Gemm(x, W, C) }"},
      .declines = {linear, variable},
      .build = gemm_bias_as_vector,
  });
  rules.push_back({
      .name = "gemm-bias-as-add",
      .roots = "Gemm",
      .identity = "Gemm(a, b, c) = Gemm(a, b) + beta * c.",
      .fires = {scaled, variable},
      .declines = {unbiased},
      .build = gemm_bias_as_add,
  });
  rules.push_back({
      .name = "matmul-as-gemm",
      .roots = "MatMul",
      .identity = "MatMul(a, b) = Gemm(a, b) for two matrices.",
      .fires = {"(float[N,4] x, float[4,5] W) => (y) { y = MatMul(x, W) }"},
      .declines = {"(float[2,3,4] x, float[4,5] W) => (y) { y = MatMul(x, W) }"},
      .build = matmul_as_gemm,
  });
}

}  // namespace onnxfit::layers
