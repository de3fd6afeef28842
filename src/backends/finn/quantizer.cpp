#include "backends/finn/quantizer.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/finn/steps.hpp"
#include "backends/finn/view.hpp"
#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "ops/infer.hpp"
#include "ops/qonnx.hpp"
#include "rewrite/fold.hpp"
#include "rules/qonnx.hpp"
#include "runtime/isolated_session.hpp"

namespace onnxfit::finn {
namespace {

Rounding valid_rounding(const Node& node, std::string_view usual) {
  if (const std::optional<Rounding> rounding = rounding_of(node, usual)) return *rounding;
  fail("{} has the rounding mode {}; use ROUND, CEIL, FLOOR, UP, DOWN, HALF_UP or HALF_DOWN", node.label(),
       in_quotes(node.string_attr("rounding_mode", usual)));
}

double rounded(double x, Rounding rounding, bool as_float) {
  const auto sum = [as_float](double a, double b) { return as_float ? static_cast<float>(a + b) : a + b; };
  switch (rounding) {
    case Rounding::half_even:
      return std::nearbyint(x);
    case Rounding::ceil:
      return std::ceil(x);
    case Rounding::floor:
      return std::floor(x);
    case Rounding::up:
      return std::copysign(std::ceil(std::abs(x)), x);
    case Rounding::down:
      return std::trunc(x);
    case Rounding::half_up:
      return std::copysign(std::floor(sum(std::abs(x), 0.5)), x);
    case Rounding::half_down:
      return std::copysign(std::ceil(sum(std::abs(x), -0.5)), x);
  }
  return x;
}

double bit_width_at(const Node& node, size_t slot) {
  const Tensor* tensor = node.constant_input(slot);
  if (!tensor) {
    fail("{} has a dynamic bit width, {}; hardware needs a constant", node.label(), in_quotes(node.input(slot)->name));
  }
  const Numbers bits = tensor->doubles();
  if (bits.empty() || !all_equal_to(bits, bits[0]) || bits[0] < 1 || bits[0] > 64 || bits[0] != std::floor(bits[0])) {
    fail("{} has the bit width {}; it must be one whole number from 1 to 64", node.label(),
         bits.size() == 1 ? fmt::format("{}", bits[0]) : count_of(bits.size(), "value"));
  }
  return bits[0];
}

void check_numbers(const Node& node, const Numbers& numbers, std::string_view what) {
  if (numbers.empty()) fail("{} has an empty {}", node.label(), what);
  for (const double number : numbers) {
    if (!std::isfinite(number)) fail("{} has the {} {}; it must be finite", node.label(), what, number);
    if (number == 0 && what == "scale") fail("{} has a scale of zero, so all its values are lost", node.label());
  }
}

/// Checks the constant at `slot`, if that is one.
void check_operand(const Node& node, size_t slot, std::string_view what) {
  const Tensor* tensor = node.constant_input(slot);
  if (tensor && is_arithmetic(tensor->dtype())) check_numbers(node, tensor->doubles(), what);
}

std::optional<Parameters> parameters_at(const Node& node, const std::vector<size_t>& slots) {
  std::vector<Tensor> operands;
  for (const size_t slot : slots) check_operand(node, slot, slot == 2 ? "zero point" : "scale");
  for (const size_t slot : slots) {
    if (!node.constant_input(slot)) return std::nullopt;
    operands.push_back(*node.constant_input(slot));
  }
  return Parameters(operands);
}

/// Gives the quantizer one channel for each element of its scale and zero point.
std::optional<Quantizer> with_channels(Quantizer quantizer, const std::optional<Parameters>& parameters) {
  if (!parameters) return std::nullopt;
  quantizer.dims = parameters->dims;
  for (size_t i = 0; i < parameters->size(); ++i) {
    const double scale = parameters->values[0][i];
    const double zero = parameters->values.size() > 1 ? parameters->values[1][i] : 0;
    quantizer.channels.push_back({.scale = scale, .zero = zero, .out_scale = scale, .out_bias = -zero * scale});
  }
  return quantizer;
}

std::optional<Quantizer> read_quant(const Node& node) {
  const double bits = bit_width_at(node, 3);
  const bool is_signed = node.int_attr("signed", 1) != 0;
  Quantizer quantizer{Quantizer::Kind::quant, valid_rounding(node, "ROUND"),
                      code_range(bits, is_signed, node.int_attr("narrow", 1))};
  if (is_signed && bits == 1) quantizer = {.kind = Quantizer::Kind::sign, .levels = {0, 1}, .bipolar = true};
  return with_channels(quantizer, parameters_at(node, {1, 2}));
}

std::optional<Quantizer> read_bipolar(const Node& node) {
  auto quantizer =
      with_channels({.kind = Quantizer::Kind::sign, .levels = {0, 1}, .bipolar = true}, parameters_at(node, {1}));
  if (!quantizer) return std::nullopt;
  for (Quantizer::Channel& channel : quantizer->channels) channel.scale = 1;
  return quantizer;
}

std::optional<Quantizer> read_trunc(const Node& node) {
  const bool clamps = node.inputs().size() == 6;
  const double bits = bit_width_at(node, clamps ? 5 : 4);
  const double infinity = std::numeric_limits<double>::infinity();
  const Range levels =
      clamps ? code_range(bits, node.int_attr("signed", 1), node.int_attr("narrow", 0)) : Range{-infinity, infinity};
  const auto parameters = clamps ? parameters_at(node, {1, 2, 4}) : parameters_at(node, {1, 2});
  auto quantizer = with_channels({Quantizer::Kind::trunc, valid_rounding(node, "FLOOR"), levels}, parameters);
  const double shift = clamps ? 0 : bit_width_at(node, 3) - bits;
  for (size_t i = 0; quantizer && i < quantizer->channels.size(); ++i) {
    Quantizer::Channel& channel = quantizer->channels[i];
    channel.divisor = std::exp2(shift);
    if (!clamps) continue;
    channel.out_scale = parameters->values[2][i];
    if (channel.out_scale / channel.scale < 0) fail("{} has scales of opposite signs", node.label());
    channel.divisor = std::exp2(std::nearbyint(std::log2(channel.out_scale / channel.scale)));
    channel.out_bias = -channel.zero / channel.divisor * channel.out_scale;
  }
  return quantizer;
}

std::optional<Quantizer> read_thresholds(const Node& node, const Ints& input) {
  Quantizer::Channel channel{.out_scale = node.float_attr("out_scale", 1), .out_bias = node.float_attr("out_bias", 0)};
  check_numbers(node, {channel.out_scale}, "scale");
  check_numbers(node, {channel.out_bias}, "bias");
  const Tensor* table = node.constant_input(1);
  if (!table || input.empty()) return std::nullopt;
  const int64_t axis = qonnx_channel_axis(node, std::ssize(input));
  if (table->rank() != 2 || table->size() == 0 || (table->dims()[0] != 1 && table->dims()[0] != input[axis])) {
    fail("{} has thresholds of shape {}; it needs one row, or one for each of its {}", node.label(),
         list_text(table->dims()), count_of(input[axis], "channel"));
  }
  const int64_t steps = table->dims()[1];
  Quantizer quantizer{.kind = Quantizer::Kind::thresholds, .levels = {0, static_cast<double>(steps)}};
  quantizer.bipolar = steps == 1 && channel.out_scale == 2 && channel.out_bias == -1;
  if (quantizer.bipolar) channel = {};
  quantizer.dims = Ints(input.size() - axis, 1);
  quantizer.dims.front() = table->dims()[0];
  const Numbers all = table->doubles();
  if (std::ranges::any_of(all, [](double value) { return std::isnan(value); })) {
    fail("{} has a threshold that is not a number", node.label());
  }
  for (auto row = all.begin(); row != all.end(); row += steps) {
    channel.thresholds.assign(row, row + steps);
    if (!std::ranges::is_sorted(channel.thresholds)) {
      fail("{} has unsorted thresholds in row {}; they must ascend", node.label(), quantizer.channels.size());
    }
    quantizer.channels.push_back(channel);
  }
  return quantizer;
}

std::optional<Quantizer> read_linear(const Node& node) {
  check_operand(node, 1, "scale");
  const std::optional<Range> levels = code_range(node.output()->dtype());
  if (!levels) return std::nullopt;
  auto quantizer = with_channels({.kind = Quantizer::Kind::linear, .levels = *levels}, linear_parameters(node));
  if (!quantizer) return std::nullopt;
  for (Quantizer::Channel& channel : quantizer->channels) channel = {.scale = channel.scale, .zero = channel.zero};
  return quantizer;
}

/// Applies `map(index, x)` to a constant, where `index` counts through parameters of these sizes.
template <typename Map>
std::vector<Tensor> mapped(const Node& node, const Ints& parameter_dims, const Map& map) {
  const Ints dims = *node.output()->dims();
  Numbers values = node.constant_input(0)->doubles();
  const Ints indices = broadcast_indices(parameter_dims, dims);
  for (size_t i = 0; i < values.size(); ++i) values[i] = map(indices[i], values[i]);
  return {Tensor::from_doubles(node.output()->dtype(), dims, values)};
}

std::optional<std::vector<Tensor>> constant_result(const Node& node) {
  const std::optional<Quantizer> quantizer = read_quantizer(node);
  if (node.op == "DequantizeLinear") check_operand(node, 1, "scale");
  const Tensor* x = node.constant_input(0);
  if (x && quantizer && is_arithmetic(node.output()->dtype())) {
    return mapped(node, quantizer->dims, [&](int64_t index, double value) {
      if (std::isnan(value)) fail("{} has a weight that is not a number", node.label());
      const Quantizer::Channel& channel = quantizer->channels[index];
      const double level = quantizer->level(channel, value, {.as_float = true});
      return (channel.out_scale * (quantizer->bipolar ? (2 * level) - 1 : level)) + channel.out_bias;
    });
  }
  if (x && node.op == "DequantizeLinear" && code_range(x->dtype())) {
    if (const std::optional<Elementwise> map = elementwise_of(node)) {
      return mapped(node, map->dims, [&](int64_t index, double code) { return evaluate(map->steps[index], code); });
    }
  }
  return constant_outputs(node, evaluate_on_runtime);
}

}  // namespace

double Quantizer::level(const Channel& channel, double x, Arithmetic arithmetic) const {
  if (kind == Quantizer::Kind::thresholds) {
    const Numbers& row = channel.thresholds;
    return static_cast<double>(std::ranges::upper_bound(row, x + arithmetic.slack) - row.begin());
  }
  const double early_zero = kind == Quantizer::Kind::linear ? 0 : channel.zero;
  double q = (x / channel.scale) + early_zero;
  if (arithmetic.as_float) {
    q = static_cast<float>(static_cast<float>(x / channel.scale) + early_zero);
  } else if (const double tie = std::nearbyint(2 * q) / 2; std::abs((q - tie) * channel.scale) <= arithmetic.slack) {
    q = tie;
  }
  if (kind == Quantizer::Kind::sign) return q >= 0 ? 1 : 0;
  if (kind == Quantizer::Kind::linear) q = std::nearbyint(q) + channel.zero;
  if (kind == Quantizer::Kind::trunc) q = std::nearbyint(q) / channel.divisor;
  // Adding zero turns -0 into 0.
  return rounded(std::clamp(q, levels.low, levels.high), rounding, arithmetic.as_float) + 0.0;
}

bool is_quantizer(const Node& node) { return node.op == "QuantizeLinear" || is_qonnx_quantizer(node); }

bool is_rounding(const Node& node) { return node.is_any("Round Floor Ceil"); }

Quantizer rounding_quantizer(const Node& node) {
  return {.rounding = valid_rounding(node, node.op.name()), .levels = {-0x1p53, 0x1p53}, .channels = {{}}};
}

std::optional<Quantizer> read_quantizer(const Node& node) {
  if (!is_quantizer(node)) return std::nullopt;
  const std::optional<Ints> input = node.input(0)->dims();
  const std::optional<Ints> output = node.output()->dims();
  if (!input || !output) return std::nullopt;
  const std::string_view op = qonnx_op(node);
  std::optional<Quantizer> quantizer = op == "Quant"            ? read_quant(node)
                                       : op == "BipolarQuant"   ? read_bipolar(node)
                                       : op == "Trunc"          ? read_trunc(node)
                                       : op == "MultiThreshold" ? read_thresholds(node, *input)
                                                                : read_linear(node);
  if (!quantizer || element_count(*input) != element_count(*output)) return std::nullopt;
  if (broadcast_shapes(to_shape(*output), to_shape(quantizer->dims)) != to_shape(*output)) return std::nullopt;
  return quantizer;
}

void fold_parameters(Graph& graph) {
  for (Node* node : graph.nodes()) {
    checkpoint();
    infer(*node);
    if (const auto outputs = constant_result(*node)) replace_with_constants(*node, *outputs);
  }
  graph.erase_dead_nodes();
}

}  // namespace onnxfit::finn
