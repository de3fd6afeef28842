#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/finn/design.hpp"

namespace onnxfit::finn {
namespace {

using Kind = Stream::Kind;

/// Makes `stream` compute what its source did, so that the source is no longer needed.
void take_over(Stream& stream, Stream& source) {
  stream.kind = source.kind;
  stream.sources = source.sources;
  stream.numbers = std::move(source.numbers);
  stream.name = source.name;
  stream.origin = source.origin;
  stream.on_host = source.on_host;
}

void fold_signs(Stream& product, Stream& matmul) {
  if (!std::ranges::all_of(product.numbers, [](float factor) { return std::abs(factor) == 1; })) return;
  Floats weights = matmul.numbers;
  const size_t rows = weights.size() / product.numbers.size();
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = (weights[i] * product.numbers[i / rows]) + 0.0F;
  // The lowest weight of a full range has no negative. A wider memory would cost more than the multiplier.
  if (datatype_bits(hull(weights)) > datatype_bits(hull(matmul.numbers))) return;
  take_over(product, matmul);
  product.numbers = std::move(weights);
}

void fold_offset(Stream& sum, Stream& threshold) {
  const Range amount = hull(sum.numbers);
  if (width_of(amount) != 0 || threshold.bipolar) return;
  // FINN takes a signed output to start below zero, so the levels must not reach further than the codes.
  const Range levels = threshold.levels + amount;
  if (datatype_range(levels) != datatype_range(hull(sum.ranges))) return;
  sum.levels = levels;
  if (!sum.hint && threshold.hint) {
    sum.hint = threshold.hint;
    sum.hint->offset -= amount.low * sum.hint->gain;
  }
  take_over(sum, threshold);
}

/// Whether each output reads only its own channel of a window.
bool is_depthwise(const Stream& matmul) {
  const Stream& window = *matmul.sources.front();
  const auto channels = static_cast<size_t>(matmul.channels());
  if (window.kind != Kind::window || window.sources.front()->channels() != matmul.channels() || channels == 1) {
    return false;
  }
  for (size_t i = 0; i < matmul.numbers.size(); ++i) {
    if (matmul.numbers[i] != 0 && i % channels != i / window.channels()) return false;
  }
  return true;
}

void fold_constants(const Wiring& wiring) {
  for (Stream* stream : wiring.streams) {
    if (stream->on_host || wiring.forks(stream->sources.front())) continue;
    Stream& source = *stream->sources.front();
    if (stream->kind == Kind::multiply && source.kind == Kind::matmul) fold_signs(*stream, source);
    if (stream->kind == Kind::offset && source.kind == Kind::threshold) fold_offset(*stream, source);
  }
}

/// Has the readers that pass a test read one copy of the stream.
template <typename Test>
void divert(Design& design, Stream* stream, std::vector<Stream*>& readers, const Test& test) {
  Stream* copy = design.circuit.copy(stream);
  for (Stream*& reader : readers) {
    if (!test(reader)) continue;
    if (reader) std::ranges::replace(reader->sources, stream, copy);
    for (Exit& exit : design.exits) {
      if (!reader && exit.stream == stream) exit.stream = copy;
    }
    reader = copy;
  }
}

/// FINN's main branch duplicates a stream only between two of its layers. And all versions fuse
/// thresholds with the matrix product that they read, even if that has other readers.
void move_forks(Design& design) {
  const auto on_host = [](const Stream* reader) { return !reader || reader->on_host; };
  const auto on_device = [&](const Stream* reader) { return !on_host(reader); };
  const auto fuses = [](const Stream* reader) { return reader && reader->kind == Kind::threshold; };
  Wiring wiring(design);
  for (Stream* stream : wiring.streams) {
    std::vector<Stream*>& readers = wiring.readers.at(stream);
    if (readers.size() == 1) continue;
    if (stream->on_host) {
      if (std::ranges::count_if(readers, on_device) > 1) divert(design, stream, readers, on_device);
      continue;
    }
    if (stream->kind == Kind::matmul && std::ranges::any_of(readers, fuses)) divert(design, stream, readers, fuses);
    if (std::ranges::any_of(readers, on_host) && std::ranges::any_of(readers, on_device)) {
      divert(design, stream, readers, on_host);
    }
  }
}

void mark_layers(const Wiring& wiring) {
  for (Stream* stream : wiring.streams) {
    if (stream->on_host || wiring.forks(stream->sources.front())) continue;
    Stream& source = *stream->sources.front();
    if (stream->kind == Kind::matmul && is_depthwise(*stream)) stream->depthwise = source.depthwise = true;
    stream->follows_matrix = source.kind == Kind::matmul && !source.depthwise;
  }
}

}  // namespace

std::vector<Stream*> tidy(Design& design) {
  fold_constants(Wiring(design));
  move_forks(design);
  mark_layers(Wiring(design));
  settle_bipolar(design);
  choose_datatypes(design);
  return Wiring(design).streams;
}

}  // namespace onnxfit::finn
