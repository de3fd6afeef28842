// A signal's layout: windows, selection and concatenation.
#include "backends/finn/signal.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.hpp"

namespace onnxfit::finn {
namespace {

template <typename T>
void extend(std::vector<T>& items, const std::vector<T>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

template <typename T>
std::vector<T> picked(const std::vector<T>& items, const Ints& indices) {
  std::vector<T> result;
  for (const int64_t index : indices) result.push_back(index < 0 ? T{} : items[index]);
  return result;
}

/// Padding is zero in the streams, so it would take on the bias. A bias that is a whole number of
/// steps goes into the integers; any other becomes the scale of a lane of ones.
Signal without_bias(Circuit& circuit, Signal x) {
  absorb_whole_biases(circuit, x);
  if (all_equal_to(x.biases, 0)) return x;
  Stream* any = x.lanes.front().stream;
  Stream* ones = circuit.threshold(any, Floats(x.channels(), std::floor(hull(any->ranges).low)), {0, 1}, false);
  ones->ranges.assign(x.channels(), {1, 1});
  x.lanes.push_back({ones, std::exchange(x.biases, Numbers(x.channels(), 0)), x.lanes.front().name, true});
  return x;
}

}  // namespace

bool Signal::is_affine() const {
  return std::ranges::all_of(steps, [](const Steps& chain) { return chain.empty(); });
}

bool Signal::is_monotone() const { return std::ranges::all_of(steps, finn::is_monotone); }

Signal signal_of(Stream* stream, View view) {
  const int64_t channels = stream->channels();
  return {std::move(view), {{stream, Numbers(channels, 1)}}, Numbers(channels, 0), std::vector<Steps>(channels)};
}

void append_steps(Signal& x, int64_t channel, const Steps& steps) {
  for (const Step& step : steps) {
    double unused = 0;
    if (!x.steps[channel].empty() || !fold_affine(step, unused, x.biases[channel])) {
      x.steps[channel].push_back(step);
      continue;
    }
    for (Lane& lane : x.lanes) fold_affine(step, lane.scales[channel], unused);
  }
}

Signal with_steps(Signal x, const Steps& steps) {
  for (int64_t channel = 0; channel < x.channels(); ++channel) append_steps(x, channel, steps);
  return x;
}

std::string missing_quantizer(const Signal& x) {
  Strings labels;
  for (const Node* node : std::span(x.trail).last(std::min<size_t>(x.trail.size(), 4))) labels.push_back(node->label());
  if (labels.empty()) return fmt::format("one quantizer for all of {} would fix it", in_quotes(x.lanes.front().name));
  return fmt::format("the lane runs through {}; a quantizer on {}, after {}, would fix it", join(labels, ", "),
                     in_quotes(x.trail.back()->output()->name), labels.back());
}

void pick_facts(Signal& x, const Ints& channels) {
  for (Lane& lane : x.lanes) lane.scales = picked(lane.scales, channels);
  x.biases = picked(x.biases, channels);
  x.steps = picked(x.steps, channels);
}

void absorb_whole_biases(Circuit& circuit, Signal& x) {
  for (Lane& lane : x.lanes) {
    Numbers amounts(x.channels(), 0);
    for (int64_t channel = 0; channel < x.channels(); ++channel) {
      const double amount = x.biases[channel] / lane.scales[channel];
      const double whole = std::nearbyint(amount);
      if (!(std::abs(amount - whole) <= 1e-9 + (1.2e-7 * std::abs(whole))) || std::abs(whole) > 65536) continue;
      amounts[channel] = whole + 0.0;
      x.biases[channel] = 0;
    }
    lane.stream = circuit.offset(lane.stream, amounts);
  }
}

Signal insert_zeros(Circuit& circuit, Signal x, const Ints& strides) {
  if (strides == Ints{1, 1}) return x;
  x = without_bias(circuit, settle(circuit, std::move(x)));
  for (Lane& lane : x.lanes) lane.stream = circuit.insert_zeros(lane.stream, strides);
  return x;
}

Signal unfold(Circuit& circuit, Signal x, const Window& window) {
  if (is_padded(window)) x = without_bias(circuit, settle(circuit, std::move(x)));
  const int64_t channels = x.channels();
  for (Lane& lane : x.lanes) lane.stream = circuit.window(lane.stream, window);
  Ints sources = iota(0, x.channels());
  for (int64_t& source : sources) source %= channels;
  pick_facts(x, sources);
  x.view = {x.stream_dims()};
  return x;
}

Signal select(Circuit& circuit, Signal x, const Ints& channels) {
  const int64_t rows = x.channels();
  if (channels == iota(0, rows)) return x;
  Floats weights = zero_matrix(rows, std::ssize(channels));
  for (size_t column = 0; column < channels.size(); ++column) {
    if (channels[column] >= 0) weights[(column * rows) + channels[column]] = 1;
  }
  for (Lane& lane : x.lanes) lane.stream = circuit.matmul(lane.stream, weights);
  pick_facts(x, channels);
  return x;
}

Signal along(Circuit& circuit, Signal x, int64_t axis) {
  Arranged arranged = arrange(circuit, std::move(x), axis);
  return select(circuit, std::move(arranged.signal), arranged.channels);
}

int64_t channel_axis(const Signal& x) {
  const auto rank = std::ssize(x.view.dims);
  for (int64_t axis = 1; axis < rank; ++axis) {
    if (is_along(x.view, x.channels(), axis)) return axis;
  }
  return std::min<int64_t>(1, rank - 1);
}

Signal broadcast(Circuit& circuit, Signal x, const Ints& dims, const Signal* like) {
  if (element_count(x.view.dims) == element_count(dims)) {
    x.view.dims = dims;
    return x;
  }
  x.view.dims.insert(x.view.dims.begin(), dims.size() - x.view.dims.size(), 1);
  const bool follows = like && like->view.dims == dims;
  const int64_t axis = channel_axis(follows ? *like : x);
  x = along(circuit, std::move(x), axis);
  const Ints own = x.stream_dims();
  // A single pixel spreads over any image. Other streams must have the tensor's own rows and columns.
  const bool is_lone = own[1] * own[2] == 1;
  const bool copies_sizes = is_lone && follows && is_along(like->view, like->channels(), axis);
  const Ints wanted = copies_sizes ? like->stream_dims() : stream_dims(dims, axis);
  if (own[0] != wanted[0] || own != stream_dims(x.view.dims, axis) || (!is_lone && dims.size() > 4) ||
      stream_dims(dims, axis)[0] != own[0]) {
    throw Refusal{"an operand may only be repeated along rows, columns and channels",
                  fmt::format("one is {}, and the result {}", list_text(x.view.dims), list_text(dims)), true};
  }
  if (x.channels() != dims[axis]) x = select(circuit, std::move(x), Ints(dims[axis], 0));
  for (Lane& lane : x.lanes) lane.stream = circuit.upsample(lane.stream, {wanted[1] / own[1], wanted[2] / own[2]});
  x.view = view_along(dims, axis);
  return x;
}

Numbers spread(Circuit& circuit, Signal& x, const Ints& operand, const Numbers& values) {
  if (auto result = per_channel(x.view, x.channels(), operand, values)) return *result;
  const int64_t axis = varying_axis(operand, std::ssize(x.view.dims));
  x = along(circuit, std::move(x), axis);
  if (auto result = per_channel(x.view, x.channels(), operand, values)) return *result;
  throw Refusal{"a constant must have one value per channel", "its shape is " + list_text(operand), true};
}

Signal concatenate(Circuit& circuit, std::vector<Signal> parts, int64_t axis) {
  Signal all;
  Ints dims = parts.front().view.dims;
  dims[axis] = 0;
  size_t lane_count = 0;
  for (Signal& part : parts) {
    part = merge_lanes(circuit, along(circuit, std::move(part), axis));
    if (!std::equal(part.stream_dims().begin(), part.stream_dims().end() - 1, parts.front().stream_dims().begin())) {
      throw Refusal{"streams that meet must have the same height and width", "", true};
    }
    dims[axis] += part.channels();
    lane_count = std::max(lane_count, part.lanes.size());
    extend(all.biases, part.biases);
    extend(all.steps, part.steps);
    extend(all.trail, part.trail);
    if (part.join) all.join = part.join;
  }
  for (size_t index = 0; index < lane_count; ++index) {
    Lane& lane = all.lanes.emplace_back();
    std::vector<Stream*> streams;
    for (const Signal& part : parts) {
      // A part with fewer lanes repeats its first, times zero.
      const bool has_it = index < part.lanes.size();
      streams.push_back(part.lanes[has_it ? index : 0].stream);
      extend(lane.scales, has_it ? part.lanes[index].scales : Numbers(part.channels(), 0));
      if (has_it && part.lanes.size() == lane_count) lane.name = part.lanes[index].name;
    }
    lane.stream = circuit.concat(streams);
  }
  all.view = view_along(dims, axis);
  return all;
}

}  // namespace onnxfit::finn
