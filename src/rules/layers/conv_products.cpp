// Convolutions as products, and matrix products as convolutions.
#include "ir/symbols.hpp"
#include "rules/layers/sliding.hpp"

namespace onnxfit::layers {
namespace {

Outcome conv_as_matmul(const Node& n, Builder& b) {
  const Window window = explicit_window(n);
  const int64_t groups = n.int_attr("group");
  const Expr w = b.input(1);
  Exprs seen = taps(move_axis(pad_spatial(b.input(0), window.pads), 1, -1), window, 1);
  const Shape places = leading(seen[0].shape(), -1);
  const Dim depth = product(w.shape(), 1, w.rank());
  // A patch lists the channels of each position in turn.
  const Expr filters = reshape(move_axis(w, 1, -1), {w.dim(0), depth});
  Expr y;
  if (groups == 1) {
    y = matmul(reshape(concat(seen, -1), {product(places), depth}), transposed(filters));
  } else {
    for (Expr& tap : seen) tap = reshape(tap, {product(places), groups, w.dim(1)});
    const Expr grouped = transposed(unmerge_axis(filters, 0, w.size(0) / groups));
    y = merge_axes(move_axis(matmul(move_axis(concat(seen, -1), 1, 0), grouped), 0, 1), 1);
  }
  return move_axis(reshape(plus(y, b.input(2)), joined(places, {w.dim(0)})), -1, 1);
}

Outcome pointwise_conv_as_matmul(const Node& n, Builder& b) {
  const Window window = explicit_window(n);
  if (!all_equal(window.kernel, 1) || n.int_attr("group") != 1) return decline("the kernel must be 1x1, in one group");
  // ONNX Runtime cannot broadcast a left operand over an empty batch.
  require(provably_positive(b.input(0).dim(0)), "the batch must not be empty; pin the shapes");
  const Expr x = taps(pad_spatial(b.input(0), window.pads), window).front();
  const Expr w = b.input(1);
  const Shape image = trailing(x.shape(), 2);
  const Expr y = matmul(reshape(w, leading(w.shape(), 2)), reshape(x, leading(x.shape(), 2, {product(image)})));
  return reshape(plus(y, along_axis(b.input(2), 1, 3)), joined({x.dim(0), w.dim(0)}, image));
}

Outcome depthwise_conv_as_products(const Node& n, Builder& b) {
  const Expr w = b.input(1);
  if (w.size(1) != 1 || w.size(0) != n.int_attr("group")) return decline("each channel must have one filter");
  const Window window = explicit_window(n);
  Exprs terms = taps(pad_spatial(b.input(0), window.pads), window);
  const Exprs weights = split_evenly(reshape(w, {w.dim(0), std::ssize(terms)}), 1, std::ssize(terms));
  for (size_t i = 0; i < terms.size(); ++i) terms[i] = terms[i] * along_axis(weights[i], 1, w.rank());
  return plus(combine("Add", terms), along_axis(b.input(2), 1, w.rank()));
}

/// [groups, rows, k] times [groups, k, n]. The rows lie along the image's width, or else along the batch, which
/// alone may be empty.
Expr product_by_conv(Expr left, Expr right, Expr bias) {
  const int64_t groups = right.size(0);
  const int64_t channels = groups * right.size(1);
  require(channels > 0 && right.size(2) > 0, "the right operand must not be empty");
  const Expr filters = reshape(transposed(right), {groups * right.size(2), right.dim(1), 1, 1});
  const auto convolved = [&](Expr image) { return convolve(image, filters, bias, plain_window({1, 1}), groups); };
  const Dim rows = left.dim(1);
  if (provably_positive(rows)) {
    return transposed(
        reshape(convolved(reshape(transposed(left), {1, channels, 1, rows})), {groups, right.dim(2), rows}));
  }
  const Expr y = convolved(reshape(groups == 1 ? left : move_axis(left, 1, 0), {rows, channels, 1, 1}));
  return groups == 1 ? reshape(y, {1, rows, right.dim(2)}) : move_axis(reshape(y, {rows, groups, right.dim(2)}), 0, 1);
}

Outcome matmul_as_conv(const Node& /*n*/, Builder& b) {
  const Expr left = b.input(0);
  const Expr right = b.input(1);
  require_float(left);
  require(left.rank() >= 2 && right.rank() >= 2, "both operands must be matrices");
  const Shape batch = leading(right.shape(), -2);
  require(batch.empty() || batch == leading(left.shape(), -2), "the batches must be identical");
  const Dim rows = product(left.shape(), std::ssize(batch), left.rank() - 1);
  const Expr y = product_by_conv(reshape(left, {product(batch), rows, left.dim(-1)}),
                                 reshape(right, {product(batch), right.dim(-2), right.dim(-1)}), {});
  return reshape(y, leading(left.shape(), -1, {right.dim(-1)}));
}

Outcome gemm_as_conv(const Node& n, Builder& b) {
  require_float(b.input(0));
  const Expr left = n.int_attr("transA") != 0 ? transposed(b.input(0)) : b.input(0);
  const Expr right = n.int_attr("transB") != 0 ? transposed(b.input(1)) : b.input(1);
  Expr bias = n.float_attr("beta") == 0 ? Expr() : b.input(2);
  if (bias) {
    require(bias.shape() == Shape{right.dim(1)}, "the bias must be a vector");
    bias = bias * n.float_attr("beta");
  }
  return squeeze(product_by_conv(unsqueeze(left, {0}), unsqueeze(right * n.float_attr("alpha"), {0}), bias), {0});
}

}  // namespace

void add_conv_product_rules(Rules& rules) {
  rules.push_back({
      .name = "conv-as-matmul",
      .roots = "Conv",
      .identity = "A convolution is the matrix of its input's patches times the matrix of its filters.",
      .fires = {"(float[N,3,H,6] x, float[4,3,3,2] W, float[4] B) => (y) { y = Conv<pads=[1,0,2,1], strides=[2,1], "
                "dilations=[1,2]>(x, W, B) }",
                "(float[2,4,7] x, float[6,2,3] w, float[6] B) => (y) { y = Conv<group=2, strides=[2]>(x, w, B) }",
                "(float[1,2,3,4,3] x, float[3,2,2,2,2] W) => (y) { y = Conv(x, W) }"},
      .declines = {"(float[1,1,40,40] x, float[1,1,33,33] W) => (y) { y = Conv(x, W) }"},
      .build = conv_as_matmul,
  });
  rules.push_back({
      .name = "pointwise-conv-as-matmul",
      .roots = "Conv",
      .identity = "A 1x1 convolution is its weights times the flattened image.",
      .fires = {"(float[2,3,H,6] x, float[4,3,1,1] W, float[4] B) => (y) { y = Conv<strides=[1,2]>(x, W, B) }"},
      .declines = {"(float[1,2,5] x, float[3,2,3] W) => (y) { y = Conv(x, W) }"},
      .build = pointwise_conv_as_matmul,
  });
  rules.push_back({
      .name = "depthwise-conv-as-products",
      .roots = "Conv",
      .identity = "A depthwise convolution is a sum of shifted slices, each scaled per channel.",
      .fires = {"(float[N,3,H,6] x, float[3,1,3,2] W, float[3] B) => (y) { y = Conv<group=3, pads=[1,0,1,1], "
                "strides=[2,1], dilations=[1,2]>(x, W, B) }"},
      .declines = {"(float[1,2,5] x, float[4,1,3] W) => (y) { y = Conv<group=2>(x, W) }"},
      .build = depthwise_conv_as_products,
  });
  rules.push_back({
      .name = "matmul-as-conv",
      .roots = "MatMul",
      .identity = "A matrix product is a 1x1 convolution over its rows, with one group per matrix on the right.",
      .fires = {"(float[N,S,4] x, float[4,5] W) => (y) { y = MatMul(x, W) }",
                "(float[2,3,S,4] x, float[2,3,4,5] W) => (y) { y = MatMul(x, W) }"},
      .build = matmul_as_conv,
  });
  rules.push_back({
      .name = "gemm-as-conv",
      .roots = "Gemm",
      .identity = "A Gemm whose bias is a vector is a 1x1 convolution over its rows.",
      .fires = {"(float[N,4] x, float[5,4] W, float[5] C) => (y) { y = Gemm<transB=1, alpha=0.5, beta=2.0>(x, W, C) }",
                "(float[4,3] x, float[4,5] W) => (y) { y = Gemm<transA=1>(x, W) }"},
      .declines = {"(float[3,4] x, float[4,5] W, float[3,1] C) => (y) { y = Gemm(x, W, C) }"},
      .build = gemm_as_conv,
  });
}

}  // namespace onnxfit::layers
