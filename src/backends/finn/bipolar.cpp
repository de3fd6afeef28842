// The three forms of a stream of -1 and 1: bits, BIPOLAR and INT2.
#include <algorithm>
#include <cmath>
#include <unordered_set>
#include <utility>

#include "backends/finn/design.hpp"

namespace onnxfit::finn {
namespace {

using Kind = Stream::Kind;

/// Streams that pass the same values on, and so share a datatype, and the layers that use those values.
struct Region {
  std::vector<Stream*> streams;
  /// Null for an exit.
  std::vector<Stream*> users;
};

Region region_of(Stream* first, const Wiring& wiring, std::unordered_set<const Stream*>& seen) {
  Region region;
  const auto include = [&](Stream* stream) {
    if (seen.insert(stream).second) region.streams.push_back(stream);
  };
  include(first);
  for (size_t next = 0; next < region.streams.size(); ++next) {
    const Stream* stream = region.streams[next];
    if (stream->passes_values_on()) std::ranges::for_each(stream->sources, include);
    for (Stream* reader : wiring.readers.at(stream)) {
      if (reader && reader->passes_values_on()) {
        include(reader);
      } else {
        region.users.push_back(reader);
      }
    }
  }
  return region;
}

bool has_no_zeros(const Stream* stream) {
  if (!stream->passes_values_on()) return stream->bipolar;
  return stream->kind != Kind::insert_zeros && !is_padded(stream->window);
}

/// Free-standing thresholds cannot scale their count, and Concat does not keep the datatype.
bool can_be_bipolar(const Stream* stream) {
  return stream->kind == Kind::threshold ? stream->follows_matrix || stream->on_host : stream->kind != Kind::concat;
}

/// Turns a sum of `count` products of -1 and 1 into the number of matches: `sum = 2 * matches - count`.
void count_matches(Circuit& circuit, Stream& product, const std::vector<Stream*>& readers) {
  const auto count = static_cast<double>(product.sources.front()->channels());
  product.kind = Kind::xnor;
  for (float& weight : product.numbers) weight = weight > 0 ? 1 : 0;
  const std::vector<Range> sums = std::exchange(product.ranges, {product.ranges.size(), {0, count}});
  if (readers.size() == 1 && readers[0] && readers[0]->kind == Kind::threshold) {
    for (float& threshold : readers[0]->numbers) threshold = std::ceil((threshold + count) / 2) + 0.0;
    return;
  }
  // The readers keep their source, which now gives the sum from the matches.
  Stream* matches = &circuit.streams.emplace_back(product);
  Stream* doubled = circuit.copy(matches);
  doubled->numbers.assign(sums.size(), 2);
  doubled->ranges.assign(sums.size(), {0, 2 * count});
  product.kind = Kind::offset;
  product.sources = {doubled};
  product.numbers.assign(sums.size(), -count);
  product.ranges = sums;
  doubled->on_host = product.on_host =
      std::ranges::all_of(readers, [](const Stream* reader) { return !reader || reader->on_host; });
}

void make_bits(Circuit& circuit, Stream& stream) {
  if (stream.kind == Kind::input) {
    stream.sources = {&circuit.streams.emplace_back(stream)};
    stream.kind = Kind::threshold;
    stream.numbers.assign(stream.channels(), 0);
    stream.levels = {0, 1};
  }
  stream.bipolar = false;
  stream.ranges.assign(stream.channels(), {0, 1});
  stream.datatype = {0, 1};
  if (!stream.hint) return;
  stream.hint->offset -= stream.hint->gain;
  stream.hint->gain *= 2;
}

/// Two equal thresholds take the level from -1 to 1 at once.
void make_signed(Stream& stream) {
  if (!std::exchange(stream.bipolar, false) || stream.kind != Kind::threshold) return;
  Floats doubled;
  for (const float threshold : stream.numbers) doubled.insert(doubled.end(), 2, threshold);
  stream.numbers = std::move(doubled);
  stream.levels = {-1, 1};
}

}  // namespace

void settle_bipolar(Design& design) {
  const Wiring wiring(design);
  // Samples that lie side by side put zeros among the weights.
  const bool is_one_sample = samples_per_pixel(wiring.streams) == 1;
  const auto has_sign_weights = [&](const Stream* user) {
    return is_one_sample && user && user->kind == Kind::matmul &&
           std::ranges::all_of(user->numbers, [](float weight) { return std::abs(weight) == 1; });
  };
  const auto takes_bipolar = [&](const Stream* user) {
    return !user || user->on_host || (user->kind == Kind::matmul && !has_sign_weights(user));
  };
  std::unordered_set<const Stream*> seen;
  for (Stream* first : wiring.streams) {
    if (!first->bipolar || seen.contains(first)) continue;
    const auto [streams, users] = region_of(first, wiring, seen);
    const bool is_two_valued = std::ranges::all_of(streams, has_no_zeros);
    if (is_two_valued && std::ranges::all_of(users, has_sign_weights)) {
      for (Stream* stream : streams) make_bits(design.circuit, *stream);
      for (Stream* user : users) count_matches(design.circuit, *user, wiring.readers.at(user));
    } else if (is_two_valued && std::ranges::all_of(users, takes_bipolar) &&
               std::ranges::all_of(streams, can_be_bipolar)) {
      for (Stream* stream : streams) stream->bipolar = true;
    } else {
      for (Stream* stream : streams) make_signed(*stream);
    }
  }
}

}  // namespace onnxfit::finn
