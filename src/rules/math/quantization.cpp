// Quantization as arithmetic, for targets without integer types.
#include "rewrite/fold.hpp"
#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

/// Clipping comes before rounding, so that the rounded values have known bounds.
Expr quantized(Expr steps, Expr zero_point, DType type) {
  const double low = lowest_value(type);
  const double high = highest_value(type);
  if (const std::optional<double> zero = zero_point ? scalar_of(zero_point) : 0.0) {
    return cast(unary("Round", clip(steps, low - *zero, high - *zero)) + *zero, type);
  }
  return cast(clip(unary("Round", steps) + zero_point, low, high), type);
}

Outcome quantize_via_arithmetic(const Node& root, Builder& b) {
  const DType type = root.output()->dtype();
  require(is_integer(type), "it must give integers of 8 or 16 bits");
  require(root.int_attr("precision", 0) <= static_cast<int64_t>(DType::float32), "it must divide in float32");
  const Expr steps =
      cast(accept(Types::narrow_floats, b.input(0)), DType::float32) / broadcast_parameter(root, b.input(1));
  return quantized(steps, b.input(2) ? broadcast_parameter(root, b.input(2)) : Expr(), type);
}

Outcome dequantize_via_arithmetic(const Node& root, Builder& b) {
  accept(Types::integers, b.input(0));
  accept(Types::narrow_floats, b.input(1));
  return dequantize_by_arithmetic(root, b);
}

Outcome dynamic_quantize_via_range(const Node& /*root*/, Builder& b) {
  const Expr x = b.input(0);
  const Ints axes = iota(0, x.rank());
  const Expr least = at_most(reduce("ReduceMin", x, axes, false), 0);
  const Expr scale = one_if_zero((at_least(reduce("ReduceMax", x, axes, false), 0) - least) / 255);
  const Expr zero_point = quantized(-least / scale, Expr(), DType::uint8);
  return Exprs{b.op("QuantizeLinear", {x, scale, zero_point}), scale, zero_point};
}

}  // namespace

void add_quantization_rules(Rules& rules) {
  rules.push_back({
      .name = "quantize-via-arithmetic",
      .roots = "QuantizeLinear",
      .accuracy = Accuracy::exact,
      .identity = "QuantizeLinear(x) = Cast(Clip(Round(x / scale) + zero point))",
      .fires =
          {"(float[N,8] x) => (y) <float s = {0.02}, uint8 z = {101}> { y = QuantizeLinear(x, s, z) }",
           "(float[N,2,4] x) => (y) <float[2] s = {0.01, 0.5}, int8[2] z = {-3, 9}> { y = QuantizeLinear(x, s, z) }",
           "(float[1,5] x) => (y) <float[1,2] s = {0.01, 0.5}> { y = QuantizeLinear<block_size = 3>(x, s) }"},
      .build = quantize_via_arithmetic,
  });
  rules.push_back({
      .name = "dequantize-via-arithmetic",
      .roots = "DequantizeLinear",
      .accuracy = Accuracy::exact,
      .identity = "DequantizeLinear(x) = (Cast(x) - zero point) scale",
      .fires = {"(uint8[N,8] nx) => (y) <float s = {0.02}, uint8 z = {101}> { y = DequantizeLinear(nx, s, z) }",
                "(int8[2,N] nx) => (y) <float[2] s = {0.01, 0.5}> { y = DequantizeLinear<axis = 0>(nx, s) }"},
      .build = dequantize_via_arithmetic,
  });
  rules.push_back({
      .name = "dynamic-quantize-via-range",
      .roots = "DynamicQuantizeLinear",
      .identity = "DynamicQuantizeLinear is QuantizeLinear for the range [Min(x, 0), Max(x, 0)]",
      .fires = {"(float[N,8] x) => (y, s, z) { y, s, z = DynamicQuantizeLinear(x) }"},
      .build = dynamic_quantize_via_range,
  });
}

}  // namespace onnxfit::math
