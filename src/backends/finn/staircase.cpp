#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "backends/finn/circuit.hpp"
#include "backends/finn/steps.hpp"
#include "backends/finn/thresholds.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"

namespace onnxfit::finn {
namespace {

constexpr double most_levels = 65535;
constexpr double most_thresholds = 1U << 26U;
/// What double arithmetic blurs, relative to a sum's largest size.
constexpr double sum_noise = 1e-13;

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

void require_few(double steps, size_t channels) {
  if (steps <= most_levels && steps * static_cast<double>(channels) <= most_thresholds) return;
  throw Refusal{"a quantizer becomes one threshold per level, so it must be narrow",
                fmt::format("this one has {} levels in each of {}", steps + 1, count_of(channels, "channel"))};
}

/// Adds a channel whose level is monotone between each of these ascending points and the next.
template <typename Level>
void add_course(Staircase& staircase, const Numbers& points, const Level& level, size_t channels) {
  const double reach = magnitude(Range{points.front(), points.back()});
  Numbers& boundaries = staircase.boundaries.emplace_back();
  double now = level(points.front());
  Staircase::Course course{.first_level = now, .reached = {now, now}};
  for (size_t piece = 1; piece < points.size(); ++piece) {
    const double last = level(points[piece]);
    const double sign = last > now ? 1 : -1;
    require_few(static_cast<double>(boundaries.size()) + std::abs(last - now), channels);
    while (now != last) {
      now += sign;
      boundaries.push_back(first_passing(reach, [&](double x) {
        return x >= points[piece] || (x > points[piece - 1] && sign * (level(x) - now) >= 0);
      }));
      course.rises.push_back(sign > 0);
    }
    course.reached = hull(course.reached, {last, last});
  }
  staircase.levels = staircase.courses.empty() ? course.reached : hull(staircase.levels, course.reached);
  require_few(width_of(staircase.levels), channels);
  staircase.courses.push_back(std::move(course));
  staircase.directions.push_back(1);
}

}  // namespace

Staircase staircase_of(const Quantizer& quantizer, const Numbers& which, const std::vector<Steps>& steps,
                       const std::vector<Range>& extents, bool as_float) {
  const double reach = magnitude(hull(extents));
  if (!std::isfinite(reach)) throw Refusal{"scales and biases must be finite", ""};
  Numbers slacks;
  for (const Steps& chain : steps) {
    slacks.push_back(as_float ? 0 : sum_noise * (std::abs(evaluate(chain, reach)) + std::abs(evaluate(chain, -reach))));
  }
  const auto level = [&](size_t channel, double x) {
    const Quantizer::Channel& parameters = quantizer.channels[static_cast<size_t>(which[channel])];
    return quantizer.level(parameters, evaluate(steps[channel], x, as_float), {as_float, slacks[channel]});
  };
  Staircase staircase;
  if (!std::ranges::all_of(steps, is_monotone)) {
    for (size_t channel = 0; channel < which.size(); ++channel) {
      checkpoint();
      Numbers points = turning_points(steps[channel], extents[channel]);
      points.insert(points.begin(), extents[channel].low);
      points.push_back(extents[channel].high);
      add_course(staircase, points, [&](double x) { return level(channel, x); }, which.size());
    }
    return staircase;
  }

  std::vector<Range> reached;
  for (size_t channel = 0; channel < which.size(); ++channel) {
    const double scale = quantizer.channels[static_cast<size_t>(which[channel])].scale;
    staircase.directions.push_back(direction(steps[channel]) * std::copysign(1.0, scale));
    const auto [least, most] =
        std::minmax({level(channel, extents[channel].low), level(channel, extents[channel].high)});
    reached.push_back({least, most});
  }

  // FINN expects a step for every value of the output's datatype.
  const Range all = width_of(hull(reached)) <= most_levels ? datatype_range(hull(reached)) : hull(reached);
  Range& levels = staircase.levels;
  levels = {std::max(all.low, quantizer.levels.low), std::min(all.high, quantizer.levels.high)};
  levels.high = std::max(levels.high, levels.low + 1);
  require_few(width_of(levels), which.size());
  for (size_t channel = 0; channel < which.size(); ++channel) {
    checkpoint();
    const bool repeats = channel > 0 && which[channel] == which[channel - 1] && steps[channel] == steps[channel - 1];
    Numbers row = repeats ? staircase.boundaries.back() : Numbers();
    for (int step = 1; !repeats && step <= width_of(levels); ++step) {
      const double sign = staircase.directions[channel];
      row.push_back(first_passing(reach, [&](double x) { return level(channel, sign * x) >= levels.low + step; }));
    }
    staircase.boundaries.push_back(std::move(row));
  }
  return staircase;
}

}  // namespace onnxfit::finn
