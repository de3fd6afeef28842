#include "rules/qonnx.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ops/opsets/import.hpp"
#include "ops/qonnx.hpp"
#include "ops/quantizer.hpp"
#include "rewrite/expressions.hpp"

namespace onnxfit {
namespace {

Expr rounded(const Node& node, Expr x, std::string_view usual_mode) {
  const Rounding mode =
      require(rounding_of(node, usual_mode),
              fmt::format("the rounding mode {} is unknown", in_quotes(node.string_attr("rounding_mode", ""))));
  if (mode == Rounding::half_even) return unary("Round", x);
  if (mode == Rounding::ceil) return unary("Ceil", x);
  if (mode == Rounding::floor) return unary("Floor", x);
  const Expr sign = unary("Sign", x);
  const Expr size = unary("Abs", x);
  if (mode == Rounding::up) return sign * unary("Ceil", size);
  if (mode == Rounding::down) return sign * unary("Floor", size);
  return sign * (mode == Rounding::half_up ? unary("Floor", size + 0.5) : unary("Ceil", size - 0.5));
}

Expr bipolar(Expr x) { return where(binary("GreaterOrEqual", x, 0.0), scalar_like(x, 1), scalar_like(x, -1)); }

Expr power_of_two(Expr exponent) { return binary("Pow", scalar_like(exponent, 2), exponent); }

Expr clamped(Expr x, Expr bits, bool is_signed, bool narrow) {
  if (bits.is_constant() && bits.tensor().size() == 1) {
    const Range codes = code_range(bits.scalar(), is_signed, narrow);
    return clip(x, codes.low, codes.high);
  }
  const Expr count = power_of_two(cast(bits, x.dtype()));
  const Expr low = is_signed ? static_cast<double>(narrow) - (count / 2.0) : scalar_like(x, 0);
  return binary("Min", binary("Max", x, low), is_signed ? (count / 2.0) - 1.0 : count - (1.0 + narrow));
}

Expr quant_codes(const Node& node, Expr scaled, Expr bits) {
  const bool is_signed = node.int_attr("signed", 1) != 0;
  const bool is_fixed = bits.is_constant() && bits.tensor().size() == 1;
  if (is_signed && is_fixed && bits.scalar() == 1) return bipolar(scaled);
  const Expr codes = rounded(node, clamped(scaled, bits, is_signed, node.int_attr("narrow", 1) != 0), "ROUND");
  return is_signed && !is_fixed ? where(binary("Less", bits, 2.0), bipolar(scaled), codes) : codes;
}

/// The power of two by which Trunc divides.
Expr trunc_divisor(const Exprs& inputs, DType type) {
  if (inputs.size() == 5) return power_of_two(cast(inputs[3], type) - cast(inputs[4], type));
  return power_of_two(unary("Round", unary("Log", cast(inputs[4], type) / cast(inputs[1], type)) / std::log(2.0)));
}

/// A binary search, which needs no tensor larger than `x`.
Expr count_by_search(Expr x, Expr thresholds, const Ints& channel_dims) {
  const int64_t channels = thresholds.size(0);
  const int64_t steps = thresholds.size(1);
  const auto width = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(steps + 1)));
  const std::vector<double> given = thresholds.doubles();
  // Nothing reaches NaN.
  std::vector<double> rows(channels * width, std::numeric_limits<double>::quiet_NaN());
  std::vector<double> starts;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const auto row = given.begin() + (channel * steps);
    const auto first = rows.begin() + (channel * width) + 1;
    std::sort(first, std::copy_if(row, row + steps, first, [](double value) { return !std::isnan(value); }));
    starts.push_back(static_cast<double>(channel * width));
  }
  Builder& b = x.builder();
  const Expr table = b.constant(x.dtype(), {channels * width}, rows);
  const Expr start = b.constant(DType::int32, channel_dims, starts);
  Expr position = start;
  for (int64_t stride = width / 2; stride > 0; stride /= 2) {
    const Expr next = position + static_cast<double>(stride);
    position = where(binary("GreaterOrEqual", x, b.op("Gather", {table, next})), next, position);
  }
  return cast(position - start, x.dtype());
}

Expr threshold_count(const Node& node, Expr x, Expr thresholds) {
  require(x.rank() > 0 && thresholds.rank() == 2, "the thresholds must have one row per channel");
  const int64_t axis = qonnx_channel_axis(node, x.rank());
  Ints dims(x.rank() - axis, 1);
  dims.front() = thresholds.size(0);
  if (thresholds.is_constant() && thresholds.size(1) > 16) return count_by_search(x, thresholds, dims);
  dims.push_back(thresholds.size(1));
  const Expr reached =
      binary("GreaterOrEqual", unsqueeze(x, {x.rank()}), reshape_to_dims(cast(thresholds, x.dtype()), dims));
  return reduce("ReduceSum", cast(reached, x.dtype()), {x.rank()}, false);
}

Expr image_to_columns(const Node& node, Expr x, const Shape& result) {
  const Window window = qonnx_window(node);
  const Ints& pads = window.pads;
  x = pad(x, {0, pads[0], pads[1], 0, 0, pads[2], pads[3], 0}, static_cast<double>(node.int_attr("pad_value", 0)));
  const Ints size = require(static_dims(std::span(result).subspan(1, 2)), "the image's size must be static");
  const int64_t width = x.size(2);
  const int64_t count = element_count(Ints{size[0], size[1], window.kernel[0], window.kernel[1]});
  require(count < (int64_t{1} << 27U), "the windows must hold fewer than 2^27 pixels in all");
  Ints pixels;
  for (int64_t position = 0; position < size[0] * size[1]; ++position) {
    const int64_t corner = (position / size[1] * window.strides[0] * width) + (position % size[1] * window.strides[1]);
    for (int64_t tap = 0; tap < window.kernel[0] * window.kernel[1]; ++tap) {
      pixels.push_back(corner + (tap / window.kernel[1] * window.dilations[0] * width) +
                       (tap % window.kernel[1] * window.dilations[1]));
    }
  }
  return reshape(gather(reshape(x, {x.dim(0), x.dim(1) * width, x.dim(3)}), 1, pixels), result);
}

