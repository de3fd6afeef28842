// Operators on quantized integers, as float operators between DequantizeLinear and QuantizeLinear.
#include "quant/parameters.hpp"
#include "rules/helpers.hpp"

namespace onnxfit::layers {
namespace {

/// A scale or a zero point, which must be one number or a vector.
Expr parameter(Expr x) {
  if (!x) return x;
  require(is_single(x) || x.rank() == 1, "scales and zero points must be scalars or vectors");
  return is_single(x) ? reshape(x, {}) : x;
}

Expr convert(OpId op, Expr x, Expr scale, Expr zero, int64_t axis) {
  scale = parameter(scale);
  zero = parameter(zero);
  if (scale.rank() == 0 && (!zero || zero.rank() == 0)) return x.builder().op(op, {x, scale, zero});
  const Shape shape{x.dim(axis)};
  return x.builder().op(op, {x, expand(scale, shape), zero ? expand(zero, shape) : zero},
                        {{"axis", normal_axis(axis, x.rank())}});
}

/// The operand in `slot`, which its scale and its zero point follow.
Expr dequantized(Builder& b, size_t slot, int64_t axis = 0) {
  return convert("DequantizeLinear", b.input(slot), cast(b.input(slot + 1), DType::float32), b.input(slot + 2), axis);
}

/// Quantizes with the scale in `slot` and the zero point after it. Without one the type is `otherwise`.
Expr quantized(Expr y, size_t slot, DType otherwise) {
  Builder& b = y.builder();
  require(is_single(b.input(slot)), "the result must have one scale");
  const Expr zero = b.input(slot + 1) ? b.input(slot + 1) : b.scalar(otherwise, 0);
  return convert("QuantizeLinear", y, cast(b.input(slot), DType::float32), zero, 0);
}

/// An int32 bias, whose scale is the product of those of the two operands.
Expr dequantized_bias(Builder& b, size_t slot) {
  if (!b.input(slot)) return {};
  return convert("DequantizeLinear", b.input(slot), parameter(b.input(1)) * parameter(b.input(4)), {}, -1);
}

Outcome qlinear_conv_as_conv(const Node& n, Builder& b) {
  const Expr y = b.op("Conv", {dequantized(b, 0, 1), dequantized(b, 3, 0), dequantized_bias(b, 8)}, n.attributes);
  return quantized(y, 6, DType::uint8);
}

Outcome qlinear_matmul_as_matmul(const Node& /*n*/, Builder& b) {
  const Expr left = dequantized(b, 0, -2);
  return quantized(matmul(left, dequantized(b, 3, -1)), 6, DType::uint8);
}

Outcome qgemm_as_gemm(const Node& n, Builder& b) {
  const int64_t trans_b = n.int_attr("transB", 0);
  const double alpha = n.float_attr("alpha", 1);
  const Expr y = b.op("Gemm", {dequantized(b, 0), dequantized(b, 3, trans_b != 0 ? 0 : 1), dequantized_bias(b, 6)},
                      {{"transA", n.int_attr("transA", 0)}, {"transB", trans_b}, {"alpha", alpha}, {"beta", alpha}});
  return b.input(7) ? quantized(y, 7, b.input(0).dtype()) : y;
}

/// ONNX Runtime's float pools refuse a tensor without channels.
bool has_channels(Expr x, int64_t axis) { return x.dim(axis).is_static() && x.size(axis) > 0; }

Outcome qlinear_as_float(const Node& n, Builder& b) {
  const OpId op = float_op_of(n.op);
  if (op == "Concat") {
    Exprs parts;
    for (size_t slot = 2; slot < n.inputs().size(); slot += 3) parts.push_back(dequantized(b, slot));
    return quantized(concat(parts, n.int_attr("axis")), 0, b.input(2).dtype());
  }
  if (op == "Where") {
    const Expr if_true = dequantized(b, 1);
    return quantized(where(b.input(0), if_true, dequantized(b, 4)), 7, b.input(1).dtype());
  }
  const DType type = b.input(0).dtype();
  Expr x = dequantized(b, 0);
  if (op == "Add" || op == "Mul") return quantized(binary(op, x, dequantized(b, 3)), 6, type);
  const bool channels_last = n.int_attr("channels_last", 0) != 0;
  if (op == "GlobalAveragePool" && !has_channels(x, channels_last ? -1 : 1)) {
    return quantized(reduce("ReduceMean", x, channels_last ? iota(1, x.rank() - 1) : iota(2, x.rank()), true), 3, type);
  }
  Attributes attributes = n.attributes;
  attributes.erase("channels_last");
  if (!channels_last) return quantized(unary(op, x, attributes), 3, type);
  return move_axis(quantized(unary(op, move_axis(x, -1, 1), attributes), 3, type), 1, -1);
}

Outcome qlinear_softmax_as_softmax(const Node& n, Builder& b) {
  const Expr x = dequantized(b, 0);
  const int64_t axis = normal_axis(n.int_attr("axis", -1), x.rank());
  require(n.int_attr("opset", 1) >= 13 || axis == x.rank() - 1, "it must normalize along one axis");
  return quantized(unary("Softmax", x, {{"axis", axis}}), 3, b.input(0).dtype());
}

Outcome contrib_quantize_as_standard(const Node& n, Builder& b) {
  return convert(OpId::intern(n.op.type()), b.input(0), b.input(1), b.input(2), n.int_attr("axis", 1));
}

Outcome conv_scale_per_channel(const Node& n, Builder& b) {
  require(!b.input(1).is_constant(), "its weights must be dequantized");
  const auto reals = [&](size_t slot) {
    const Expr operand = b.input(slot);
    if (!operand) return operand;
    return b.constant(operand.dtype(), operand.dims(),
                      require(parameter_values(n.input(slot)), "it must have one constant weight for each channel"));
  };
  return b.like(n, {b.input(0), reals(1), reals(2)});
}

}  // namespace

void add_quantized_rules(Rules& rules) {
  rules.push_back({
      .name = "qlinear-conv-as-conv",
      .roots = "QLinearConv",
      .identity = "QLinearConv is a Conv between DequantizeLinear and QuantizeLinear.",
      .fires = {R"((uint8[N,2,4,4] x, uint8[2,2,3,3] W) => (y)
                   <float xs = {0.5}, uint8 xz = {3}, float[2] ws = {0.25,0.125}, uint8[2] wz = {2,2}, float ys = {4},
                    uint8 yz = {100}, int32[2] c = {40,-90}> {
                   y = QLinearConv<pads=[1,0,1,1]>(x, xs, xz, W, ws, wz, ys, yz, c) })"},
      .build = qlinear_conv_as_conv,
  });
  rules.push_back({
      .name = "qlinear-matmul-as-matmul",
      .roots = "QLinearMatMul",
      .identity = "QLinearMatMul is a MatMul between DequantizeLinear and QuantizeLinear.",
      .fires = {R"((uint8[N,3,4] x, uint8[4,2] W) => (y) <float xs = {0.5}, uint8 xz = {3}, float[2] ws = {0.25,0.125},
                    uint8[2] wz = {2,1}, float ys = {2}, uint8 yz = {100}> {
                   y = QLinearMatMul(x, xs, xz, W, ws, wz, ys, yz) })"},
      .declines = {"(uint8[2,2] x, float[2,1] s, uint8[2,1] z) => (y) { y = QLinearMatMul(x, s, z, x, s, z, s, z) }"},
      .build = qlinear_matmul_as_matmul,
  });
  rules.push_back({
      .name = "qgemm-as-gemm",
      .roots = "com.microsoft:QGemm",
      .identity = "QGemm is a Gemm between DequantizeLinear and QuantizeLinear.",
      .fires = {R"((uint8[N,4] x, uint8[2,4] W) => (y)
                   <float xs = {0.5}, uint8 xz = {3}, float[2] ws = {0.25,0.125}, uint8[2] wz = {2,1}, int32[2] c = {9,-7}> {
                   y = com.microsoft.QGemm<transB=1, alpha=0.5>(x, xs, xz, W, ws, wz, c) })"},
      .build = qgemm_as_gemm,
  });
  rules.push_back({
      .name = "qlinear-as-float",
      .roots = "com.microsoft:QLinearAdd com.microsoft:QLinearMul com.microsoft:QLinearSigmoid "
               "com.microsoft:QLinearLeakyRelu com.microsoft:QLinearConcat com.microsoft:QLinearAveragePool "
               "com.microsoft:QLinearGlobalAveragePool com.microsoft:QLinearWhere",
      .identity = "A QLinear operator is its float namesake between DequantizeLinear and QuantizeLinear.",
      .fires = {R"((uint8[N,4] x, uint8[4] w) => (y)
                   <float s = {0.5}, uint8 z = {3}, float t = {0.25}> { y = com.microsoft.QLinearAdd(x, s, z, w, t, z, t, z) })",
                R"((uint8[N,3,3,2] x) => (y) <float s = {0.5}, uint8 z = {3}> {
                   y = com.microsoft.QLinearGlobalAveragePool<channels_last=1>(x, s, z, s, z) })",
                R"((bool[2,4] c, uint8[2,4] x, uint8[2,4] w) => (y) <float s = {0.5}, uint8 z = {3}, float t = {0.25}> {
                   y = com.microsoft.QLinearWhere(c, x, s, z, w, t, z, t, z) })",
                R"((uint8[2,4] x, uint8[2,1] w) => (y)
                   <float s = {0.5}, uint8 z = {3}, float t = {0.25}> {
                   y = com.microsoft.QLinearConcat<axis=1>(t, z, x, s, z, w, t, z) })"},
      .build = qlinear_as_float,
  });
  rules.push_back({
      .name = "qlinear-softmax-as-softmax",
      .roots = "com.microsoft:QLinearSoftmax",
      .identity = "QLinearSoftmax is a Softmax between DequantizeLinear and QuantizeLinear.",
      .fires = {R"((uint8[N,4] x) => (y) <float s = {0.5}, uint8 z = {3}, float t = {0.00390625}, uint8 o = {0}> {
                   y = com.microsoft.QLinearSoftmax<axis=1, opset=13>(x, s, z, t, o) })"},
      .build = qlinear_softmax_as_softmax,
  });
  rules.push_back({
      .name = "conv-scale-per-channel",
      .roots = "Conv",
      .accuracy = Accuracy::exact,
      .identity = "Filters of one weight are dequantized, and in a QDQ group each then gets a scale of its own.",
      .fires =
          {R"((float[N,2,3,4] x, float[2] B) => (y) <uint8[2,1,1,1] w = {9,200}, float s = {0.25}, uint8 z = {100}> {
                   v = DequantizeLinear(w, s, z)  y = Conv<group=2>(x, v, B) })"},
      .declines = {"(float[1,2,3,4] x, float[2,1,1,1] W) => (y) { y = Conv<group=2>(x, W) }"},
      .build = conv_scale_per_channel,
  });
  rules.push_back({
      .name = "contrib-quantize-as-standard",
      .roots = "com.microsoft:QuantizeLinear com.microsoft:DequantizeLinear",
      .accuracy = Accuracy::exact,
      .identity = "ONNX Runtime's QuantizeLinear and DequantizeLinear are the standard ones.",
      .fires = {R"((float[N,2] x) => (y)
                   <float[2] s = {0.5,0.01}, uint16[2] z = {3,900}> { y = com.microsoft.QuantizeLinear<axis=1>(x, s, z) })"},
      .build = contrib_quantize_as_standard,
  });
}

}  // namespace onnxfit::layers
