// The operations of a circuit that change an image's size, spelt in the layers that FINN has.
#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <utility>

#include "backends/finn/circuit.hpp"

namespace onnxfit::finn {
namespace {

using Kind = Stream::Kind;

/// Past this factor, doubling a single pixel again and again takes fewer taps than one filter.
constexpr int64_t widest_repeat = 4;

int64_t padded_size(const Stream& source, const Window& window, size_t axis) {
  return source.dims[axis + 1] + window.pads[axis] + window.pads[axis + 2];
}

/// Takes the negative padding out of a window, and gives what must be cropped for it.
Ints take_crops(const Stream& source, Window& window) {
  Ints amounts(4, 0);
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t room = padded_size(source, window, axis) - window.extent(axis);
    for (const size_t side : {axis, axis + 2}) {
      amounts[side] = std::max<int64_t>(0, -window.pads[side]);
      window.pads[side] += amounts[side];
    }
    // What is too little for another stride is dropped anyway.
    if ((room % window.strides[axis]) + amounts[axis + 2] < window.strides[axis]) amounts[axis + 2] = 0;
  }
  return amounts;
}

/// The window with less padding that gives a stream's pixels but for those cropped, if there is one.
std::optional<Window> with_less_padding(const Stream& stream, const Ints& amounts) {
  Window window = stream.window;
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t count = stream.dims[axis + 1] - amounts[axis] - amounts[axis + 2];
    const int64_t before = window.pads[axis] - (amounts[axis] * stride);
    const int64_t after = ((count - 1) * stride) + window.extent(axis) - stream.sources[0]->dims[axis + 1] - before;
    if (before < 0 || after <= -stride) return std::nullopt;
    window.pads[axis] = before;
    window.pads[axis + 2] = std::max<int64_t>(after, 0);
  }
  return window;
}

/// Says that arithmetic only moves the values of `source` about.
Stream* moved_from(const Stream& source, Stream* result) {
  result->ranges = source.ranges;
  result->gives_codes = source.holds_codes();
  return result;
}

Window window_along(size_t axis, int64_t taps, int64_t before, int64_t after) {
  Window window = pixel_window({1, 1}, {0, 0, 0, 0});
  window.kernel[axis] = taps;
  window.pads[axis] = before;
  window.pads[axis + 2] = after;
  return window;
}

/// Repeated pixels become interpolated ones under a box filter as wide as the factor. FINN pads with zeros
/// only, so the filter works on the differences between neighbours, which are zero beyond the edges.
Interpolated smooth(Circuit& circuit, Stream* repeated, size_t axis, int64_t factor, Alignment alignment) {
  Numbers box(factor, 1);
  if (alignment == Alignment::centres && factor % 2 == 0) {
    box.assign(factor + 1, 2);
    box.front() = box.back() = 1;
  }
  const double gain = std::accumulate(box.begin(), box.end(), 0.0);
  const int64_t before = alignment == Alignment::centres ? factor / 2 : 0;
  // A difference lies between two taps, and counts for all taps on the far side of it.
  Numbers taps;
  double earlier = 0;
  for (int64_t tap = 0; tap + 1 < std::ssize(box); ++tap) {
    earlier += box[tap];
    taps.push_back(tap < before ? -earlier : gain - earlier);
  }
  Stream* differences = circuit.filter(repeated, window_along(axis, 2, 0, 0), {-1, 1});
  const Window window = window_along(axis, std::ssize(taps), before, std::ssize(taps) - before);
  Stream* scaled = circuit.multiply(repeated, Numbers(repeated->channels(), gain));
  return {circuit.add(scaled, circuit.filter(differences, window, taps)), gain};
}

/// With aligned corners no two pixels have the same weights. They are the phases of one triangular filter,
/// on a grid fine enough to hold both the old pixels and the new.
Interpolated resample(Circuit& circuit, Stream* source, size_t axis, int64_t factor) {
  const int64_t old_gaps = source->dims[axis + 1] - 1;
  const int64_t new_gaps = (source->dims[axis + 1] * factor) - 1;
  const int64_t common = std::gcd(old_gaps, new_gaps);
  Ints spacing{1, 1};
  const int64_t reach = spacing[axis] = new_gaps / common;
  Stream* spread = circuit.insert_zeros(source, spacing);
  Numbers triangle;
  for (int64_t tap = 1 - reach; tap < reach; ++tap) triangle.push_back(static_cast<double>(reach - std::abs(tap)));
  Window window = window_along(axis, std::ssize(triangle), reach - 1, reach - 1);
  window.strides[axis] = old_gaps / common;
  return {circuit.filter(spread, window, triangle), static_cast<double>(reach)};
}

}  // namespace

Stream* Circuit::window(Stream* source, Window window) {
  source = crop(source, take_crops(*source, window));
  const Ints sizes{padded_size(*source, window, 0), padded_size(*source, window, 1)};
  for (size_t axis = 0; axis < 2; ++axis) window.strides[axis] = std::min(window.strides[axis], sizes[axis]);
  const bool subsamples = window.kernel == Ints{1, 1} && window.strides != Ints{1, 1};
  const bool is_square = sizes[0] == sizes[1] && window.strides[0] == window.strides[1];
  if (!subsamples || is_square || std::ranges::min(sizes) == 1 || abilities.oblong_resampling) {
    return slide_window(source, window);
  }
  // A larger window may have any strides.
  window.dilations = {1, 1};
  for (size_t axis = 0; axis < 2; ++axis) {
    if (window.strides[axis] == 1) continue;
    window.kernel[axis] = 2;
    if ((sizes[axis] - 1) % window.strides[axis] == 0) ++window.pads[axis + 2];
  }
  Numbers taps(element_count(window.kernel), 0);
  taps.front() = 1;
  Stream* result = filter(source, window, taps);
  result->gives_codes = source->holds_codes();
  return result;
}

