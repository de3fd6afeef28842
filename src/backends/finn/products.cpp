// The product of two signals, as in a squeeze-and-excite block.
#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/finn/signal.hpp"

namespace onnxfit::finn {
namespace {

/// The square of the sum of two such digits takes under 1024 thresholds.
constexpr int widest_digit = 5;

/// A sum of streams, each times one number.
using Terms = std::vector<std::pair<Stream*, double>>;

Stream* total_of(Circuit& circuit, const Terms& terms) {
  Stream* total = nullptr;
  for (const auto& [stream, weight] : terms) {
    Stream* term = circuit.multiply(stream, Numbers(stream->channels(), weight));
    total = total ? circuit.add(total, term) : term;
  }
  return total;
}

/// Thresholds that are the same in all channels. `first_input(level)` is the least input that reaches a level.
template <typename FirstInput>
Stream* lookup(Circuit& circuit, Stream* source, Range levels, const FirstInput& first_input) {
  Floats thresholds;
  for (int64_t channel = 0; channel < source->channels(); ++channel) {
    for (int step = 1; step <= width_of(levels); ++step) thresholds.push_back(first_input(levels.low + step));
  }
  return circuit.threshold(source, std::move(thresholds), levels, false);
}

Terms digits_of(Circuit& circuit, Stream* stream) {
  Terms digits;
  while (datatype_bits(hull(stream->ranges)) > widest_digit) {
    const Range range = hull(stream->ranges);
    const double weight = std::exp2(datatype_bits(range) - widest_digit + 1);
    const Range levels{std::min(0.0, std::floor(range.low / weight)), std::max(0.0, std::floor(range.high / weight))};
    Stream* digit = lookup(circuit, stream, levels, [&](double level) { return level * weight; });
    digits.emplace_back(digit, weight);
    stream = total_of(circuit, {{stream, 1}, {digit, -weight}});
    stream->ranges.assign(stream->channels(), {0, weight - 1});
  }
  digits.emplace_back(stream, 1);
  return digits;
}

/// Adds `sign * floor(n^2 / 4)`. That falls and then rises, so it is the difference of two threshold layers.
void add_quarter_square(Circuit& circuit, Terms& terms, Stream* n, double sign) {
  const Range range = hull(n->ranges);
  const auto root = [](double square) { return std::ceil(2 * std::sqrt(square)); };
  if (range.high > 1) terms.emplace_back(lookup(circuit, n, {0, std::floor(range.high * range.high / 4)}, root), sign);
  if (range.low < -1) {
    const Range levels{-std::floor(range.low * range.low / 4), 0};
    terms.emplace_back(lookup(circuit, n, levels, [&](double level) { return 1 - root(1 - level); }), -sign);
  }
}

Stream* with_product_ranges(Stream* product, const Stream& a, const Stream& b) {
  for (size_t i = 0; i < a.ranges.size(); ++i) product->ranges[i] = a.ranges[i] * b.ranges[i];
  return product;
}

/// Without a multiplier for streams, `a * b = floor((a + b)^2 / 4) - floor((a - b)^2 / 4)`, digit by digit.
Stream* multiply_streams(Circuit& circuit, Stream* a, Stream* b) {
  if (circuit.abilities.stream_products) return circuit.product(a, b);
  const Terms right = digits_of(circuit, b);
  Terms products;
  for (const auto& [x, x_weight] : digits_of(circuit, a)) {
    for (const auto& [y, y_weight] : right) {
      Terms squares;
      add_quarter_square(circuit, squares, circuit.add(x, y), 1);
      add_quarter_square(circuit, squares, total_of(circuit, {{x, 1}, {y, -1}}), -1);
      if (squares.empty()) squares.emplace_back(x, 0);
      products.emplace_back(with_product_ranges(total_of(circuit, squares), *x, *y), x_weight * y_weight);
    }
  }
  return with_product_ranges(total_of(circuit, products), *a, *b);
}

Numbers times(Numbers a, const Numbers& b) {
  std::ranges::transform(a, b, a.begin(), std::multiplies());
  return a;
}

}  // namespace

Signal multiply_signals(Circuit& circuit, Signal a, Signal b) {
  if (std::optional<Signal> product = as_one_function(a, b, Step::Kind::product)) return *std::move(product);
  for (Signal* side : {&a, &b}) *side = settle(circuit, std::move(*side));
  align(circuit, a, b);
  for (Signal* side : {&a, &b}) absorb_whole_biases(circuit, *side);

  Signal y{.view = a.view, .biases = times(a.biases, b.biases), .steps = a.steps, .trail = a.trail};
  y.trail.insert(y.trail.end(), b.trail.begin(), b.trail.end());
  for (const Lane& left : a.lanes) {
    for (const Lane& right : b.lanes) {
      y.lanes.push_back({multiply_streams(circuit, left.stream, right.stream), times(left.scales, right.scales),
                         left.name + " * " + right.name});
    }
  }
  for (const auto& [side, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    if (all_equal_to(other->biases, 0)) continue;
    for (const Lane& lane : side->lanes)
      y.lanes.push_back({lane.stream, times(lane.scales, other->biases), lane.name, true});
  }
  return y;
}

}  // namespace onnxfit::finn
