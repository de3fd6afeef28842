#include "backends/finn/circuit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace onnxfit::finn {
namespace {

using Kind = Stream::Kind;

constexpr double most_weights = 1U << 29U;
/// Zeros between the pixels can make a stream far longer than any tensor of the model.
constexpr double most_spread_elements = 1U << 27U;

Stream* checked(Stream& stream) {
  if (const int bits = datatype_bits(hull(stream.ranges)); bits > 32) {
    throw Refusal{"sums must fit in 32 bits", fmt::format("these need {}; narrower quantizers would fix it", bits)};
  }
  return &stream;
}

void slide(Stream& stream, const Window& window) {
  stream.window = window;
  for (size_t axis = 0; axis < 2; ++axis) {
    int64_t& size = stream.dims[axis + 1];
    size = ((size + window.pads[axis] + window.pads[axis + 2] - window.extent(axis)) / window.strides[axis]) + 1;
  }
}

/// Whether one tap of a sliding window ever lies on the padding of an axis.
bool meets_padding(const Stream& stream, size_t axis, int64_t tap) {
  const Window& window = stream.window;
  const int64_t first = (tap * window.dilations[axis]) - window.pads[axis];
  return first < 0 || first + ((stream.dims[axis + 1] - 1) * window.strides[axis]) >= stream.sources[0]->dims[axis + 1];
}

bool only_pads(const Window& window) { return window.kernel == Ints{1, 1} && window.strides == Ints{1, 1}; }

bool is_identity(const Floats& weights, int64_t size) {
  if (std::ssize(weights) != size * size) return false;
  for (int64_t i = 0; i < size * size; ++i) {
    if (weights[i] != (i % (size + 1) == 0 ? 1 : 0)) return false;
  }
  return true;
}

}  // namespace

bool Stream::passes_values_on() const {
  return kind == Kind::window || kind == Kind::pad || kind == Kind::insert_zeros || kind == Kind::max_pool ||
         kind == Kind::upsample || kind == Kind::concat;
}

bool Stream::holds_codes() const {
  const Stream* stream = this;
  while (stream->passes_values_on() || stream->kind == Kind::offset) stream = stream->sources.front();
  return stream->gives_codes || stream->kind == Kind::threshold || stream->kind == Kind::input ||
         stream->kind == Kind::round;
}

bool is_padded(const Window& window) {
  return std::ranges::any_of(window.pads, [](int64_t amount) { return amount > 0; });
}

Window pixel_window(Ints strides, Ints pads) { return {{1, 1}, std::move(strides), {1, 1}, std::move(pads)}; }

Window block_window(const Ints& block) {
  return {block, {1, 1}, {1, 1}, {block[0] - 1, block[1] - 1, block[0] - 1, block[1] - 1}};
}

Floats zero_matrix(int64_t rows, int64_t columns) {
  if (static_cast<double>(rows) * static_cast<double>(columns) > most_weights) {
    throw Refusal{"a matrix of weights must fit in 2 GB", fmt::format("this needs {} by {}", rows, columns), true};
  }
  return Floats(rows * columns, 0);
}

Stream& Circuit::append(Stream::Kind kind, std::vector<Stream*> sources) {
  Stream stream{.kind = kind, .sources = std::move(sources), .name = name, .origin = origin};
  if (!stream.sources.empty()) {
    stream.dims = stream.sources.front()->dims;
    stream.ranges = stream.sources.front()->ranges;
  }
  return streams.emplace_back(std::move(stream));
}

Stream* Circuit::input(const Value& tensor, Ints dims, int64_t stride, std::optional<Range> range) {
  Stream& stream = append(Kind::input, {});
  stream.dims = std::move(dims);
  stream.tensor = &tensor;
  stream.stride = stride;
  stream.on_host = true;
  if (range) stream.ranges.assign(stream.channels(), *range);
  return &stream;
}

