#include "backends/finn/tidy.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>

namespace onnxfit::finn {
namespace {

using Kind = Stream::Kind;
using Readers = std::unordered_map<const Stream*, int>;

Readers count_readers(const Design& design) {
  Readers readers;
  for (const Exit& exit : design.exits) ++readers[exit.stream];
  for (auto stream = design.circuit.streams.rbegin(); stream != design.circuit.streams.rend(); ++stream) {
    if (!readers.contains(&*stream)) continue;
    for (const Stream* source : stream->sources) ++readers[source];
  }
  return readers;
}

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
  const Interval amount = hull(sum.numbers);
  if (amount.width() != 0 || threshold.bipolar) return;
  // FINN takes a signed output to start below zero, so the levels must not reach further than the codes.
  const Interval levels = threshold.levels + amount;
  if (datatype_range(levels) != datatype_range(hull(sum.ranges))) return;
  sum.levels = levels;
  if (!sum.hint && threshold.hint) {
    sum.hint = threshold.hint;
    sum.hint->offset -= amount.low * sum.hint->gain;
  }
  take_over(sum, threshold);
}

bool passes_values_on(const Stream& stream) {
  return stream.kind == Kind::window || stream.kind == Kind::max_pool || stream.kind == Kind::upsample ||
         stream.kind == Kind::concat;
}

/// BIPOLAR has no zero, so what is padded later must have another type from the start.
void settle_bipolar(const std::vector<Stream*>& streams) {
  for (auto reader = streams.rbegin(); reader != streams.rend(); ++reader) {
    if (!passes_values_on(**reader) || (!(*reader)->needs_zero && !is_padded((*reader)->window))) continue;
    for (Stream* source : (*reader)->sources) source->needs_zero = true;
  }
  for (Stream* stream : streams) {
    if (passes_values_on(*stream)) stream->bipolar = std::ranges::all_of(stream->sources, &Stream::is_one_bit);
  }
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

std::vector<Stream*> live_streams(Design& design, const Readers& readers) {
  std::vector<Stream*> streams;
  for (Stream& stream : design.circuit.streams) {
    if (readers.contains(&stream)) streams.push_back(&stream);
  }
  return streams;
}

}  // namespace

std::vector<Stream*> tidy(Design& design) {
  Readers readers = count_readers(design);
  for (Stream* stream : live_streams(design, readers)) {
    if (stream->on_host || readers.at(stream->sources.front()) > 1) continue;
    Stream& source = *stream->sources.front();
    if (stream->kind == Kind::multiply && source.kind == Kind::matmul) fold_signs(*stream, source);
    if (stream->kind == Kind::offset && source.kind == Kind::threshold) fold_offset(*stream, source);
  }

  readers = count_readers(design);
  const std::vector<Stream*> streams = live_streams(design, readers);
  settle_bipolar(streams);
  for (Stream* stream : streams) {
    if (stream->on_host) continue;
    Stream& source = *stream->sources.front();
    if (readers.at(&source) > 1) continue;
    if (stream->kind == Kind::matmul && is_depthwise(*stream)) stream->depthwise = source.depthwise = true;
    stream->follows_matrix = source.kind == Kind::matmul && !source.depthwise;
  }
  return streams;
}

}  // namespace onnxfit::finn
