#include "backends/finn/thresholds.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/finn/multipliers.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"

namespace onnxfit::finn {
namespace {

/// What float32 blurs, relative to a sum's largest size.
constexpr double float_noise = 1e-6;
/// Whatever the sum's size, more than this part of a step is not called rounding.
constexpr double step_noise = 1e-4;

Comparison comparison_of(const Signal& x, int64_t channel, double direction) {
  Comparison comparison{.bias = x.biases[channel] * direction};
  for (const Lane& lane : x.lanes) {
    comparison.terms.push_back({lane.scales[channel] * direction, lane.stream->ranges[channel]});
  }
  return comparison;
}

/// The distance between boundaries, or half the extent if there is only one.
double step_size(const Comparison& comparison) {
  double step = width_of(comparison.extent()) / 2;
  for (size_t i = 1; i < comparison.boundaries.size(); ++i) {
    const double gap = comparison.boundaries[i] - comparison.boundaries[i - 1];
    if (gap > 0) step = std::min(step, gap);
  }
  return step;
}

bool is_only_rounding(const Comparison& comparison, double error) {
  double largest = 0;
  for (const Comparison::Term& term : comparison.terms) largest += std::abs(term.scale) * magnitude(term.range);
  return error <= float_noise * largest && error <= step_noise * step_size(comparison);
}

Refusal too_wide(const Signal& x, JoinBudget budget, std::optional<double> error) {
  Strings lanes;
  const Lane* widest = &x.lanes.front();
  for (const Lane& lane : x.lanes) {
    const Range range = hull(lane.stream->ranges);
    lanes.push_back(
        fmt::format("{}{} in {} bits", lane.is_partial ? "part of " : "", in_quotes(lane.name), datatype_bits(range)));
    if (width_of(range) > width_of(hull(widest->stream->ranges))) widest = &lane;
  }
  const auto partial = std::ranges::find(x.lanes, true, &Lane::is_partial);
  const std::string remedy = partial == x.lanes.end()
                                 ? "a narrow quantizer on " + in_quotes(widest->name)
                                 : "a quantizer with one scale and no offset on " + in_quotes(partial->name);
  const std::string way_out = error ? fmt::format(", and --approximate accepts errors near {:.2g} steps", *error) : "";
  return {fmt::format("the join before it must have exact multipliers within {} bits", budget.bits),
          fmt::format("{} adds {}; {} would fix it{}", x.join ? x.join->label() : "it", join(lanes, " and "), remedy,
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
      const Range range = comparison.terms.front().range;
      form->multipliers.front() = 1;
      for (double& threshold : form->thresholds) threshold = threshold <= 0 ? range.low : range.high + 1;
    }
    for (size_t lane = 0; lane < x.lanes.size(); ++lane) solution.multipliers[lane].push_back(form->multipliers[lane]);
    for (const double threshold : form->thresholds) solution.thresholds.push_back(outward_float(threshold));
  }
  return solution;
}

/// The levels that thresholds give at the two ends of each channel's range.
std::vector<Range> reached_levels(const Stream& input, const Floats& thresholds, Range levels) {
  const auto steps = static_cast<size_t>(width_of(levels));
  std::vector<Range> reached;
  for (const Range& range : input.ranges) {
    const auto row = std::span(thresholds).subspan(reached.size() * steps, steps);
    const auto level = [&](double value) {
      return levels.low + static_cast<double>(std::ranges::upper_bound(row, value) - row.begin());
    };
    reached.push_back({level(range.low), level(range.high)});
  }
  return reached;
}

/// What thresholds add to each channel, if that is all they do.
std::optional<Numbers> mere_shifts(const Stream& input, const Floats& thresholds, Range levels) {
  const std::vector<Range> reached = reached_levels(input, thresholds, levels);
  Numbers shifts;
  for (size_t channel = 0; channel < reached.size(); ++channel) {
    const Range range = input.ranges[channel];
    if (width_of(reached[channel]) != width_of(range)) return std::nullopt;
    const auto first =
        static_cast<size_t>((static_cast<double>(channel) * width_of(levels)) + reached[channel].low - levels.low);
    for (int step = 0; step < width_of(range); ++step) {
      if (thresholds[first + step] != range.low + step + 1) return std::nullopt;
    }
    shifts.push_back(reached[channel].low - range.low);
  }
  return shifts;
}

/// Whether float32 holds every value of a signal before its steps, as with power-of-two scales.
bool is_exact_in_float(const Signal& x) {
  if (x.lanes.size() > 1) return false;
  for (int64_t channel = 0; channel < x.channels(); ++channel) {
    const Range extent = comparison_of(x, channel, 1).extent();
    const double unit = std::abs(x.lanes.front().scales[channel]);
    for (const double value : {extent.low, extent.low + unit, extent.high - unit, extent.high}) {
      if (static_cast<float>(value) != value) return false;
    }
  }
  return true;
}

/// Thresholds whose level starts from `starts` in each channel, and goes up by one at each of its row.
Stream* counter(Circuit& circuit, Stream* sum, const Numbers& starts, const std::vector<Floats>& rows) {
  std::vector<Range> reached;
  for (size_t channel = 0; channel < rows.size(); ++channel) {
    reached.push_back({starts[channel], starts[channel] + static_cast<double>(rows[channel].size())});
  }
  Range levels = hull(reached);
  levels.high = std::max(levels.high, levels.low + 1);
  Floats thresholds;
  for (size_t channel = 0; channel < rows.size(); ++channel) {
    const Range range = sum->ranges[channel];
    thresholds.insert(thresholds.end(), static_cast<size_t>(starts[channel] - levels.low), outward_float(range.low));
    thresholds.insert(thresholds.end(), rows[channel].begin(), rows[channel].end());
    thresholds.resize((channel + 1) * static_cast<size_t>(width_of(levels)), outward_float(range.high + 1));
  }
  Stream* counts = circuit.threshold(sum, std::move(thresholds), levels, false);
  counts->ranges = std::move(reached);
  return counts;
}

/// A level that goes up and down is the rises that the sum has passed, less the falls.
Stream* rises_less_falls(Circuit& circuit, Stream* sum, const Staircase& staircase, const Floats& thresholds) {
  std::vector<Floats> rises;
  std::vector<Floats> falls;
  Numbers rise_starts;
  Numbers fall_starts;
  auto next = thresholds.begin();
  for (const Staircase::Course& course : staircase.courses) {
    rises.emplace_back();
    falls.emplace_back();
    for (const bool goes_up : course.rises) (goes_up ? rises : falls).back().push_back(*next++);
    // The falls count up to zero, which keeps the rises of a valley within the quantizer's own levels.
    fall_starts.push_back(0.0 - static_cast<double>(falls.back().size()));
    rise_starts.push_back(course.first_level + fall_starts.back());
  }
  Stream* levels = counter(circuit, sum, rise_starts, rises);
  if (all_equal_to(fall_starts, 0)) return levels;
  levels = circuit.add(levels, circuit.multiply(counter(circuit, sum, fall_starts, falls), Numbers(falls.size(), -1)));
  for (size_t channel = 0; channel < falls.size(); ++channel)
    levels->ranges[channel] = staircase.courses[channel].reached;
  levels->gives_codes = true;
  return levels;
}

Stream* codes_of(Circuit& circuit, Stream* sum, const Staircase& staircase, Floats thresholds, bool bipolar) {
  if (!staircase.courses.empty()) {
    Stream* levels = rises_less_falls(circuit, sum, staircase, thresholds);
    return bipolar ? circuit.threshold(levels, Floats(sum->channels(), 1), {0, 1}, true) : levels;
  }
  Stream* codes = circuit.threshold(sum, std::move(thresholds), staircase.levels, bipolar);
  if (!bipolar) codes->ranges = reached_levels(*sum, codes->numbers, staircase.levels);
  return codes;
}

}  // namespace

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
  std::vector<Range> extents;
  for (int64_t channel = 0; channel < x.channels(); ++channel) extents.push_back(comparison_of(x, channel, 1).extent());
  const bool requantizes = x.lanes.size() == 1 && x.lanes.front().stream->holds_codes();
  // HardSwish of round numbers lands on boundaries, and float32 then decides the side.
  const bool as_float = requantizes || (!x.is_monotone() && is_exact_in_float(x));
  const Staircase staircase = staircase_of(quantizer, which, x.steps, extents, as_float);
  Solution solution = solve(x, staircase, budget);

  Stream* sum = weighted_sum(circuit, x, solution.multipliers);
  if (x.lanes.size() > 1) {
    sum->join->error = solution.error_in_steps;
    sum->join->approximate = solution.approximate;
  }
  if (requantizes && !quantizer.bipolar && x.is_monotone()) {
    if (const std::optional<Numbers> shifts = mere_shifts(*sum, solution.thresholds, staircase.levels)) {
      Signal y = dequantized(sum, x.view, quantizer, which);
      for (size_t channel = 0; channel < which.size(); ++channel) {
        y.biases[channel] += (*shifts)[channel] * y.lanes.front().scales[channel];
      }
      return {std::move(y)};
    }
  }
  Stream* codes = codes_of(circuit, sum, staircase, std::move(solution.thresholds), quantizer.bipolar);
  // A bipolar MultiThreshold's own code is its count.
  const bool counts = quantizer.bipolar && quantizer.kind == Quantizer::Kind::thresholds;
  return {dequantized(codes, x.view, quantizer, which),
          Hint{.gain = counts ? 0.5 : 1, .offset = counts ? 0.5 : 0, .error = solution.error}};
}

}  // namespace onnxfit::finn
