#include <algorithm>
#include <utility>

#include "backends/finn/design.hpp"

namespace onnxfit::finn {
namespace {

using Kind = Stream::Kind;

/// Its layer can be built with any datatype that holds its results.
bool has_free_datatype(const Stream& stream) {
  return !stream.on_host &&
         (stream.kind == Kind::matmul || stream.kind == Kind::multiply || stream.kind == Kind::offset);
}

Range hull_of_sources(const Stream& stream) {
  Range all = stream.sources.front()->datatype;
  for (const Stream* source : stream.sources) all = hull(all, source->datatype);
  return datatype_range(all);
}

Range datatype_for(const Stream& stream) {
  if (stream.bipolar) return {-1, 1};
  if (stream.passes_values_on()) return hull_of_sources(stream);
  if (stream.kind == Kind::sum_pool) return code_range(pool_sum_bits(stream), stream.sources[0]->datatype.low < 0);
  const Range values = stream.kind == Kind::threshold ? stream.levels : hull(stream.ranges);
  // FINN's matrix layers take BINARY only as the bits of an XnorPopcountMatMul.
  return datatype_range(datatype_bits(values) == 1 ? Range{0, 3} : values);
}

/// FINN's main branch adds and concatenates only streams of one datatype. Its own inference widens all
/// arithmetic to 32 bits, so the lanes also come from arithmetic all alike, or not at all.
void match_lanes(Circuit& circuit, Stream& join, const Wiring& wiring) {
  const Range common = hull_of_sources(join);
  const auto is_settled = [&](const Stream* lane) {
    return lane->datatype == common && lane->kind != Kind::add && lane->kind != Kind::product &&
           !has_free_datatype(*lane);
  };
  if (std::ranges::all_of(join.sources, is_settled)) return;
  for (Stream*& lane : join.sources) {
    if (!has_free_datatype(*lane) || wiring.forks(lane)) lane = circuit.copy(lane);
    lane->datatype = common;
  }
}

/// Free-standing thresholds search a table with a step for each value of their datatype, and those fused
/// with an XnorPopcountMatMul start from its lowest value whatever their `out_bias`.
void fill_levels(Stream& stream) {
  const bool may_be_partial = stream.follows_matrix && stream.sources.front()->kind != Kind::xnor;
  if (stream.on_host || stream.bipolar || may_be_partial || stream.levels == stream.datatype) return;
  const Range inputs = hull(stream.sources.front()->ranges);
  const Range used = hull(stream.numbers);
  const auto width = static_cast<int64_t>(width_of(stream.levels));
  const auto below = static_cast<size_t>(stream.levels.low - stream.datatype.low);
  const auto above = static_cast<size_t>(stream.datatype.high - stream.levels.high);
  Floats filled;
  for (auto row = stream.numbers.begin(); row != stream.numbers.end(); row += width) {
    filled.insert(filled.end(), below, outward_float(std::min(used.low, inputs.low)));
    filled.insert(filled.end(), row, row + width);
    filled.insert(filled.end(), above, outward_float(std::max(used.high, inputs.high + 1)));
  }
  stream.numbers = std::move(filled);
  stream.levels = stream.datatype;
}

}  // namespace

int pool_sum_bits(const Stream& pool) {
  const double widest = width_of(pool.sources.front()->datatype);
  return datatype_bits({0, widest * static_cast<double>(element_count(pool.window.kernel))});
}

void choose_datatypes(Design& design) {
  Circuit& circuit = design.circuit;
  const Wiring wiring(design);
  for (Stream* stream : wiring.streams) {
    if (stream->ranges.empty()) continue;
    if (!stream->on_host && !circuit.abilities.mixed_datatypes) {
      Stream*& source = stream->sources.front();
      if (stream->kind == Kind::add || stream->kind == Kind::concat) {
        match_lanes(circuit, *stream, wiring);
      } else if (source->kind == Kind::add && (stream->passes_values_on() || stream->kind == Kind::sum_pool)) {
        // That branch's adders choose their own datatype, and its windows and pools do not follow them.
        const Range datatype = source->datatype;
        source = circuit.copy(source);
        source->datatype = datatype;
      }
    }
    // Bits have theirs already.
    if (width_of(stream->datatype) == 0) stream->datatype = datatype_for(*stream);
    if (stream->kind == Kind::threshold) fill_levels(*stream);
  }
}

}  // namespace onnxfit::finn
