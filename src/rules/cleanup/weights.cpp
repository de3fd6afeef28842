// Folds constant work next to a convolution or a matrix product into its weights and attributes.

#include <algorithm>

#include "ops/geometry.hpp"
#include "ops/operands.hpp"
#include "rules/cleanup/affine.hpp"
#include "rules/helpers.hpp"

namespace onnxfit {
namespace {

/// Whether the weights may change: scaling shared ones would store them twice.
bool owns_weights(const Node& layer, bool scales) {
  const Tensor* weights = layer.constant_input(1);
  if (layer.input(2) && !layer.constant_input(2)) return false;
  return weights && (!scales || weights->is_small() || layer.input(1)->uses().size() == 1);
}

/// One number per channel, laid along the first of `rank` axes.
Expr per_channel(Expr weights, std::vector<double> values, int64_t channels, int64_t rank = 1) {
  values.resize(channels, double{values[0]});
  Ints dims(rank, 1);
  dims[0] = channels;
  return weights.builder().constant(weights.dtype(), dims, values);
}

/// Scales the channels of weights that lie along axis 1, in `groups` blocks that follow axis 0.
Expr scale_grouped(Expr weights, const std::vector<double>& scale, int64_t groups) {
  const Ints dims = weights.dims();
  const Expr blocks =
      reshape(weights, {groups, dims[0] / groups, dims[1], product(weights.shape(), 2, weights.rank())});
  return reshape(blocks * reshape(per_channel(weights, scale, groups * dims[1]), {groups, 1, dims[1], 1}),
                 weights.shape());
}

Expr scale_outputs(const Node& layer, Expr weights, const std::vector<double>& scale) {
  if (layer.op == "ConvTranspose") return scale_grouped(weights, scale, layer.int_attr("group"));
  const bool outputs_first = layer.op == "Conv" || layer.int_attr("transB", 0) != 0;
  return weights *
         per_channel(weights, scale, weights.size(outputs_first ? 0 : -1), outputs_first ? weights.rank() : 1);
}

Outcome fold_into_outputs(const Node& n, Builder& b) {
  const auto is_layer = [](const Value* x) {
    return x && x->producer() && x->producer()->is_any("Conv ConvTranspose Gemm MatMul") && x->sole_consumer();
  };
  const std::optional<AffineNode> affine = std::ranges::any_of(n.inputs(), is_layer) ? affine_of(n) : std::nullopt;
  if (!affine || !is_layer(affine->x) || !affine->x->rank()) return Declined{};
  const Node& layer = *affine->x->producer();
  const bool is_conv = layer.op.name().starts_with("Conv");
  const int64_t channel_axis = is_conv ? 1 - *affine->x->rank() : -1;
  if (!owns_weights(layer, affine->scales()) || affine->axis.value_or(channel_axis) != channel_axis) return Declined{};
  if (layer.op == "MatMul" && (!affine->scales() || layer.input(1)->rank() < 2)) return Declined{};

  const Expr x = b.use(layer.input(0));
  const Expr weights = b.use(layer.input(1));
  const int64_t channels = b.use(affine->x).size(channel_axis);
  const Expr scaled = affine->scales() ? scale_outputs(layer, weights, affine->all(&Affine::scale)) : weights;
  Expr bias = affine->shifts() ? per_channel(weights, affine->all(&Affine::shift), channels) : Expr();
  if (layer.op == "MatMul") return bias ? matmul(x, scaled) + bias : matmul(x, scaled);
  if (layer.input(2)) {
    const Expr own = b.use(layer.input(2)) * per_channel(weights, affine->all(&Affine::scale), channels) *
                     layer.float_attr("beta", 1);
    bias = bias ? own + bias : own;
  }
  return b.like(layer, {x, scaled, bias}, layer.has_attr("beta") ? Attributes{{"beta", 1.0}} : Attributes());
}

Outcome fold_into_inputs(const Node& n, Builder& b) {
  const Node* before = sole_producer(n.input(0));
  const std::optional<AffineNode> affine = before ? affine_of(*before) : std::nullopt;
  if (!affine || !owns_weights(n, affine->scales()) || n.input(1)->rank() < 2 || n.int_attr("transA", 0) != 0)
    return Declined{};
  const bool is_conv = n.op == "Conv";
  const int64_t channel_axis = is_conv ? 1 - *n.input(1)->rank() : -1;
  if (affine->axis.value_or(channel_axis) != channel_axis) return Declined{};
  if (affine->shifts()) {
    // Padding is added after the shift, so the borders would need a bias of their own.
    const std::optional<Window> window = is_conv ? window_of(n) : std::nullopt;
    if (!window || window->pads != Ints(window->pads.size())) return Declined{};
    // A large shift centres its data, and folding it would leave the products to cancel.
    if (std::ranges::any_of(affine->all(&Affine::shift), [](double shift) { return std::abs(shift) > 8; }))
      return Declined{};
  }

  const Expr weights = b.input(1);
  const auto scaled_by = [&](const std::vector<double>& values) {
    if (is_conv) return scale_grouped(weights, values, n.int_attr("group"));
    const bool inputs_last = n.int_attr("transB", 0) != 0;
    return weights * per_channel(weights, values, weights.size(inputs_last ? -1 : -2), inputs_last ? 1 : 2);
  };
  Expr bias = b.input(2);
  if (affine->shifts()) {
    const Expr offset = reduce("ReduceSum", scaled_by(affine->all(&Affine::shift)), iota(1, weights.rank()), false);
    bias = bias ? bias + offset : offset;
  }
  return b.like(n, {b.use(affine->x), affine->scales() ? scaled_by(affine->all(&Affine::scale)) : weights, bias});
}

Outcome fold_pad(const Node& n, Builder& b) {
  const Node* padding = n.input(0)->sole_consumer() ? n.input(0)->produced_by("Pad") : nullptr;
  if (!padding || padding->string_attr("mode") != "constant" || n.string_attr("auto_pad").starts_with("SAME"))
    return Declined{};
  const std::optional<Ints> amounts = pad_amounts(*padding);
  std::optional<Window> window = window_of(n);
  if (!amounts || !window || (!is_absent(padding->input(2)) && padding->input(2)->scalar() != 0.0)) return Declined{};
  const size_t rank = window->rank() + 2;
  for (size_t i = 0; i < amounts->size(); ++i) {
    const size_t axis = i % rank;
    if ((*amounts)[i] < 0 || (axis < 2 && (*amounts)[i] != 0)) return Declined{};
    if (axis >= 2) window->pads[(i / rank * window->rank()) + axis - 2] += (*amounts)[i];
  }
  return b.like(n, {b.use(padding->input(0)), b.input(1), b.input(2)},
                {{"pads", window->pads}, {"auto_pad", "NOTSET"}});
}

/// Where the quantization axis of `source` lies after `mover`, if it stays whole.
std::optional<int64_t> moved_axis(const Node& mover, const Ints& source, int64_t axis) {
  if (mover.op == "Transpose") {
    const Ints perm = *permutation_of(mover);
    return std::ranges::find(perm, axis) - perm.begin();
  }
  const Shape& result = *mover.output()->type.shape;
  for (int64_t i = 0; i < std::ssize(result); ++i) {
    if (result[i] == source[axis] && product(result, 0, i) == product(to_shape(source), 0, axis)) return i;
  }
  return std::nullopt;
}

Outcome move_quantized_weights(const Node& n, Builder& b) {
  const Node* dequantize = n.input(0)->sole_consumer() ? n.input(0)->produced_by("DequantizeLinear") : nullptr;
  const Tensor* codes = dequantize ? dequantize->constant_input(0) : nullptr;
  if (!codes || bit_width(codes->dtype()) < 8 || dequantize->int_attr("block_size") != 0) return Declined{};
  if (!n.output()->dims() || !dequantize->constant_input(1) || (n.input(1) && !n.constant_input(1))) return Declined{};
  Attributes changes;
  if (dequantize->constant_input(1)->size() > 1) {
    const auto axis = moved_axis(n, codes->dims(), normal_axis(dequantize->int_attr("axis"), codes->rank()));
    if (!axis) return Declined{};
    changes.set({"axis", *axis});
  }
  const Expr moved = b.like(n, {b.use(dequantize->input(0)), b.input(1)});
  return b.like(*dequantize, {moved, b.use(dequantize->input(1)), b.use(dequantize->input(2))}, changes);
}

}  // namespace

void add_weight_cleanups(Rules& rules) {
  rules.push_back(
      {.name = "fold-into-outputs",
       .roots = "Add BatchNormalization Div Mul Neg Sub",
       .kind = Rule::Kind::cleanup,
       .identity = "A scale and shift per output channel, such as BatchNormalization, is part of the weights and bias.",
       .fires = {"(float[N,4,5,5] x, float[6,2,3,3] W, float[6] G, float[6] B, float[6] M) => (y) <float[6] v = "
                 "{1,2,3,0.5,1,4}> "
                 "{ c = Conv<group = 2>(x, W) y = BatchNormalization<epsilon = 0.1>(c, G, B, M, v) }",
                 "(float[1,4,3,3] x, float[4,3,2,2] W, float[6] B, float[6,1,1] S) => (y) "
                 "{ c = ConvTranspose<group = 2, strides = [2,2]>(x, W, B) y = Mul(S, c) }",
                 "(float[2,3] x, float[4,3] W, float[2,1] C, float[4] S) => (y) "
                 "{ g = Gemm<transB = 1, alpha = 2.0, beta = 0.5>(x, W, C) y = Sub(S, g) }",
                 "(float[2,5,3] x, float[3,4] W) => (y) <float s = {8}> { m = MatMul(x, W) y = Div(m, s) }"},
       .declines = {"(float[1,2,4,4] x, float[4,2,1,1] W, float[4] S) => (y) { c = Conv(x, W) y = Mul(c, S) }",
                    "(float[1,2,4,4] x, float[4,2,1,1] W, float S) => (y, c) { c = Conv(x, W) y = Mul(c, S) }"},
       .build = fold_into_outputs});
  rules.push_back(
      {.name = "fold-into-inputs",
       .roots = "Conv Gemm MatMul",
       .kind = Rule::Kind::cleanup,
       .identity = "A scale per input channel is part of the weights. Without padding, a shift is part of Conv's bias.",
       .fires = {"(float[N,4,5,5] x, float[6,2,3,3] W, float[4,1,1] S) => (y) "
                 "{ m = Mul(x, S) y = Conv<group = 2, pads = [1,1,1,1]>(m, W) }",
                 "(float[1,4,5] x, float[6,2,3] W, float[6] B, float[4,1] S) => (y) { m = Sub(S, x) y = Conv<group = "
                 "2>(m, W, B) }",
                 "(float[2,3] x, float[4,3] W, float[3] S) => (y) { m = Mul(x, S) y = Gemm<transB = 1>(m, W) }",
                 "(float[2,2,3] x, float[3,4] W, float[3] S) => (y) { m = Mul(x, S) y = MatMul(m, W) }"},
       .declines =
           {"(float[1,2,5,5] x, float[2,2,3,3] W, float S) => (y) { a = Add(x, S) y = Conv<pads = [1,1,1,1]>(a, W) }"},
       .build = fold_into_inputs});
  rules.push_back({.name = "fold-pad-into-conv",
                   .roots = "Conv",
                   .kind = Rule::Kind::cleanup,
                   .identity = "Zeros added around the spatial axes are Conv's own padding.",
                   .fires = {"(float[N,2,5,5] x, float[3,2,3,3] W) => (y) <int64[8] p = {0,0,1,0,0,0,2,1}> "
                             "{ a = Pad(x, p) y = Conv<pads = [0,1,0,0], strides = [2,1]>(a, W) }"},
                   .declines = {"(float[1,2,5,5] x, float[3,2,3,3] W) => (y) <int64[8] p = {0,0,-1,1,0,0,0,0}> { a = "
                                "Pad(x, p) y = Conv(a, W) }"},
                   .build = fold_pad});
  rules.push_back(
      {.name = "move-quantized-weights",
       .roots = "Flatten Reshape Squeeze Transpose Unsqueeze",
       .kind = Rule::Kind::cleanup,
       .accuracy = Accuracy::exact,
       .identity = "Rearranging dequantized weights is dequantizing rearranged ones.",
       .fires = {"() => (y) <int8[2,3] w = {1,2,3,4,5,6}, float[2] s = {0.5,2}> { d = DequantizeLinear<axis = "
                 "0>(w, s) y = Transpose(d) }",
                 "() => (y) <int8[2,3] w = {1,2,3,4,5,6}, float[3] s = {0.5,2,3}, int64[4] t = {1,2,3,1}> "
                 "{ d = DequantizeLinear(w, s) y = Reshape(d, t) }"},
       .declines = {"() => (y) <int8[2,3] w = {1,2,3,4,5,6}, float[3] s = {0.5,2,3}, int64[2] t = {3,2}> "
                    "{ d = DequantizeLinear(w, s) y = Reshape(d, t) }"},
       .build = move_quantized_weights});
}

}  // namespace onnxfit
