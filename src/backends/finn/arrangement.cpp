// Finds the layers that put a signal's streams into the order that its view describes.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "backends/finn/signal.hpp"
#include "base/text.hpp"

namespace onnxfit::finn {
namespace {

/// A sample, a row, a column and a channel.
using Position = std::array<int64_t, 4>;

/// The stream's channel for each index along `axis`, if a pixel of `width` channels holds just those.
std::optional<Ints> channels_along(const Ints& places, const Ints& dims, int64_t axis, int64_t width) {
  const int64_t size = dims[axis];
  const int64_t stride = view_along(dims, axis).stride;
  Ints channels;
  for (int64_t index = 0; index < size; ++index) channels.push_back(places[index * stride] % width);
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    const int64_t pixel = (i / stride / size * stride) + (i % stride);
    if (places[i] != (pixel * width) + channels[i / stride % size]) return std::nullopt;
  }
  return channels;
}

/// A tensor as an image with its channels on one axis, and where in the streams each element lies.
class Image {
 public:
  Image(const Signal& x, int64_t axis)
      : sizes(stream_dims(x.view.dims, axis)),
        stream(x.stream_dims()),
        stride_(view_along(x.view.dims, axis).stride),
        places_(places_of(x.view, x.channels())) {
    if (element_count(sizes) == stream[0] * sizes[3]) sizes = {stream[0], 1, 1, sizes[3]};
    // A row and a column have the same order of pixels.
    if (x.view.dims.size() == 3 && stream[1] > 1 && stream[2] == 1) std::swap(sizes[1], sizes[2]);
  }

  [[nodiscard]] Position source(const Position& at) const {
    const int64_t pixel = (((at[0] * sizes[1]) + at[1]) * sizes[2]) + at[2];
    return position(places_[(((pixel / stride_ * sizes[3]) + at[3]) * stride_) + (pixel % stride_)], stream);
  }

  /// Whether `rule` gives the source of every element.
  template <typename Rule>
  [[nodiscard]] bool follows(const Rule& rule) const {
    if (sizes[0] != stream[0]) return false;
    for (int64_t index = 0; index < std::ssize(places_); ++index) {
      const Position at = position(index, sizes);
      if (source(at) != rule(at)) return false;
    }
    return true;
  }

  Ints sizes;
  Ints stream;

 private:
  static Position position(int64_t index, const Ints& dims) {
    return {index / dims[3] / dims[2] / dims[1], index / dims[3] / dims[2] % dims[1], index / dims[3] % dims[2],
            index % dims[3]};
  }

