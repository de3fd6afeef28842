#include "backends/finn/interpolation.hpp"

#include <cstdlib>
#include <numeric>

namespace onnxfit::finn {
namespace {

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
