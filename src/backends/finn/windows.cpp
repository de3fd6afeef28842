// Convolutions, pools and the other operators that work on rows and columns.
#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <utility>

#include "backends/finn/circuit.hpp"
#include "backends/finn/layers.hpp"
#include "backends/finn/signal.hpp"
#include "base/text.hpp"
#include "ops/qonnx.hpp"

namespace onnxfit::finn {
namespace {

/// Beyond this many weights, a sum over a window is a pool and not a matrix of ones.
constexpr int64_t largest_pool_matrix = int64_t{1} << 21U;

/// A signal as an image, and an operator's window on the two axes of its stream.
struct Sliding {
  Signal x;
  Window window;
  /// The channels are the tensor's last axis, and not its second.
  bool channels_last = false;

  [[nodiscard]] int64_t size(size_t axis) const { return x.stream_dims()[axis + 1]; }
  /// Gives a result the layout of the operator's input.
  [[nodiscard]] Signal laid_out(Signal y) const {
    y.view = {{}, channels_last ? 1 : y.stream_dims()[1] * y.stream_dims()[2]};
    return y;
  }
};

Ints spatial_dims(const Ints& dims, bool channels_last) {
  if (dims.size() != 3 && dims.size() != 4) throw Refusal{"images must have one or two spatial axes", "", true};
  Ints sizes(dims.begin() + (channels_last ? 1 : 2), dims.end() - (channels_last ? 1 : 0));
  if (sizes.size() == 1) sizes.insert(sizes.begin(), 1);
  return sizes;
}

Sliding slide_over(Circuit& circuit, Signal x, Window window, bool channels_last) {
  const Ints sizes = spatial_dims(x.view.dims, channels_last);
  if (window.rank() == 1) {
    window = {{1, window.kernel[0]},
              {1, window.strides[0]},
              {1, window.dilations[0]},
              {0, window.pads[0], 0, window.pads[1]}};
  }
  const int64_t axis = channels_last ? std::ssize(x.view.dims) - 1 : 1;
  const Node* mover = x.view.moved_by;
  Sliding sliding{along(circuit, std::move(x), axis), window, channels_last};
  if (sizes == Ints{sliding.size(0), sliding.size(1)}) return sliding;
  // A row and a column have the same order of pixels.
  if (sizes != Ints{sliding.size(1), sliding.size(0)} || std::ranges::min(sizes) != 1) {
    throw Refusal{"a stream must keep its height and width", "it was reshaped to " + list_text(sizes), true, mover};
  }
  for (Ints* pair : {&sliding.window.kernel, &sliding.window.strides, &sliding.window.dilations}) {
    std::ranges::reverse(*pair);
  }
  sliding.window.pads = {window.pads[1], window.pads[0], window.pads[3], window.pads[2]};
  return sliding;
}

/// Im2Col cannot pad an axis of one pixel. A window that meets that pixel once shrinks to that tap.
/// Returns the tap of the old window for each of the new.
Ints crop_to_image(Sliding& sliding) {
  Window& window = sliding.window;
  const int64_t columns = window.kernel[1];
  Ints first(2, 0);
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t room = 1 + window.pads[axis] + window.pads[axis + 2] - window.extent(axis);
    const bool meets_it = window.pads[axis] >= 0 && window.pads[axis] % window.dilations[axis] == 0 &&
                          window.pads[axis] < window.extent(axis);
    if (sliding.size(axis) != 1 || room >= window.strides[axis] || !meets_it) continue;
    first[axis] = window.pads[axis] / window.dilations[axis];
    window.kernel[axis] = window.strides[axis] = window.dilations[axis] = 1;
    window.pads[axis] = window.pads[axis + 2] = 0;
  }
  Ints taps = iota(0, element_count(window.kernel));
  for (int64_t& tap : taps)
    tap = ((first[0] + (tap / window.kernel[1])) * columns) + first[1] + (tap % window.kernel[1]);
  return taps;
}

Window known_window(const Node& node) {
  const std::optional<Window> window = window_of(node);
  if (!window) throw Refusal{"the window must be static", "", true};
  return *window;
}

/// A pool's window, with the overhang of `ceil_mode` spelt out as padding.
Sliding pool_window(Circuit& circuit, const Node& node, Signal x) {
  const Ints dims = x.view.dims;
  const auto rank = std::ssize(dims);
  if (node.op.name().starts_with("Global") || node.op.name().starts_with("Reduce")) {
    const Ints axes = node.op.name().starts_with("Global") ? iota(2, rank) : reduced_axes(node).value_or(Ints{});
    const bool channels_last = axes == iota(1, rank - 1);
    if (!channels_last && axes != iota(2, rank)) throw Refusal{"only all spatial axes may be reduced", "", true};
    const Window whole{spatial_dims(dims, channels_last), {1, 1}, {1, 1}, {0, 0, 0, 0}};
    return slide_over(circuit, std::move(x), whole, channels_last);
  }
  const bool is_standard = qonnx_op(node).empty();
  const bool channels_last = !is_standard && qonnx_channel_axis(node, rank) != 1;
  Window window = is_standard ? known_window(node) : qonnx_window(node);
  const Ints result = *node.output()->dims();
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const size_t slot = axis + (channels_last ? 1 : 2);
    const int64_t reach = ((result[slot] - 1) * window.strides[axis]) + window.extent(axis);
    int64_t& end = window.pads[axis + window.rank()];
    end = std::max(end, reach - window.pads[axis] - dims[slot]);
  }
  return slide_over(circuit, std::move(x), window, channels_last);
}