  int64_t stride_;
  Ints places_;
};

/// Each pixel of the image is some channels of a sliding window: cropping, subsampling, flattening, SpaceToDepth.
struct Windowed {
  Window window;
  Ints channels;
};

std::optional<Windowed> as_windows(const Image& image) {
  std::vector<Position> firsts;
  for (int64_t channel = 0; channel < image.sizes[3]; ++channel) firsts.push_back(image.source({0, 0, 0, channel}));
  Window window = pixel_window({1, 1}, {0, 0, 0, 0});
  for (size_t axis = 0; axis < 2; ++axis) {
    Position next{};
    next[axis + 1] = 1;
    if (image.sizes[axis + 1] > 1) window.strides[axis] = image.source(next)[axis + 1] - firsts[0][axis + 1];
    if (window.strides[axis] < 1) return std::nullopt;
    Ints offsets;
    for (const Position& first : firsts) offsets.push_back(first[axis + 1]);
    const auto [least, most] = std::ranges::minmax(offsets);
    int64_t gap = 0;
    for (const int64_t offset : offsets) gap = std::gcd(gap, offset - least);
    window.dilations[axis] = std::max<int64_t>(gap, 1);
    window.kernel[axis] = ((most - least) / window.dilations[axis]) + 1;
    window.pads[axis] = -least;
    window.pads[axis + 2] = ((image.sizes[axis + 1] - 1) * window.strides[axis]) + most + 1 - image.stream[axis + 1];
  }
  const auto slid = [&](const Position& at) {
    const Position& first = firsts[at[3]];
    return Position{at[0], first[1] + (at[1] * window.strides[0]), first[2] + (at[2] * window.strides[1]), first[3]};
  };
  if (!image.follows(slid)) return std::nullopt;
  Ints channels;
  for (const Position& first : firsts) {
    const auto tap = [&](size_t axis) { return (first[axis + 1] + window.pads[axis]) / window.dilations[axis]; };
    channels.push_back((((tap(0) * window.kernel[1]) + tap(1)) * image.stream[3]) + first[3]);
  }
  return Windowed{std::move(window), std::move(channels)};
}

/// Each pixel of the stream holds a block of the image's pixels: PixelShuffle.
struct Blocks {
  Ints size;
  /// The stream's channel for each of the image's, by pixel of the block.
  std::vector<Ints> channels;
};

std::optional<Blocks> as_blocks(const Image& image) {
  if (image.sizes[1] % image.stream[1] != 0 || image.sizes[2] % image.stream[2] != 0) return std::nullopt;
  const Ints size{image.sizes[1] / image.stream[1], image.sizes[2] / image.stream[2]};
  if (size == Ints{1, 1}) return std::nullopt;
  std::vector<Ints> channels(element_count(size));
  for (int64_t pixel = 0; pixel < std::ssize(channels); ++pixel) {
    for (int64_t channel = 0; channel < image.sizes[3]; ++channel) {
      channels[pixel].push_back(image.source({0, pixel / size[1], pixel % size[1], channel})[3]);
    }
  }
  const auto shuffled = [&](const Position& at) {
    const Ints& picks = channels[(at[1] % size[0] * size[1]) + (at[2] % size[1])];
    return Position{at[0], at[1] / size[0], at[2] / size[1], picks[at[3]]};
  };
  return image.follows(shuffled) ? std::optional(Blocks{size, std::move(channels)}) : std::nullopt;
}

/// Whether all pixels of a block have the same scales, biases and steps.
bool is_uniform(const Signal& x, const Blocks& blocks) {
  const auto are_alike = [&](int64_t a, int64_t b) {
    return x.biases[a] == x.biases[b] && x.steps[a] == x.steps[b] &&
           std::ranges::all_of(x.lanes, [&](const Lane& lane) { return lane.scales[a] == lane.scales[b]; });
  };
  return std::ranges::all_of(
      blocks.channels, [&](const Ints& picks) { return std::ranges::equal(picks, blocks.channels[0], are_alike); });
}

/// With zeros between the pixels, a block's window holds one of them, and its tap tells which channels to pick.
Signal spread_blocks(Circuit& circuit, Signal x, const Blocks& blocks) {
  const Window window = block_window(blocks.size);
  const auto area = std::ssize(blocks.channels);
  const auto outputs = std::ssize(blocks.channels[0]);
  const int64_t rows = area * x.channels();
  Floats picks = zero_matrix(rows, outputs);
  for (int64_t pixel = 0; pixel < area; ++pixel) {
    for (int64_t output = 0; output < outputs; ++output) {
      picks[(output * rows) + ((area - 1 - pixel) * x.channels()) + blocks.channels[pixel][output]] = 1;
    }
  }
  if (!is_uniform(x, blocks)) {
    const Signal windows = unfold(circuit, insert_zeros(circuit, std::move(x), blocks.size), window);
    return apply_weights(circuit, windows, {rows, std::move(picks), Numbers(outputs, 1)}, iota(0, rows));
  }
  for (Lane& lane : x.lanes) {
    const Stream& source = *lane.stream;
    lane.stream = circuit.matmul(circuit.window(circuit.insert_zeros(lane.stream, blocks.size), window), picks);
    lane.stream->gives_codes = source.holds_codes();
    for (int64_t output = 0; output < outputs; ++output) {
      Range& range = lane.stream->ranges[output] = source.ranges[blocks.channels[0][output]];
      for (const Ints& channels : blocks.channels) range = hull(range, source.ranges[channels[output]]);
    }
  }
  pick_facts(x, blocks.channels[0]);
  return x;
}

Signal with_view(Signal x, const Ints& dims, int64_t axis) {
  x.view = view_along(dims, axis);
  return x;
}

}  // namespace

Arranged arrange(Circuit& circuit, Signal x, int64_t axis) {
  const Ints dims = x.view.dims;
  if (is_along(x.view, x.channels(), axis)) return {std::move(x), iota(0, dims[axis])};
  if (element_count(dims) / dims[axis] == x.lanes.front().stream->pixels()) {
    if (auto channels = channels_along(places_of(x.view, x.channels()), dims, axis, x.channels())) {
      return {with_view(std::move(x), dims, axis), *std::move(channels)};
    }
  }
  const Image image(x, axis);
  if (std::optional<Windowed> windowed = as_windows(image)) {
    return {with_view(unfold(circuit, std::move(x), windowed->window), dims, axis), std::move(windowed->channels)};
  }
  if (const std::optional<Blocks> blocks = as_blocks(image)) {
    return {with_view(spread_blocks(circuit, std::move(x), *blocks), dims, axis), iota(0, dims[axis])};
  }
  // With its pixels in order, a tensor may also just be used along a spatial axis.
  const bool was_moved = axis == 1 || !keeps_pixels(x.view, x.stream_dims());
  throw Refusal{"the pixels of a stream must keep their order",
                fmt::format("axis {} of {} is not its channels", axis, list_text(dims)), true,
                was_moved ? x.view.moved_by : nullptr};
}

Signal drop_unused_pixels(Circuit& circuit, Signal x, int64_t axis) {
  const Image image(x, axis);
  if (image.sizes[1] * image.sizes[2] >= image.stream[1] * image.stream[2]) return x;
  const std::optional<Windowed> windowed = as_windows(image);
  return windowed && windowed->window.kernel == Ints{1, 1} ? along(circuit, std::move(x), axis) : x;
}

std::optional<Signal> with_blocks_in_place(Circuit& circuit, const Signal& x) {
  if (x.view.dims.size() < 3) return std::nullopt;
  const std::optional<Blocks> blocks = as_blocks(Image(x, 1));
  if (!blocks || !is_uniform(x, *blocks)) return std::nullopt;
  return with_view(spread_blocks(circuit, x, *blocks), x.view.dims, 1);
}

}  // namespace onnxfit::finn