Expr pool(const Node& node, Expr x, OpId op) {
  const Window window = qonnx_window(node);
  const int64_t axis = qonnx_channel_axis(node, 4);
  const Attributes attributes{{"kernel_shape", window.kernel},
                              {"strides", window.strides},
                              {"pads", window.pads},
                              {"ceil_mode", node.int_attr("ceil_mode", 0)}};
  return move_axis(unary(op, move_axis(x, axis, 1), attributes), 1, axis);
}

Expr truncated_average(const Node& node, Expr x) {
  const auto area = static_cast<double>(element_count(qonnx_window(node).kernel));
  return unary("Floor", unary("Round", pool(node, x, "AveragePool") * area) / std::exp2(qonnx_pool_shift(node)));
}

Outcome spell_out(const Node& node, Builder& b) {
  const Exprs inputs = b.inputs();
  const Expr x = cast(inputs[0], node.output()->dtype());
  if (is_qonnx_quantizer(node)) return qonnx_values(node, inputs, qonnx_codes(node, inputs, x));
  const std::string_view op = qonnx_op(node);
  if (op == "Im2Col") return image_to_columns(node, x, b.output_shape());
  if (op == "MaxPoolNHWC") return pool(node, x, "MaxPool");
  if (op == "QuantAvgPool2d") return truncated_average(node, x);
  return (matmul((x * 2.0) - 1.0, (inputs[1] * 2.0) - 1.0) + static_cast<double>(x.size(-1))) * 0.5;
}

Rule standard_form() {
  static const std::string roots = join(qonnx_op_names(), " ");
  return {.name = "qonnx-as-standard",
          .roots = OpSet::parse(roots),
          .accuracy = Accuracy::exact,
          .identity = "A QONNX operator is the arithmetic that defines it: Quant = (round(clip(x / s + z)) - z) * s",
          .fires = {R"(<opset_import: ["" : 21, "qonnx.custom_op.general" : 1]> (float[N,3] x) => (y)
                       <float s = {0.3}, float z = {1}, float bits = {4}>
                       { y = qonnx.custom_op.general.Quant<signed = 1, narrow = 0>(x, s, z, bits) })"},
          .declines = {R"(<opset_import: ["" : 21, "qonnx.custom_op.general" : 1]> (float[1,H,W,3] x) => (y)
                          { y = qonnx.custom_op.general.Im2Col<kernel_size = [2, 2], stride = [1, 1]>(x) })"},
          .build = spell_out};
}

}  // namespace

bool is_qonnx_quantizer(const Node& node) {
  const std::string_view op = qonnx_op(node);
  return op == "Quant" || op == "BipolarQuant" || op == "Trunc" || op == "MultiThreshold";
}

Expr qonnx_codes(const Node& node, const Exprs& inputs, Expr x) {
  const std::string_view op = qonnx_op(node);
  if (op == "BipolarQuant") return bipolar(x);
  if (op == "MultiThreshold") return threshold_count(node, x, inputs[1]);
  const Expr scaled = (x / cast(inputs[1], x.dtype())) + cast(inputs[2], x.dtype());
  if (op == "Quant") return quant_codes(node, scaled, inputs[3]);
  Expr shifted = unary("Round", scaled) / trunc_divisor(inputs, x.dtype());
  if (inputs.size() == 6) {
    shifted = clamped(shifted, inputs[5], node.int_attr("signed", 1) != 0, node.int_attr("narrow", 0) != 0);
  }
  return rounded(node, shifted, "FLOOR");
}

Expr qonnx_values(const Node& node, const Exprs& inputs, Expr codes) {
  const std::string_view op = qonnx_op(node);
  const DType type = codes.dtype();
  if (op == "MultiThreshold") return (codes * node.float_attr("out_scale", 1)) + node.float_attr("out_bias", 0);
  if (op == "BipolarQuant") return codes * cast(inputs[1], type);
  const Expr zero = cast(inputs[2], type);
  if (inputs.size() == 6) return (codes - (zero / trunc_divisor(inputs, type))) * cast(inputs[4], type);
  return (codes - zero) * cast(inputs[1], type);
}

void add_qonnx_rules(Rules& rules) { rules.push_back(standard_form()); }

CanonicalModel without_qonnx(CanonicalModel standard) {
  const Rule rule = standard_form();
  for (Node* node : standard.graph->all_nodes()) {
    if (node->is_erased() || qonnx_op(*node).empty()) continue;
    const Attempt result = attempt(rule, *node);
    if (!result.patch) fail("{} has no standard form: {}", node->label(), result.reason);
    commit(*result.patch, *node, rule.name);
  }
  std::erase_if(standard.opsets, [&](const Opset& opset) {
    const auto is_user = [&](const Node* node) { return node->op.domain() == opset.domain; };
    return !opset.domain.empty() && std::ranges::none_of(standard.graph->all_nodes(), is_user);
  });
  return standard;
}

}  // namespace onnxfit