/// Makes the integers rise with the signal, and keeps them above the zeros of the padding.
void prepare_for_maximum(Circuit& circuit, Signal& x, bool padded) {
  Lane& lane = x.lanes.front();
  Numbers signs;
  for (int64_t channel = 0; channel < x.channels(); ++channel) {
    signs.push_back(lane.scales[channel] * direction(x.steps[channel]) < 0 ? -1 : 1);
    lane.scales[channel] *= signs.back();
  }
  lane.stream = circuit.multiply(lane.stream, signs);
  const double lift = padded ? std::max(0.0, -hull(lane.stream->ranges).low) : 0;
  lane.stream = circuit.offset(lane.stream, Numbers(x.channels(), lift));
  for (int64_t channel = 0; channel < x.channels(); ++channel) x.biases[channel] -= lift * lane.scales[channel];
}

/// FINN's pools pad both ends alike and skip no pixel, so windows of one pixel do the rest.
Stream* pooled(Circuit& circuit, Stream::Kind kind, Stream* stream, Window window) {
  const Ints no_pads{0, 0, 0, 0};
  if (window.pads[0] != window.pads[2] || window.pads[1] != window.pads[3]) {
    stream = circuit.window(stream, pixel_window({1, 1}, std::exchange(window.pads, no_pads)));
  }
  const bool skips = window.strides[0] > window.kernel[0] || window.strides[1] > window.kernel[1];
  const Ints strides = skips ? std::exchange(window.strides, {1, 1}) : Ints{1, 1};
  return circuit.window(circuit.pool(kind, stream, window), pixel_window(strides, no_pads));
}

bool suits_a_pool(const Sliding& sliding) {
  const Window& window = sliding.window;
  const auto area = static_cast<double>(element_count(window.kernel));
  // QuantAvgPool2d is defined as a float32 average times the area.
  const auto stays_exact = [&](const Lane& lane) { return magnitude(hull(lane.stream->ranges)) * area < 0x1p21; };
  return window.kernel[0] == window.kernel[1] && window.strides[0] == window.strides[1] && !is_padded(window) &&
         window.dilations == Ints{1, 1} && std::ranges::all_of(sliding.x.lanes, stays_exact);
}

Signal window_sums(Circuit& circuit, const Sliding& sliding) {
  Signal x = sliding.x;
  const int64_t channels = x.channels();
  const int64_t area = element_count(sliding.window.kernel);
  if (area * channels * channels > largest_pool_matrix && suits_a_pool(sliding)) {
    for (Lane& lane : x.lanes) lane.stream = pooled(circuit, Stream::Kind::sum_pool, lane.stream, sliding.window);
    for (double& bias : x.biases) bias *= static_cast<double>(area);
    return x;
  }
  Weights ones{area * channels, zero_matrix(area * channels, channels), Numbers(channels, 1)};
  for (int64_t row = 0; row < ones.rows; ++row) ones.codes[(row % channels * ones.rows) + row] = 1;
  return apply_weights(circuit, unfold(circuit, std::move(x), sliding.window), ones, iota(0, ones.rows));
}

Signal unfold_with_padding(Circuit& circuit, const Sliding& sliding, double value) {
  if (!std::isfinite(value)) throw Refusal{"padding must be finite", "", true};
  if (value == 0) return unfold(circuit, sliding.x, sliding.window);
  const Signal shifted = with_steps(sliding.x, {{Step::Kind::add, -value}});
  return with_steps(unfold(circuit, shifted, sliding.window), {{Step::Kind::add, value}});
}

/// For operators that do not say where the channels are.
bool has_channels_last(const Signal& x) {
  const auto rank = std::ssize(x.view.dims);
  return rank > 2 && !is_along(x.view, x.channels(), 1) && is_along(x.view, x.channels(), rank - 1);
}

