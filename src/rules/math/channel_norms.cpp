// Normalisations of images: by batch, instance, group and neighbouring channels.
#include "ir/symbols.hpp"
#include "quant/parameters.hpp"
#include "rules/math/common.hpp"
#include "rules/math/moments.hpp"

namespace onnxfit::math {
namespace {

/// Lays a vector along the channels of the root's data.
Expr per_channel(Expr vector) {
  const Expr x = vector.builder().input(0);
  return along_axis(cast(vector, x.dtype()), x.rank() > 1 ? 1 : 0, x.rank());
}

Expr with_channel_affine(Expr normal) {
  Builder& b = normal.builder();
  return (reshape(normal, b.output_shape()) * per_channel(b.input(1))) + per_channel(b.input(2));
}

void require_inference(const Node& batch_norm) {
  require(batch_norm.int_attr("training_mode") == 0, "it must not be in training mode");
}

/// The vectors k and c of BatchNormalization(x) = x k + c.
std::pair<Expr, Expr> factor_and_shift(const Node& root, Builder& b) {
  require_inference(root);
  const DType exact = accept(Types::floats, b.input(0)).dtype() == DType::float64 ? DType::float64 : DType::float32;
  // Dequantized ones would not fold, and the device would compute with them in every run.
  const auto parameter = [&](size_t slot) {
    const auto values = root.constant_input(slot) ? std::nullopt : parameter_values(root.input(slot));
    return values ? b.constant(exact, {std::ssize(*values)}, *values) : cast(b.input(slot), exact);
  };
  const Expr factor = parameter(1) / sqrt(parameter(4) + root.float_attr("epsilon"));
  return {factor, parameter(2) - (parameter(3) * factor)};
}

Outcome batch_norm_via_arithmetic(const Node& root, Builder& b) {
  const auto [factor, shift] = factor_and_shift(root, b);
  return (b.input(0) * per_channel(factor)) + per_channel(shift);
}

Outcome batch_norm_as_conv(const Node& root, Builder& b) {
  const Expr x = accept(Types::float32, b.input(0));
  const auto [factor, shift] = factor_and_shift(root, b);
  require(x.rank() == 4 && factor.is_constant() && shift.is_constant(), "it must be 4-D, with constant parameters");
  require(provably_positive(product(x.shape(), 1, 4)), "the image may be empty, which a Conv cannot take");
  return scaling_conv(x, factor, shift);
}

Outcome norm_in_four_dimensions(const Node& root, Builder& b) {
  if (root.op == "BatchNormalization") require_inference(root);
  Exprs operands = b.inputs();
  const Shape shape = operands[0].shape();
  const int64_t rank = std::ssize(shape);
  require(rank != 4 && rank >= 2, "the rank must be 2, 3, or above 4");
  operands[0] =
      reshape(operands[0], {shape[0], shape[1], rank > 2 ? shape[2] : 1, rank > 3 ? product(shape, 3, rank) : 1});
  return reshape(b.like(root, operands), shape);
}

/// [N, groups, the rest]: each group of a GroupNormalization is one row.
Expr grouped(const Node& root, Expr x) {
  require(x.rank() >= 2, "it must have channels");
  const Dim groups = root.op == "GroupNormalization" ? Dim(root.int_attr("num_groups")) : x.dim(1);
  const Dim members = require(exact_div(x.dim(1), groups), "the groups must provably divide the channels");
  return reshape(x, {x.dim(0), groups, members * product(x.shape(), 2, x.rank())});
}

Outcome channel_norm_via_moments(const Node& root, Builder& b) {
  Expr x = accept(Types::wide_floats, b.input(0));
  if (root.op == "GroupNormalization") x = grouped(root, x);
  return with_channel_affine(standardized(x, iota(2, x.rank()), root.float_attr("epsilon")).y);
}

/// The sum of x^2 over each channel's neighbours is given.
Expr divide_by_response(const Node& root, Expr x, Expr energy, double weight) {
  return x * binary("Pow", (energy * (root.float_attr("alpha") * weight)) + root.float_attr("bias"),
                    -root.float_attr("beta"));
}

/// x^2, with room on an axis for a window of `size`.
Expr padded_squares(Expr x, int64_t axis, int64_t size) {
  Ints amounts(2 * x.rank(), 0);
  amounts[axis] = (size - 1) / 2;
  amounts[x.rank() + axis] = size / 2;
  return pad(x * x, amounts);
}

Outcome lrn_via_pool(const Node& root, Builder& b) {
  const Expr x = accept(Types::float32, b.input(0));
  const int64_t size = root.int_attr("size");
  require(x.rank() >= 2, "it must have channels");
  require(provably_positive(product(x.shape(), 1, x.rank())), "the image may be empty, which a pool cannot take");
  const Expr sheets = reshape(x, {x.dim(0), 1, x.dim(1), product(x.shape(), 2, x.rank())});
  const Expr mean = unary("AveragePool", padded_squares(sheets, 2, size), {{"kernel_shape", Ints{size, 1}}});
  return divide_by_response(root, x, reshape(mean, x.shape()), 1);
}

Outcome lrn_via_slices(const Node& root, Builder& b) {
  const Expr x = accept(Types::wide_floats, b.input(0));
  const int64_t size = root.int_attr("size");
  require(x.rank() >= 2, "it must have channels");
  require(size > 0 && size <= 32, "the window must span at most 32 channels");
  const Expr squares = padded_squares(x, 1, size);
  Expr sum = slice(squares, 1, 0, x.size(1));
  for (int64_t start = 1; start < size; ++start) sum = sum + slice(squares, 1, start, start + x.size(1));
  return divide_by_response(root, x, sum, 1 / static_cast<double>(size));
}

}  // namespace

void add_channel_norm_rules(Rules& rules) {
  rules.push_back({
      .name = "batch-norm-via-arithmetic",
      .roots = "BatchNormalization",
      .identity = "BatchNormalization(x) = x k + (B - mean k) with k = scale / Sqrt(var + epsilon)",
      .fires = {"(float[N,3,4] x, float[3] S, float[3] B, float[3] M) => (y) <float[3] v = {0.5, 2, 0}> "
                "{ y = BatchNormalization<epsilon = 0.01>(x, S, B, M, v) }"},
      .build = batch_norm_via_arithmetic,
  });
  rules.push_back({
      .name = "batch-norm-as-conv",
      .roots = "BatchNormalization",
      .identity = "BatchNormalization is a depthwise 1 x 1 Conv, which stays one quantized operator",
      .fires = {"(float[N,3,2,4] x, float[3] S, float[3] B, float[3] M) => (y) <float[3] v = {0.5, 2, 0}> "
                "{ y = BatchNormalization<epsilon = 0.01>(x, S, B, M, v) }"},
      .build = batch_norm_as_conv,
  });
  rules.push_back({
      .name = "norm-in-four-dimensions",
      .roots = "BatchNormalization InstanceNormalization GroupNormalization",
      .identity = "The axes after the channels are reshaped to two",
      .fires = {"(float[N,3] x, float[3] S, float[3] B, float[3] M) => (y) <float[3] v = {0.5, 2, 1}> "
                "{ y = BatchNormalization(x, S, B, M, v) }",
                "(float[N,3,2,3,2] x, float[3] S, float[3] B) => (y) { y = InstanceNormalization(x, S, B) }"},
      .declines = {"(float[1,3,2,2] x, float[3] S, float[3] B) => (y) { y = InstanceNormalization(x, S, B) }"},
      .build = norm_in_four_dimensions,
  });
  const std::vector<std::string_view> instances_and_groups{
      "(float[N,3,4,5] x, float[3] S, float[3] B) => (y) { y = InstanceNormalization<epsilon = 0.01>(x, S, B) }",
      "(float[N,6,2,3] x, float[6] S, float[6] B) => (y) { y = GroupNormalization<num_groups = 2>(x, S, B) }"};
  rules.push_back({
      .name = "channel-norm-via-moments",
      .roots = "InstanceNormalization GroupNormalization",
      .identity = "(x - mean) / Sqrt(Mean((x - mean)^2) + epsilon) scale + B, over each channel or group",
      .fires = instances_and_groups,
      .build = channel_norm_via_moments,
  });
  rules.push_back({
      .name = "channel-norm-via-layer-norm",
      .roots = "InstanceNormalization GroupNormalization",
      .identity = "Each channel or group is one row of a LayerNormalization",
      .fires = instances_and_groups,
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Expr rows = grouped(n, accept(Types::floats, b.input(0)));
        require(rows.size(2) <= 1 << 16, "the rows are too long for a constant scale");
        require(rows.size(2) > 0, "the rows must not be empty");
        const Expr ones = uniform(b, rows.dtype(), rows.size(2), 1);
        return with_channel_affine(b.op("LayerNormalization", {rows, ones}, {{"epsilon", n.float_attr("epsilon")}}));
      },
  });
  rules.push_back({
      .name = "group-norm-via-instance-norm",
      .roots = "GroupNormalization",
      .identity = "Each group is one channel of an InstanceNormalization",
      .fires = {instances_and_groups[1]},
      .build = [](const Node& n, Builder& b) -> Outcome {
        return with_channel_affine(plain_instance_norm(grouped(n, b.input(0)), n.float_attr("epsilon")));
      },
  });
  const std::string_view lrn =
      "(float[N,6,2,3] x) => (y) { y = LRN<size = 3, alpha = 0.2, beta = 0.6, bias = 2.0>(x) }";
  rules.push_back({
      .name = "lrn-via-pool",
      .roots = "LRN",
      .identity = "LRN(x) = x (bias + alpha AveragePool(x^2 across channels))^-beta",
      .fires = {lrn},
      .build = lrn_via_pool,
  });
  rules.push_back({
      .name = "lrn-via-slices",
      .roots = "LRN",
      .identity = "LRN(x) = x (bias + alpha / size (the sum of x^2 shifted across channels))^-beta",
      .fires = {lrn},
      .build = lrn_via_slices,
  });
}

}  // namespace onnxfit::math
