#include "backends/finn/thresholds.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "backends/finn/multipliers.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"

namespace onnxfit::finn {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double most_levels = 65535;
constexpr double most_thresholds = 1U << 26U;
/// Relative to a sum's largest size: what double arithmetic blurs, and what float32 does.
constexpr double double_noise = 1e-13;
constexpr double float_noise = 1e-6;
/// Whatever the sum's size, more than this part of a step is not called rounding.
constexpr double step_noise = 1e-4;

/// Doubles and these integers have the same order. The map is its own inverse.
int64_t flip_negatives(int64_t bits) { return bits < 0 ? std::numeric_limits<int64_t>::min() - bits : bits; }

/// The least number within `reach` of zero for which a monotone test holds.
template <typename Test>
double first_passing(double reach, const Test& passes) {
  if (passes(-reach)) return -infinity;
  if (!passes(reach)) return infinity;
  const auto number = [](int64_t rank) { return std::bit_cast<double>(flip_negatives(rank)); };
  const bool is_positive = !passes(0.0);
  int64_t low = is_positive ? 0 : flip_negatives(std::bit_cast<int64_t>(-reach));
  int64_t high = is_positive ? std::bit_cast<int64_t>(reach) : 0;
  while (high - low > 1) {
    const int64_t middle = low + ((high - low) / 2);
    (passes(number(middle)) ? high : low) = middle;
  }
  return number(high);
}

Comparison comparison_of(const Signal& x, int64_t channel, double direction) {
  Comparison comparison{.bias = x.biases[channel] * direction};
  for (const Lane& lane : x.lanes) {
    comparison.terms.push_back({lane.scales[channel] * direction, lane.stream->ranges[channel]});
  }
  return comparison;
}

/// The distance between boundaries, or half the extent if there is only one.
double step_size(const Comparison& comparison) {
  double step = comparison.extent().width() / 2;
  for (size_t i = 1; i < comparison.boundaries.size(); ++i) {
    const double gap = comparison.boundaries[i] - comparison.boundaries[i - 1];
    if (gap > 0) step = std::min(step, gap);
  }
  return step;
}

bool is_only_rounding(const Comparison& comparison, double error) {
  double largest = 0;
  for (const Comparison::Term& term : comparison.terms) largest += std::abs(term.scale) * term.range.magnitude();
  return error <= float_noise * largest && error <= step_noise * step_size(comparison);
}

Refusal too_wide(const Signal& x, JoinBudget budget, std::optional<double> error) {
  Strings lanes;
  const Lane* widest = &x.lanes.front();
  for (const Lane& lane : x.lanes) {
    const Interval range = hull(lane.stream->ranges);
    lanes.push_back(
        fmt::format("{}{} in {} bits", lane.is_partial ? "part of " : "", in_quotes(lane.name), datatype_bits(range)));
    if (range.width() > hull(widest->stream->ranges).width()) widest = &lane;
  }
  const auto partial = std::ranges::find(x.lanes, true, &Lane::is_partial);
  const std::string cure = partial == x.lanes.end()
                               ? "a narrow quantizer on " + in_quotes(widest->name)
                               : "a quantizer with one scale and no offset on " + in_quotes(partial->name);
  const std::string way_out = error ? fmt::format(", and --approximate accepts errors near {:.2g} steps", *error) : "";
  return {fmt::format("the join before it must have exact multipliers within {} bits", budget.bits),
          fmt::format("{} adds {}; {} would fix it{}", x.join ? x.join->label() : "it", join(lanes, " and "), cure,
                      way_out)};
}

/// All channels of a join and its quantizer, in integers.
struct Solution {
  std::vector<Numbers> multipliers;
  Floats thresholds;
  double error_in_steps = 0;
  /// At the quantizer's input.
  double error = 0;
  bool approximate = false;
};

void record_error(Solution& solution, const Comparison& comparison, double error, const Steps& steps, double sign) {
  solution.error_in_steps = std::max(solution.error_in_steps, error / step_size(comparison));
  for (const double boundary : comparison.boundaries) {
    if (!std::isfinite(boundary)) continue;
    for (const double side : {-error, error}) {
      const double moved = evaluate(steps, sign * (boundary + side)) - evaluate(steps, sign * boundary);
      solution.error = std::max(solution.error, std::abs(moved));
    }
  }
}

/// A threshold that lies outside the sums must stay there when it is stored.
float outward_float(double value) {
  const auto nearest = static_cast<float>(value);
  return std::abs(nearest) < std::abs(value) ? std::nextafter(nearest, 2 * nearest) : nearest;
}

Solution solve(const Signal& x, const Staircase& staircase, JoinBudget budget) {
  const double limit = std::exp2(budget.bits - 1);
  Solution solution{std::vector<Numbers>(x.lanes.size())};
  for (int64_t channel = 0; channel < x.channels(); ++channel) {
    checkpoint();
    Comparison comparison = comparison_of(x, channel, staircase.directions[channel]);
    comparison.boundaries = staircase.boundaries[channel];
    // Once one channel has defeated the search, the others are not worth its time.
    const bool is_hopeless = solution.error_in_steps > 0 && x.lanes.size() > 2;
    std::optional<IntegerForm> form = is_hopeless ? std::nullopt : exact_form(comparison, limit);
    if (!form) form = nearest_form(comparison, limit);
    if (!form) throw too_wide(x, budget, std::nullopt);
    if (!is_only_rounding(comparison, form->error)) {
      if (!budget.approximate) throw too_wide(x, budget, form->error / step_size(comparison));
      solution.approximate = true;
    }
    if (form->error > 0)
      record_error(solution, comparison, form->error, x.steps[channel], staircase.directions[channel]);
    // A constant channel may as well keep its integers, which can save the multiplication.
    if (x.lanes.size() == 1 && form->multipliers.front() == 0) {
      const Interval range = comparison.terms.front().range;
      form->multipliers.front() = 1;
      for (double& threshold : form->thresholds) threshold = threshold <= 0 ? range.low : range.high + 1;
    }
    for (size_t lane = 0; lane < x.lanes.size(); ++lane) solution.multipliers[lane].push_back(form->multipliers[lane]);
    for (const double threshold : form->thresholds) solution.thresholds.push_back(outward_float(threshold));
  }
  return solution;
}

/// The levels that thresholds give at the two ends of each channel's range.
std::vector<Interval> reached_levels(const Stream& input, const Floats& thresholds, Interval levels) {
  const auto steps = static_cast<size_t>(levels.width());
  std::vector<Interval> reached;
  for (const Interval& range : input.ranges) {
    const auto row = std::span(thresholds).subspan(reached.size() * steps, steps);
    const auto level = [&](double value) {
      return levels.low + static_cast<double>(std::ranges::upper_bound(row, value) - row.begin());
    };
    reached.push_back({level(range.low), level(range.high)});
  }
  return reached;
}

/// What thresholds add to each channel, if that is all they do.
std::optional<Numbers> mere_shifts(const Stream& input, const Floats& thresholds, Interval levels) {
  const std::vector<Interval> reached = reached_levels(input, thresholds, levels);
  Numbers shifts;
  for (size_t channel = 0; channel < reached.size(); ++channel) {
    const Interval range = input.ranges[channel];
    if (reached[channel].width() != range.width()) return std::nullopt;
    const auto first =
        static_cast<size_t>((static_cast<double>(channel) * levels.width()) + reached[channel].low - levels.low);
    for (int step = 0; step < range.width(); ++step) {
      if (thresholds[first + step] != range.low + step + 1) return std::nullopt;
    }
    shifts.push_back(reached[channel].low - range.low);
  }
  return shifts;
}

}  // namespace

