#include "backends/finn/view.hpp"

#include <algorithm>
#include <utility>

#include "ops/strided.hpp"

namespace onnxfit::finn {

View view_along(const Ints& dims, int64_t axis) { return {dims, element_count(std::span(dims).subspan(axis + 1))}; }

Ints stream_dims(const Ints& dims, int64_t axis) {
  Ints pixels = dims;
  pixels.erase(pixels.begin() + axis);
  const int64_t batch = pixels.empty() ? 1 : pixels.front();
  const int64_t width = pixels.size() < 2 ? 1 : pixels.back();
  return {batch, element_count(pixels) / batch / width, width, dims[axis]};
}

bool is_along(const View& view, int64_t channels, int64_t axis) {
  if (view.places || view.dims[axis] != channels) return false;
  return channels == 1 || view.stride == view_along(view.dims, axis).stride;
}

Ints places_of(const View& view, int64_t channels) {
  if (view.places) return *view.places;
  const int64_t pixels = element_count(view.dims) / channels;
  Ints places;
  places.reserve(pixels * channels);
  for (int64_t first = 0; first < pixels; first += view.stride) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t pixel = first; pixel < first + view.stride; ++pixel) places.push_back((pixel * channels) + channel);
    }
  }
  return places;
}

bool keeps_pixels(const View& view, const Ints& stream) {
  if (!view.places) return view.stride == 1 || view.stride == stream[1] * stream[2];
  int64_t met = 0;
  for (const int64_t place : *view.places) {
    if (place / stream.back() > met) return false;
    if (place / stream.back() == met) ++met;
  }
  return met * stream.back() == element_count(stream);
}

View view_of_places(Ints dims, Ints places, const Ints& stream) {
  const int64_t channels = stream.back();
  const int64_t count = element_count(stream);
  View view{std::move(dims), channels == 1 ? 1 : std::ranges::find(places, 1) - places.begin()};
  const bool may_be_regular = std::ssize(places) == count && view.stride > 0 && count / channels % view.stride == 0;
  if (!may_be_regular || places_of(view, channels) != places) view.places = std::make_shared<Ints>(std::move(places));
  return view;
}

Ints broadcast_indices(const Ints& operand, const Ints& dims) {
  return broadcast_to(Tensor::vector(iota(0, element_count(operand))).reshaped(operand), dims).ints();
}

int64_t varying_axis(const Ints& operand, int64_t rank) {
  int64_t axis = rank - 1;
  for (auto size = operand.rbegin(); size != operand.rend() && *size == 1 && axis > 0; ++size) --axis;
  return axis;
}

std::optional<Numbers> per_channel(const View& view, int64_t channels, const Ints& operand,
                                   std::span<const double> values) {
  if (all_equal_to(values, values.front())) return Numbers(channels, values.front());
  const int64_t axis = varying_axis(operand, std::ssize(view.dims));
  if (std::ssize(values) == channels && is_along(view, channels, axis)) return Numbers(values.begin(), values.end());

  const Ints places = places_of(view, channels);
  const Ints indices = broadcast_indices(operand, view.dims);
  Numbers result(channels, values.front());
  for (size_t i = 0; i < places.size(); ++i) result[places[i] % channels] = values[indices[i]];
  for (size_t i = 0; i < places.size(); ++i) {
    if (result[places[i] % channels] != values[indices[i]]) return std::nullopt;
  }
  return result;
}

}  // namespace onnxfit::finn