/// A convolution with these filters, which lie as Conv has them. The node gives their name, and the bias.
Signal apply_filters(Circuit& circuit, const Node& node, Sliding sliding, const Numbers& filters) {
  const int64_t area = element_count(sliding.window.kernel);
  const Ints taps = crop_to_image(sliding);
  const int64_t channels = sliding.x.channels();
  const int64_t outputs = (*node.output()->dims())[1];
  const int64_t group_inputs = std::ssize(filters) / outputs / area;
  const int64_t group_outputs = outputs / (channels / group_inputs);

  const Weights compact = integer_weights(filters, group_inputs * area, node.input(1)->name);
  const int64_t rows = std::ssize(taps) * channels;
  Weights weights{rows, zero_matrix(rows, outputs), compact.units};
  for (int64_t filter = 0; filter < outputs * group_inputs; ++filter) {
    const int64_t output = filter / group_inputs;
    const int64_t channel = (output / group_outputs * group_inputs) + (filter % group_inputs);
    for (size_t tap = 0; tap < taps.size(); ++tap) {
      weights.codes[(output * rows) + (tap * channels) + channel] = compact.codes[(filter * area) + taps[tap]];
    }
  }
  Signal y = apply_weights(circuit, unfold(circuit, sliding.x, sliding.window), weights, iota(0, rows));
  y.view = view_along(*node.output()->dims(), 1);
  Ints bias_dims(y.view.dims.size() - 1, 1);
  bias_dims.front() = outputs;
  return add_constant(circuit, std::move(y), node.input(2) ? &constant_operand(node, 2) : nullptr, bias_dims, 1);
}

/// The filters of a ConvTranspose as those of a Conv: by output channel, and back to front.
Numbers flipped_filters(const Tensor& filters, int64_t groups) {
  const Numbers values = filters.doubles();
  const int64_t inputs = filters.dims()[0] / groups;
  const int64_t outputs = filters.dims()[1];
  const int64_t area = element_count(std::span(filters.dims()).subspan(2));
  Numbers flipped;
  for (int64_t output = 0; output < groups * outputs; ++output) {
    for (int64_t input = output / outputs * inputs; input < ((output / outputs) + 1) * inputs; ++input) {
      const auto first = values.begin() + (((input * outputs) + (output % outputs)) * area);
      flipped.insert(flipped.end(), std::reverse_iterator(first + area), std::reverse_iterator(first));
    }
  }
  return flipped;
}

}  // namespace

Signal convolve(Circuit& circuit, const Node& node, Signal x) {
  const Numbers filters = constant_operand(node, 1).doubles();
  const Sliding sliding = slide_over(circuit, settle(circuit, std::move(x)), known_window(node), false);
  return apply_filters(circuit, node, sliding, filters);
}

Signal convolve_transposed(Circuit& circuit, const Node& node, Signal x) {
  const Numbers filters = flipped_filters(constant_operand(node, 1), node.int_attr("group"));
  Window window = known_window(node);
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    for (const size_t side : {axis, axis + window.rank()})
      window.pads[side] = window.extent(axis) - 1 - window.pads[side];
    window.pads[axis + window.rank()] += window.output_padding[axis];
  }
  // It is a convolution with a stride of 1, over the pixels moved its own strides apart.
  Sliding sliding = slide_over(circuit, settle(circuit, std::move(x)), window, false);
  sliding.x = insert_zeros(circuit, std::move(sliding.x), std::exchange(sliding.window.strides, {1, 1}));
  return apply_filters(circuit, node, std::move(sliding), filters);
}

Signal image_to_columns(Circuit& circuit, const Node& node, Signal x) {
  const Sliding sliding = slide_over(circuit, std::move(x), qonnx_window(node), true);
  return unfold_with_padding(circuit, sliding, static_cast<double>(node.int_attr("pad_value", 0)));
}

bool is_max_pool(const Node& node) {
  return node.is_any("MaxPool GlobalMaxPool ReduceMax") || qonnx_op(node) == "MaxPoolNHWC";
}

Signal max_pool(Circuit& circuit, const Node& node, Signal x) {
  Sliding sliding = pool_window(circuit, node, merge_lanes(circuit, std::move(x)));
  crop_to_image(sliding);
  if (sliding.window.dilations != Ints{1, 1}) throw Refusal{"a max pool must not be dilated", "", true};
  Signal y = sliding.x;
  if (!y.is_monotone())
    throw Refusal{"an activation that falls and rises must be quantized first", missing_quantizer(y), true};
  if (y.lanes.size() > 1) throw Refusal{"a sum of unrelated scales must be quantized first", missing_quantizer(y)};
  prepare_for_maximum(circuit, y, is_padded(sliding.window));
  Stream*& stream = y.lanes.front().stream;
  stream = pooled(circuit, Stream::Kind::max_pool, stream, sliding.window);
  return sliding.laid_out(std::move(y));
}