Stream* Circuit::slide_window(Stream* source, const Window& window) {
  if (only_pads(window) && !is_padded(window)) return source;
  Window whole = window;
  if (source->kind == Kind::window && only_pads(source->window) && source->sources[0]->dims[1] > 1 &&
      source->sources[0]->dims[2] > 1) {
    for (size_t side = 0; side < 4; ++side) whole.pads[side] += source->window.pads[side];
    source = source->sources.front();
  }
  // Im2Col cannot pad an axis of one pixel.
  if ((source->dims[1] == 1 && whole.pads[0] + whole.pads[2] > 0) ||
      (source->dims[2] == 1 && whole.pads[1] + whole.pads[3] > 0)) {
    Stream& padded = append(Kind::pad, {source});
    slide(padded, pixel_window({1, 1}, std::exchange(whole.pads, {0, 0, 0, 0})));
    for (Range& range : padded.ranges) range = hull(range, {0, 0});
    return slide_window(&padded, whole);
  }
  Stream& stream = append(Kind::window, {source});
  slide(stream, whole);
  stream.ranges.clear();
  for (int64_t tap = 0; tap < element_count(whole.kernel); ++tap) {
    const bool sees_zero =
        meets_padding(stream, 0, tap / whole.kernel[1]) || meets_padding(stream, 1, tap % whole.kernel[1]);
    for (const Range& range : source->ranges) stream.ranges.push_back(sees_zero ? hull(range, {0, 0}) : range);
  }
  stream.dims.back() = std::ssize(stream.ranges);
  return &stream;
}

Stream* Circuit::insert_zeros(Stream* source, Ints strides) {
  Ints dims = source->dims;
  auto count = static_cast<double>(dims[0] * dims[3]);
  for (size_t axis = 0; axis < 2; ++axis) {
    if (dims[axis + 1] == 1) strides[axis] = 1;
    dims[axis + 1] = ((dims[axis + 1] - 1) * strides[axis]) + 1;
    count *= static_cast<double>(dims[axis + 1]);
  }
  if (strides == Ints{1, 1}) return source;
  if (count > most_spread_elements) {
    throw Refusal{"an image with zeros between its pixels must have at most 2^27 elements",
                  fmt::format("this has {} by {} pixels", dims[1], dims[2]), true};
  }
  Stream& stream = append(Kind::insert_zeros, {source});
  stream.dims = std::move(dims);
  stream.window = pixel_window(std::move(strides), {0, 0, 0, 0});
  for (Range& range : stream.ranges) range = hull(range, {0, 0});
  return &stream;
}

/// Weights that read only one operand of a concatenation may as well read that operand.
Stream* Circuit::narrowest_source(Stream* source, Floats& weights) {
  const bool is_windowed = source->kind == Kind::window;
  const Stream* joined = is_windowed ? source->sources.front() : source;
  if (joined->kind != Kind::concat) return source;
  const int64_t channels = joined->channels();
  Range used{static_cast<double>(channels), 0};
  for (size_t i = 0; i < weights.size(); ++i) {
    const auto channel = static_cast<double>(i % channels);
    if (weights[i] != 0) used = hull(used, {channel, channel});
  }
  int64_t first = 0;
  for (Stream* part : joined->sources) {
    const int64_t end = first + part->channels();
    if (used.low >= static_cast<double>(first) && used.high < static_cast<double>(end)) {
      Floats fewer;
      for (auto row = weights.begin(); row != weights.end(); row += channels) {
        fewer.insert(fewer.end(), row + first, row + end);
      }
      weights = std::move(fewer);
      return is_windowed ? window(part, source->window) : part;
    }
    first = end;
  }
  return source;
}

