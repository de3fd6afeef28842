#include <algorithm>
#include <limits>
#include <utility>

#include "backends/finn/layers.hpp"
#include "backends/finn/thresholds.hpp"
#include "ops/qonnx.hpp"
#include "ops/traits.hpp"
#include "quant/input_datatype.hpp"

namespace onnxfit::finn {
namespace {

/// Wider quantizers are cheaper to compute than to look up.
constexpr double most_host_levels = 255;
constexpr int longest_walk = 32;

/// A shape for the tensor's elements, and the axis of it that will be the stream's channels.
struct Layout {
  Ints dims;
  int64_t axis = 0;
};

/// Follows a tensor to the first operator that says which axis holds its channels.
Layout wanted_layout(const Value& start, bool may_reshape) {
  Ints dims = *start.dims();
  if (dims.empty()) dims = {1};
  Ints axes = iota(0, std::ssize(dims));
  const Value* value = &start;
  for (int walked = 0; walked < longest_walk && !value->uses().empty() && !value->dims()->empty(); ++walked) {
    const Node& node = *value->uses().front().node;
    const std::string_view op = qonnx_op(node);
    if (node.is_any("MatMul Gemm") || op == "XnorPopcountMatMul") return {dims, axes.back()};
    if (!op.empty() && (!is_quantizer(node) || op == "MultiThreshold")) {
      return {dims, axes[qonnx_channel_axis(node, std::ssize(axes))]};
    }
    if (node.is_return() || !node.output() || !node.output()->dims()) break;
    const Ints next = *node.output()->dims();
    if (node.op == "Transpose") {
      const Ints before = std::exchange(axes, {});
      for (const Ints order = *permutation_of(node); const int64_t axis : order) axes.push_back(before[axis]);
    } else if (is_view(node) && may_reshape && !next.empty() && std::ranges::is_sorted(axes)) {
      dims = next;
      axes = iota(0, std::ssize(dims));
    } else if (is_heavy(node) || next != *value->dims()) {
      break;
    }
    value = node.output();
  }
  return {dims, axes[std::min<size_t>(1, axes.size() - 1)]};
}

/// Walks back over reshapes and rising steps, which thresholds on their input can stand in for.
const Value* absorb_preprocessing(const Value* value, View view, std::vector<Steps>& steps, Origin& origin) {
  for (int walked = 0; walked < longest_walk && value->producer(); ++walked) {
    const Node& node = *value->producer();
    const std::optional<Elementwise> map = elementwise_of(node);
    const Value* before = node.input(map ? map->slot : 0);
    // These give the same bits when they are computed here.
    const bool is_exact = map && node.is_any("Add Sub Mul Div Relu Clip");
    if ((!is_exact && !is_view(node)) || before->dtype() != DType::float32 || !before->dims()) break;
    if (map) {
      view.dims = *value->dims();
      const auto which = per_channel(view, std::ssize(steps), map->dims, run_indices(map->steps));
      if (!which || std::ranges::any_of(map->steps, [](const Steps& chain) { return direction(chain) < 0; })) break;
      for (size_t channel = 0; channel < steps.size(); ++channel) {
        const Steps& earlier = map->steps[static_cast<size_t>((*which)[channel])];
        steps[channel].insert(steps[channel].begin(), earlier.begin(), earlier.end());
      }
    }
    origin.merge(node.origin);
    value = before;
  }
  return value;
}

Stream* as_thresholds(Circuit& circuit, const Node& node, const Quantizer& quantizer, const Numbers& which,
                      const View& view, const Ints& dims) {
  std::vector<Steps> steps(which.size());
  const Value* source = absorb_preprocessing(node.input(0), view, steps, circuit.origin);
  const double largest = std::numeric_limits<float>::max();
  const Staircase staircase = staircase_of(quantizer, which, steps, {which.size(), {-largest, largest}}, true);
  Floats thresholds;
  for (const Numbers& row : staircase.boundaries) {
    for (const double boundary : row) thresholds.push_back(std::clamp(boundary, -largest, largest) + 0.0);
  }
  for (float& threshold : thresholds) threshold += 0.0F;
  Stream* floats = circuit.input(*source, dims, view.stride, std::nullopt);
  return circuit.threshold(floats, std::move(thresholds), staircase.levels, quantizer.bipolar);
}

/// Leaves the quantizer as it is, and undoes its scale.
Stream* as_arithmetic(Circuit& circuit, const Node& node, const Quantizer& quantizer, const Numbers& which,
                      const View& view, const Ints& dims) {
  Numbers offsets;
  Numbers factors;
  for (const double index : which) {
    offsets.push_back(-quantizer.channels[static_cast<size_t>(index)].out_bias);
    factors.push_back(1 / quantizer.channels[static_cast<size_t>(index)].out_scale);
  }
  Stream* stream = circuit.input(*node.output(), dims, view.stride, std::nullopt);
  stream = circuit.on_host(Stream::Kind::offset, {stream}, offsets);
  stream = circuit.on_host(Stream::Kind::multiply, {stream}, factors);
  stream = circuit.on_host(Stream::Kind::round, {stream});
  stream->ranges.assign(which.size(), quantizer.bipolar ? Range{-1, 1} : quantizer.levels);
  return stream;
}

}  // namespace

std::optional<Signal> enter_quantized(Circuit& circuit, const Node& node, const Quantizer& quantizer) {
  // Beyond this, float32 cannot give the codes back.
  if (magnitude(quantizer.levels) > 0x1p21) return std::nullopt;
  const Numbers indices = run_indices(quantizer.channels);
  const Layout layout = wanted_layout(*node.output(), all_equal_to(indices, 0));
  const Ints dims = stream_dims(layout.dims, layout.axis);
  const View view{*node.output()->dims(), view_along(layout.dims, layout.axis).stride};
  const std::optional<Numbers> which = per_channel(view, dims.back(), quantizer.dims, indices);
  if (!which) return std::nullopt;
  const bool rises = std::ranges::all_of(quantizer.channels, [](const auto& channel) { return channel.scale > 0; });
  const bool is_narrow =
      width_of(quantizer.levels) <= most_host_levels || quantizer.kind == Quantizer::Kind::thresholds;
  const auto make = rises && is_narrow && node.input(0)->dtype() == DType::float32 ? as_thresholds : as_arithmetic;
  return dequantized(make(circuit, node, quantizer, *which, view, dims), view, quantizer, *which);
}

std::optional<Signal> enter_integers(Circuit& circuit, const Value& input) {
  const std::optional<InputDatatype> type = input_datatype(input);
  const std::optional<Range> range = type                             ? Range{type->range.low, type->range.high}
                                     : bit_width(input.dtype()) <= 16 ? code_range(input.dtype())
                                                                      : std::nullopt;
  if (!range) return std::nullopt;
  const Layout layout = wanted_layout(input, true);
  const View view{*input.dims(), view_along(layout.dims, layout.axis).stride};
  Stream* stream = circuit.input(input, stream_dims(layout.dims, layout.axis), view.stride, range);
  stream->bipolar = type && type->is_bipolar();
  return signal_of(stream, view);
}

}  // namespace onnxfit::finn
