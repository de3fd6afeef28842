#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "backends/finn/signal.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"

namespace onnxfit::finn {
namespace {

constexpr double largest_weight = 65535;
/// Each weight is an integer times a scale, rounded to float32 once or twice.
constexpr double weight_noise = 2.5e-7;
constexpr size_t most_partial_sums = 8;
/// Scales that differ by a power of two up to this one are absorbed into the weights.
constexpr int widest_shift = 8;

/// The float32 scale that gave these weights, if one did; else the unit that fits them best.
double true_unit(std::span<const double> weights, double unit) {
  double products = 0;
  double squares = 0;
  for (const double weight : weights) {
    const double code = std::nearbyint(weight / unit);
    products += code * weight;
    squares += code * code;
  }
  if (squares == 0) return unit;
  const auto nearest = static_cast<float>(products / squares);
  for (const double scale : {nearest, std::nextafter(nearest, 0.0F), std::nextafter(nearest, 2 * nearest)}) {
    const auto gives = [&](double weight) {
      return static_cast<float>(std::nearbyint(weight / unit) * scale) == weight;
    };
    if (std::ranges::all_of(weights, gives)) return scale;
  }
  return products / squares;
}

Floats weight_codes(const Numbers& columns, const Numbers& units) {
  const size_t rows = columns.size() / units.size();
  Floats codes(columns.size());
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = std::nearbyint(columns[i] / units[i / rows]) + 0.0;
  return codes;
}

/// Numbers each scale's family, within which ratios are small powers of two.
Ints families_of(const Numbers& scales) {
  std::map<double, std::vector<std::pair<int, int64_t>>> by_mantissa;
  Ints families;
  for (const double scale : scales) {
    int exponent = 0;
    auto& known = by_mantissa[std::frexp(std::abs(scale), &exponent)];
    const auto is_near = [&](const auto& family) { return std::abs(family.first - exponent) <= widest_shift; };
    const auto family = std::ranges::find_if(known, is_near);
    families.push_back(family == known.end() ? known.emplace_back(exponent, families.size()).second : family->second);
  }
  return families;
}

struct PartialSum {
  Floats weights;
  Numbers scales;
};

/// Splits each column by the families of the channels that it reads.
std::vector<PartialSum> partial_sums(const Signal& x, const Lane& lane, const Weights& weights, const Ints& channels) {
  const Ints families = families_of(lane.scales);
  const size_t columns = weights.units.size();
  std::vector<PartialSum> sums;
  for (size_t column = 0; column < columns; ++column) {
    const auto codes = std::span(weights.codes).subspan(column * weights.rows, weights.rows);
    Ints met;
    Numbers units;
    const auto for_each_weight = [&](const auto& visit) {
      for (int64_t row = 0; row < weights.rows; ++row) {
        const int64_t channel = channels[row];
        if (codes[row] == 0 || lane.scales[channel] == 0) continue;
        visit(codes[row], channel, static_cast<size_t>(std::ranges::find(met, families[channel]) - met.begin()));
      }
    };
    for_each_weight([&](float /*code*/, int64_t channel, size_t part) {
      const double size = std::abs(lane.scales[channel]);
      if (part == most_partial_sums) {
        throw Refusal{"the input's channels must share a few scales", missing_quantizer(x)};
      }
      if (part == met.size()) {
        met.push_back(families[channel]);
        units.push_back(size);
      }
      units[part] = std::min(units[part], size);
    });
    while (sums.size() < met.size()) sums.push_back({Floats(columns * x.channels(), 0), Numbers(columns, 0)});
    for (size_t part = 0; part < met.size(); ++part) sums[part].scales[column] = units[part] * weights.units[column];
    for_each_weight([&](float code, int64_t channel, size_t part) {
      sums[part].weights[(column * x.channels()) + channel] += code * lane.scales[channel] / units[part];
    });
  }
  return sums;
}

}  // namespace

Weights integer_weights(const Numbers& columns, int64_t rows, const std::string& name) {
  Weights weights{rows};
  for (size_t first = 0; first < columns.size(); first += rows) {
    const auto column = std::span(columns).subspan(first, rows);
    const std::optional<double> unit = common_unit(column, largest_weight, weight_noise);
    if (!unit) {
      throw Refusal{"weights must be quantized, with one scale per output channel or one in all",
                    fmt::format("{0} is not; a quantizer on {0} would fix it", in_quotes(name))};
    }
    weights.units.push_back(true_unit(column, *unit));
  }
  weights.codes = weight_codes(columns, weights.units);

  // A column of even numbers seems to have a scale of its own. One for all is better, if it is no wider.
  const Range room = datatype_range(hull(weights.codes));
  if (all_equal_to(weights.units, weights.units.front())) return weights;
  if (const std::optional<double> unit = common_unit(columns, magnitude(room), weight_noise)) {
    const Numbers units(weights.units.size(), true_unit(columns, *unit));
    Floats codes = weight_codes(columns, units);
    const bool was_bipolar = std::ranges::all_of(weights.codes, [](float code) { return std::abs(code) == 1; });
    if (datatype_range(hull(codes)) == room && !was_bipolar) return {rows, std::move(codes), units};
  }
  return weights;
}

Signal apply_weights(Circuit& circuit, const Signal& x, const Weights& weights, const Ints& channels) {
  const size_t columns = weights.units.size();
  Signal y{.biases = Numbers(columns, 0), .steps = std::vector<Steps>(columns), .trail = x.trail, .join = x.join};
  if (!all_equal_to(x.biases, 0)) {
    for (size_t i = 0; i < weights.codes.size(); ++i) {
      y.biases[i / weights.rows] += weights.codes[i] * x.biases[channels[i % weights.rows]];
    }
    for (size_t column = 0; column < columns; ++column) y.biases[column] *= weights.units[column];
  }
  for (const Lane& lane : x.lanes) {
    checkpoint();
    std::vector<PartialSum> sums = partial_sums(x, lane, weights, channels);
    for (PartialSum& sum : sums) {
      Stream* stream = circuit.matmul(lane.stream, std::move(sum.weights));
      y.lanes.push_back({stream, std::move(sum.scales), lane.name, lane.is_partial || sums.size() > 1});
    }
  }
  if (y.lanes.empty()) {
    y.lanes.push_back({circuit.matmul(x.lanes.front().stream, Floats(columns * x.channels(), 0)), Numbers(columns, 0)});
  }
  return y;
}

}  // namespace onnxfit::finn