Stream* Circuit::matmul(Stream* source, Floats weights) {
  for (const Stream* wider = nullptr; wider != source;) {
    wider = source;
    source = narrowest_source(source, weights);
  }
  const int64_t rows = source->channels();
  if (is_identity(weights, rows)) return source;
  Stream& stream = append(Kind::matmul, {source});
  stream.ranges.clear();
  for (auto column = weights.begin(); column != weights.end(); column += rows) {
    Range sum{0, 0};
    for (int64_t row = 0; row < rows; ++row) {
      if (column[row] != 0) sum = sum + (source->ranges[row] * column[row]);
    }
    stream.ranges.push_back(sum);
  }
  stream.dims.back() = std::ssize(stream.ranges);
  stream.numbers = std::move(weights);
  return checked(stream);
}

Stream* Circuit::threshold(Stream* source, Floats thresholds, Range levels, bool bipolar) {
  Stream& stream = append(Kind::threshold, {source});
  stream.on_host = source->ranges.empty();
  stream.ranges.assign(stream.channels(), bipolar ? Range{-1, 1} : levels);
  stream.numbers = std::move(thresholds);
  stream.levels = levels;
  stream.bipolar = bipolar;
  return &stream;
}

Stream* Circuit::multiply(Stream* source, const Numbers& factors) {
  if (all_equal_to(factors, 1)) return source;
  Stream& stream = append(Kind::multiply, {source});
  for (size_t i = 0; i < factors.size(); ++i) stream.ranges[i] = stream.ranges[i] * factors[i];
  stream.numbers.assign(factors.begin(), factors.end());
  return checked(stream);
}

Stream* Circuit::offset(Stream* source, const Numbers& amounts) {
  if (all_equal_to(amounts, 0)) return source;
  Stream& stream = append(Kind::offset, {source});
  for (size_t i = 0; i < amounts.size(); ++i) stream.ranges[i] = stream.ranges[i] + Range{amounts[i], amounts[i]};
  stream.numbers.assign(amounts.begin(), amounts.end());
  return checked(stream);
}

Stream* Circuit::add(Stream* a, Stream* b) {
  Stream& stream = append(Kind::add, {a, b});
  for (size_t i = 0; i < stream.ranges.size(); ++i) stream.ranges[i] = a->ranges[i] + b->ranges[i];
  return checked(stream);
}

Stream* Circuit::product(Stream* a, Stream* b) {
  Stream& stream = append(Kind::product, {a, b});
  for (size_t i = 0; i < stream.ranges.size(); ++i) stream.ranges[i] = a->ranges[i] * b->ranges[i];
  return checked(stream);
}

Stream* Circuit::copy(Stream* source) {
  Stream& stream = append(Kind::multiply, {source});
  stream.numbers.assign(stream.channels(), 1);
  stream.name = source->name;
  stream.origin = source->origin;
  return &stream;
}

Stream* Circuit::concat(const std::vector<Stream*>& sources) {
  if (sources.size() == 1) return sources.front();
  Stream& stream = append(Kind::concat, sources);
  stream.ranges.clear();
  for (const Stream* part : sources)
    stream.ranges.insert(stream.ranges.end(), part->ranges.begin(), part->ranges.end());
  stream.dims.back() = std::ssize(stream.ranges);
  return &stream;
}

Stream* Circuit::pool(Stream::Kind kind, Stream* source, const Window& window) {
  if (only_pads(window)) return source;
  Stream& stream = append(kind, {source});
  slide(stream, window);
  const auto area = static_cast<double>(kind == Kind::sum_pool ? element_count(window.kernel) : 1);
  for (Range& range : stream.ranges) range = range * area;
  return checked(stream);
}

Stream* Circuit::on_host(Stream::Kind kind, std::vector<Stream*> sources, const Numbers& operand) {
  if (!operand.empty() && all_equal_to(operand, kind == Kind::multiply ? 1 : 0)) return sources.front();
  Stream& stream = append(kind, std::move(sources));
  stream.on_host = true;
  stream.ranges.clear();
  stream.numbers.assign(operand.begin(), operand.end());
  return &stream;
}

}  // namespace onnxfit::finn