bool is_sum_pool(const Node& node) {
  return node.is_any("AveragePool GlobalAveragePool ReduceMean ReduceSum") && is_float(node.output()->dtype());
}

Signal sum_pool(Circuit& circuit, const Node& node, Signal x) {
  Sliding sliding = pool_window(circuit, node, settle(circuit, std::move(x)));
  const auto area = static_cast<double>(element_count(sliding.window.kernel));
  if (node.op == "AveragePool" && is_padded(sliding.window)) {
    const auto total = [](const Ints& pads) { return std::accumulate(pads.begin(), pads.end(), int64_t{0}); };
    if (node.int_attr("count_include_pad") == 0 || total(known_window(node).pads) != total(sliding.window.pads)) {
      throw Refusal{"an average must have the same divisor everywhere", "set count_include_pad, and clear ceil_mode",
                    true};
    }
  }
  crop_to_image(sliding);
  Signal y = window_sums(circuit, sliding);
  if (is_sum_pool(node) && node.op != "ReduceSum") y = with_steps(std::move(y), {{Step::Kind::divide, area}});
  return sliding.laid_out(std::move(y));
}

Signal pad_signal(Circuit& circuit, const Node& node, Signal x) {
  const std::optional<Ints> amounts = pad_amounts(node);
  const size_t rank = x.view.dims.size();
  if (!amounts || node.string_attr("mode") != "constant" || rank < 3 || amounts->front() != 0 ||
      (*amounts)[rank] != 0) {
    throw Refusal{"padding must add a constant to rows, columns or channels", "", true};
  }
  const double value = node.input(2) ? constant_operand(node, 2).doubles().at(0) : 0;
  const bool channels_last = has_channels_last(x);
  const size_t channel_axis = channels_last ? rank - 1 : 1;
  Window window{Ints(rank - 2, 1), Ints(rank - 2, 1), Ints(rank - 2, 1)};
  for (size_t side = 0; side < 2 * rank; ++side) {
    if (side % rank != 0 && side % rank != channel_axis) window.pads.push_back((*amounts)[side]);
  }
  const Sliding sliding = slide_over(circuit, std::move(x), window, channels_last);
  Ints channels = iota(-(*amounts)[channel_axis], sliding.x.channels() + (*amounts)[rank + channel_axis]);
  for (int64_t& channel : channels) channel = channel < sliding.x.channels() ? channel : -1;
  Signal y = select(circuit, unfold_with_padding(circuit, sliding, value), channels);
  for (size_t i = 0; i < channels.size(); ++i) y.biases[i] += channels[i] < 0 ? value : 0;
  return sliding.laid_out(std::move(y));
}

Signal upsample(Circuit& circuit, const Node& node, Signal x) {
  const std::optional<Numbers> scales = resize_scales(node);
  const bool channels_last = has_channels_last(x);
  const auto is_whole = [](double scale) { return scale >= 1 && scale == std::floor(scale); };
  if (!scales || scales->size() < 3 || scales->front() != 1 || (channels_last ? scales->back() : (*scales)[1]) != 1 ||
      !std::ranges::all_of(*scales, is_whole)) {
    throw Refusal{"resizing must multiply the rows and columns by whole factors", "", true};
  }
  const std::string mode = node.string_attr("mode");
  const std::optional<Alignment> alignment = alignment_of(node.string_attr("coordinate_transformation_mode"));
  const std::string rounding = node.string_attr("nearest_mode");
  const bool repeats =
      mode == "nearest" && (rounding == "floor" ? alignment == Alignment::first_pixel
                                                : rounding != "ceil" && alignment == Alignment::centres);
  if (!repeats && (mode != "linear" || !alignment)) {
    throw Refusal{"resizing must repeat each pixel, or interpolate linearly", "", true};
  }
  const Ints factors = spatial_dims(Ints(scales->begin(), scales->end()), channels_last);
  if (!repeats) x = settle(circuit, std::move(x));
  const Sliding sliding = slide_over(circuit, std::move(x), pixel_window(factors, {0, 0, 0, 0}), channels_last);
  Signal y = sliding.x;
  for (Lane& lane : y.lanes) {
    const Ints& strides = sliding.window.strides;
    const Interpolated result = repeats ? Interpolated{circuit.upsample(lane.stream, strides)}
                                        : interpolate(circuit, lane.stream, strides, *alignment);
    lane.stream = result.stream;
    for (double& scale : lane.scales) scale /= result.gain;
  }
  return sliding.laid_out(std::move(y));
}

}  // namespace onnxfit::finn