Stream* Circuit::filter(Stream* source, const Window& window, const Numbers& taps) {
  const int64_t channels = source->channels();
  const int64_t rows = std::ssize(taps) * channels;
  Floats weights = zero_matrix(rows, channels);
  for (int64_t row = 0; row < rows; ++row) weights[(row % channels * rows) + row] = taps[row / channels];
  return matmul(this->window(source, window), std::move(weights));
}

Stream* Circuit::crop(Stream* source, const Ints& amounts) {
  if (amounts == Ints(4, 0)) return source;
  if (amounts[0] + amounts[2] >= source->dims[1] || amounts[1] + amounts[3] >= source->dims[2]) {
    throw Refusal{"cropping must leave some pixels of the image", "", true};
  }
  // A convolution need not compute what is cropped, if less padding does the same. That makes it causal.
  if (source->kind == Kind::matmul && source->sources[0]->kind == Kind::window && !source->hint) {
    const Stream& windows = *source->sources[0];
    if (const std::optional<Window> shorter = with_less_padding(windows, amounts)) {
      const std::string own_name = std::exchange(name, source->name);
      origin.merge(source->origin);
      Stream* result = matmul(window(windows.sources[0], *shorter), source->numbers);
      name = own_name;
      return moved_from(*source, result);
    }
  }
  // Otherwise one tap of a window that spans the cropped pixels picks those that stay.
  Window span = pixel_window({1, 1}, {0, 0, 0, 0});
  int64_t tap = 0;
  for (size_t axis = 0; axis < 2; ++axis) {
    span.dilations[axis] = std::max<int64_t>(1, std::gcd(amounts[axis], amounts[axis + 2]));
    span.kernel[axis] = ((amounts[axis] + amounts[axis + 2]) / span.dilations[axis]) + 1;
    tap = (tap * span.kernel[axis]) + (amounts[axis] / span.dilations[axis]);
  }
  if (std::ranges::max(span.kernel) > 3) {
    return crop(crop(source, {amounts[0], amounts[1], 0, 0}), {0, 0, amounts[2], amounts[3]});
  }
  Numbers taps(element_count(span.kernel), 0);
  taps[tap] = 1;
  return moved_from(*source, filter(source, span, taps));
}

Stream* Circuit::upsample(Stream* source, const Ints& factors) {
  if (factors == Ints{1, 1}) return source;
  const Ints sizes{source->dims[1], source->dims[2]};
  const bool is_column = sizes[0] > 1 && sizes[1] == 1 && factors[1] == 1;
  if (abilities.oblong_resampling || is_column || (sizes[0] == sizes[1] && factors[0] == factors[1])) {
    Stream& stream = append(Kind::upsample, {source});
    stream.dims[1] *= factors[0];
    stream.dims[2] *= factors[1];
    return &stream;
  }
  // Copies of a single pixel are all alike, so too many can be made and some cropped.
  if (sizes == Ints{1, 1} && std::ranges::min(factors) > 1) {
    const int64_t side = std::ranges::max(factors);
    return crop(upsample(source, {side, side}), {0, 0, side - factors[0], side - factors[1]});
  }
  for (size_t axis = 0; axis < 2; ++axis) {
    if (sizes[axis] > 1 || factors[axis] <= widest_repeat) continue;
    Ints first = factors;
    Ints second{1, 1};
    Ints surplus(4, 0);
    first[axis] = (factors[axis] + 1) / 2;
    second[axis] = 2;
    surplus[axis + 2] = factors[axis] % 2;
    return crop(upsample(upsample(source, first), second), surplus);
  }
  Stream* spread = insert_zeros(source, factors);
  return moved_from(*source, filter(spread, block_window(factors), Numbers(element_count(factors), 1)));
}

std::optional<Alignment> alignment_of(std::string_view mode) {
  if (mode == "half_pixel" || mode == "pytorch_half_pixel" || mode == "half_pixel_symmetric") return Alignment::centres;
  if (mode == "asymmetric") return Alignment::first_pixel;
  if (mode == "align_corners") return Alignment::corners;
  return std::nullopt;
}

Interpolated interpolate(Circuit& circuit, Stream* source, const Ints& factors, Alignment alignment) {
  Ints repeats = factors;
  for (size_t axis = 0; axis < 2; ++axis) {
    if (alignment == Alignment::corners && source->dims[axis + 1] > 1) repeats[axis] = 1;
  }
  Interpolated result{circuit.upsample(source, repeats)};
  for (size_t axis = 0; axis < 2; ++axis) {
    if (factors[axis] == 1 || source->dims[axis + 1] == 1) continue;
    const Interpolated next = alignment == Alignment::corners
                                  ? resample(circuit, result.stream, axis, factors[axis])
                                  : smooth(circuit, result.stream, axis, factors[axis], alignment);
    result = {next.stream, result.gain * next.gain};
    // An average lies between its pixels.
    for (size_t i = 0; i < source->ranges.size(); ++i) result.stream->ranges[i] = source->ranges[i] * result.gain;
  }
  return result;
}

}  // namespace onnxfit::finn