Staircase staircase_of(const Quantizer& quantizer, const Numbers& which, const std::vector<Steps>& steps,
                       const std::vector<Interval>& extents, bool as_float) {
  const double reach = hull(extents).magnitude();
  if (!std::isfinite(reach)) throw Refusal{"scales and biases must be finite", ""};
  Staircase staircase;
  Numbers slacks;
  const auto level = [&](size_t channel, double x) {
    const Quantizer::Channel& parameters = quantizer.channels[static_cast<size_t>(which[channel])];
    return quantizer.level(parameters, evaluate(steps[channel], x, as_float), {as_float, slacks[channel]});
  };
  std::vector<Interval> reached;
  for (size_t channel = 0; channel < which.size(); ++channel) {
    const double size = std::abs(evaluate(steps[channel], reach)) + std::abs(evaluate(steps[channel], -reach));
    slacks.push_back(as_float ? 0 : double_noise * size);
    const double scale = quantizer.channels[static_cast<size_t>(which[channel])].scale;
    staircase.directions.push_back(direction(steps[channel]) * std::copysign(1.0, scale));
    const auto [least, most] =
        std::minmax({level(channel, extents[channel].low), level(channel, extents[channel].high)});
    reached.push_back({least, most});
  }

  // FINN expects a step for every value of the output's datatype.
  const Interval all = hull(reached).width() <= most_levels ? datatype_range(hull(reached)) : hull(reached);
  Interval& levels = staircase.levels;
  levels = {std::max(all.low, quantizer.levels.low), std::min(all.high, quantizer.levels.high)};
  levels.high = std::max(levels.high, levels.low + 1);
  if (levels.width() > most_levels || levels.width() * static_cast<double>(which.size()) > most_thresholds) {
    throw Refusal{
        "a quantizer becomes one threshold per level, so it must be narrow",
        fmt::format("this one has {} levels in each of {}", levels.width() + 1, count_of(which.size(), "channel"))};
  }
  for (size_t channel = 0; channel < which.size(); ++channel) {
    checkpoint();
    const bool repeats = channel > 0 && which[channel] == which[channel - 1] && steps[channel] == steps[channel - 1];
    Numbers row = repeats ? staircase.boundaries.back() : Numbers();
    for (int step = 1; !repeats && step <= levels.width(); ++step) {
      const double sign = staircase.directions[channel];
      row.push_back(first_passing(reach, [&](double x) { return level(channel, sign * x) >= levels.low + step; }));
    }
    staircase.boundaries.push_back(std::move(row));
  }
  return staircase;
}

