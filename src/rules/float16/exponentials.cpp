// Some devices compute Exp with float32's exponent, and let that wrap around when the result underflows.
#include <limits>

#include "ops/ranges.hpp"
#include "rules/float16/repairs.hpp"
#include "rules/helpers.hpp"

namespace onnxfit::float16 {
namespace {

/// Its Exp is still a normal float32, and far below any float16.
constexpr double least_exponent = -87;
/// Qualcomm's LogSoftmax goes wrong only at three times that.
constexpr double least_log_probability = 3 * least_exponent;

Expr clipped(Expr x) { return clip(x, least_exponent, std::numeric_limits<double>::infinity()); }

Outcome with_clipped_exponent(const Node& root, Builder& b) {
  const Expr x = b.input(0);
  if (root.op == "Exp") {
    // Its square underflows to 0 in float32 too, as the original does.
    const Expr root_of_result = unary("Exp", clipped(x * 0.5));
    return root_of_result * root_of_result;
  }
  if (is_unary_elementwise(root)) return b.like(root, {clipped(x)});
  const Ints axes = is_reduction(root) ? Reduction(root, b).axes : Ints{axis_of(root, b)};
  // A finite shift keeps infinite rows from becoming NaN.
  const Expr peak = clip(reduce("ReduceMax", x, axes, true), -largest, largest);
  const Expr shifted = x - peak;
  const Expr rest = unary("Log", reduce("ReduceSum", unary("Exp", clipped(shifted)), axes, true));
  return is_reduction(root) ? reshape(rest + peak, b.output_shape()) : shifted - rest;
}

}  // namespace

const Rule& clipped_exponent_rule() {
  static const Rule rule{
      .name = "float16-exp", .roots = "Exp LogSoftmax Mish ReduceLogSumExp Softplus", .build = with_clipped_exponent};
  return rule;
}

bool may_underflow_exp(const Node& node, const Ranges& ranges) {
  if (!node.is_any(clipped_exponent_rule().roots) || !is_rounded_operand(node, 0)) return false;
  // The others subtract the largest element first.
  const auto exponent = [&](const Range& x) { return is_unary_elementwise(node) ? x.low : x.low - x.high; };
  const double least = node.op == "LogSoftmax" ? least_log_probability : least_exponent;
  const std::optional<Range> seen = measured(ranges, *node.input(0));
  return exponent(range_of(*node.input(0))) < least && (!seen || headroom * exponent(*seen) < least);
}

}  // namespace onnxfit::float16