Signal dequantized(Stream* codes, View view, const Quantizer& quantizer, const Numbers& which) {
  Signal y = signal_of(codes, std::move(view));
  for (size_t channel = 0; channel < which.size(); ++channel) {
    const Quantizer::Channel& parameters = quantizer.channels[static_cast<size_t>(which[channel])];
    y.lanes.front().scales[channel] = parameters.out_scale;
    y.biases[channel] = parameters.out_bias;
  }
  return y;
}

Quantized quantize(Circuit& circuit, Signal x, const Quantizer& quantizer, JoinBudget budget) {
  if (x.lanes.size() > 2) x = merge_lanes(circuit, std::move(x));
  const Numbers which = spread(circuit, x, quantizer.dims, run_indices(quantizer.channels));
  std::vector<Interval> extents;
  for (int64_t channel = 0; channel < x.channels(); ++channel) extents.push_back(comparison_of(x, channel, 1).extent());
  const bool requantizes = x.lanes.size() == 1 && x.lanes.front().stream->holds_codes();
  const Staircase staircase = staircase_of(quantizer, which, x.steps, extents, requantizes);
  Solution solution = solve(x, staircase, budget);

  Stream* sum = weighted_sum(circuit, x, solution.multipliers);
  if (x.lanes.size() > 1) {
    sum->join->error = solution.error_in_steps;
    sum->join->approximate = solution.approximate;
  }
  if (requantizes && !quantizer.bipolar) {
    if (const std::optional<Numbers> shifts = mere_shifts(*sum, solution.thresholds, staircase.levels)) {
      Signal y = dequantized(sum, x.view, quantizer, which);
      for (size_t channel = 0; channel < which.size(); ++channel) {
        y.biases[channel] += (*shifts)[channel] * y.lanes.front().scales[channel];
      }
      return {std::move(y)};
    }
  }
  Stream* codes = circuit.threshold(sum, std::move(solution.thresholds), staircase.levels, quantizer.bipolar);
  if (!quantizer.bipolar) codes->ranges = reached_levels(*sum, codes->numbers, staircase.levels);
  // A bipolar MultiThreshold's own code is its count.
  const bool counts = quantizer.bipolar && quantizer.kind == Quantizer::Kind::thresholds;
  return {dequantized(codes, x.view, quantizer, which),
          Hint{.gain = counts ? 0.5 : 1, .offset = counts ? 0.5 : 0, .error = solution.error}};
}

}  // namespace onnxfit::finn
