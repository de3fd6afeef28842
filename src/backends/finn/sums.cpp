// A signal's arithmetic, short of a quantizer: adding lanes, and clipping them.
#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/finn/signal.hpp"

namespace onnxfit::finn {
namespace {

constexpr size_t most_lanes = 16;
/// Each product of a function with itself doubles its steps.
constexpr size_t most_steps = 256;
constexpr double most_clip_levels = 4095;
/// Scales are float32, so their ratios carry its rounding.
constexpr double scale_noise = 1.2e-7;

/// Adds lane `b` to lane `a`, if that takes only small multipliers.
bool try_merging(Circuit& circuit, const Signal& x, Lane& a, const Lane& b) {
  if (a.stream == b.stream) {
    for (size_t channel = 0; channel < a.scales.size(); ++channel) a.scales[channel] += b.scales[channel];
    return true;
  }
  Numbers units;
  std::vector<Numbers> multipliers(2);
  for (size_t channel = 0; channel < a.scales.size(); ++channel) {
    const Numbers scales{a.scales[channel], b.scales[channel]};
    std::optional<double> unit = common_unit(scales, 16, scale_noise);
    if (!unit) unit = common_unit(scales, 256, 1e-14);
    if (!unit) return false;
    units.push_back(*unit);
    for (size_t side = 0; side < 2; ++side) multipliers[side].push_back(std::nearbyint(scales[side] / *unit) + 0.0);
  }
  a.stream = weighted_sum(circuit, {.lanes = {a, b}, .join = x.join}, multipliers);
  a.scales = units;
  a.name += " + " + b.name;
  return true;
}

/// Folds one channel's steps into its scale, its bias and bounds on its integers.
bool fold_clips(const Steps& steps, double& scale, double& bias, Range& kept) {
  for (const Step& step : steps) {
    if (fold_affine(step, scale, bias)) continue;
    if (scale == 0) {
      bias = evaluate({step}, bias);
      continue;
    }
    if (step.kind != Step::Kind::clip || step.value > step.upper_bound) return false;
    const Range bounds = (Range{step.value, step.upper_bound} + Range{-bias, -bias}) * (1 / scale);
    for (double* end : {&kept.low, &kept.high}) {
      const double clipped = std::clamp(*end, bounds.low, bounds.high);
      *end = std::nearbyint(clipped) + 0.0;
      if (std::abs(clipped - *end) > 1e-9 + (scale_noise * std::abs(clipped))) return false;
    }
  }
  return true;
}

bool try_clipping(Circuit& circuit, Signal& x) {
  if (x.lanes.size() > 1) return false;
  Lane& lane = x.lanes.front();
  std::vector<Range> kept = lane.stream->ranges;
  for (size_t channel = 0; channel < kept.size(); ++channel) {
    if (!fold_clips(x.steps[channel], lane.scales[channel], x.biases[channel], kept[channel])) return false;
    x.steps[channel].clear();
  }
  if (kept == lane.stream->ranges) return true;
  const Range levels = datatype_range(hull(kept));
  if (width_of(levels) > most_clip_levels) return false;
  Floats thresholds;
  for (size_t channel = 0; channel < kept.size(); ++channel) {
    const Range range = lane.stream->ranges[channel];
    for (int step = 1; step <= width_of(levels); ++step) {
      const double level = levels.low + step;
      thresholds.push_back(level <= kept[channel].low   ? range.low
                           : level > kept[channel].high ? range.high + 1
                                                        : level);
    }
  }
  lane.stream = circuit.threshold(lane.stream, std::move(thresholds), levels, false);
  lane.stream->ranges = kept;
  return true;
}

bool lie_alike(const Signal& a, const Signal& b) {
  return a.stream_dims() == b.stream_dims() && a.view.places == b.view.places &&
         (a.view.stride == b.view.stride || a.channels() == 1);
}

size_t count_steps(const Steps& steps) {
  size_t count = steps.size();
  for (const Step& step : steps) count += count_steps(step.left) + count_steps(step.right);
  return count;
}

/// The steps that give one channel of `x` from the sum of the lanes and bias of `base`, if the lanes are in proportion.
std::optional<Steps> steps_from(const Signal& base, const Signal& x, int64_t channel) {
  const auto size = [&](const Lane& lane) { return std::abs(lane.scales[channel]); };
  const auto widest = std::ranges::max_element(base.lanes, {}, size);
  const double ratio =
      size(*widest) == 0 ? 0 : x.lanes[widest - base.lanes.begin()].scales[channel] / widest->scales[channel];
  for (size_t lane = 0; lane < x.lanes.size(); ++lane) {
    const double scale = x.lanes[lane].scales[channel];
    if (std::abs(scale - (ratio * base.lanes[lane].scales[channel])) > 1e-14 * std::abs(scale)) return std::nullopt;
  }
  Steps steps;
  if (ratio != 1) steps.push_back({Step::Kind::multiply, ratio});
  if (const double rest = x.biases[channel] - (ratio * base.biases[channel]); rest != 0) {
    steps.push_back({Step::Kind::add, rest});
  }
  steps.insert(steps.end(), x.steps[channel].begin(), x.steps[channel].end());
  return count_steps(steps) <= most_steps ? std::optional(std::move(steps)) : std::nullopt;
}

bool only_clips(const Signal& x) {
  return std::ranges::all_of(x.steps, [](const Steps& steps) {
    double unused = 0;
    return std::ranges::all_of(
        steps, [&](const Step& step) { return step.kind == Step::Kind::clip || fold_affine(step, unused, unused); });
  });
}

}  // namespace

Stream* weighted_sum(Circuit& circuit, const Signal& x, const std::vector<Numbers>& multipliers) {
  Join join{.node = x.join ? (x.join->name.empty() ? x.join->output()->name : x.join->name) : circuit.name};
  Stream* sum = nullptr;
  for (size_t index = 0; index < x.lanes.size(); ++index) {
    const auto [least, most] = std::ranges::minmax(multipliers[index]);
    join.lanes.push_back((x.lanes[index].is_partial ? "part of " : "") + x.lanes[index].name);
    join.lane_bits.push_back(datatype_bits(hull(x.lanes[index].stream->ranges)));
    join.multipliers.push_back({least, most});
    Stream* term = circuit.multiply(x.lanes[index].stream, multipliers[index]);
    sum = sum ? circuit.add(sum, term) : term;
  }
  if (x.lanes.size() > 1) sum->join = std::move(join);
  return sum;
}

Signal merge_lanes(Circuit& circuit, Signal x) {
  std::vector<Lane> merged;
  for (const Lane& lane : x.lanes) {
    const auto takes_it = [&](Lane& earlier) { return try_merging(circuit, x, earlier, lane); };
    if (std::ranges::none_of(merged, takes_it)) merged.push_back(lane);
  }
  x.lanes = std::move(merged);
  if (x.lanes.size() > most_lanes) {
    throw Refusal{"a sum of many unrelated scales must be quantized", missing_quantizer(x)};
  }
  return x;
}

Signal settle(Circuit& circuit, Signal x) {
  x = merge_lanes(circuit, std::move(x));
  if (!x.is_affine() && !try_clipping(circuit, x)) {
    throw Refusal{"an activation must be quantized before this operator", missing_quantizer(x), !x.is_monotone()};
  }
  return x;
}

void align(Circuit& circuit, Signal& a, Signal& b) {
  if (!lie_alike(a, b) && !a.view.dims.empty()) {
    const int64_t axis = channel_axis(a);
    a = along(circuit, std::move(a), axis);
    b = along(circuit, std::move(b), axis);
  }
  if (!lie_alike(a, b)) throw Refusal{"streams that meet must have the same height and width", "", true};
}

std::optional<Signal> as_one_function(const Signal& a, const Signal& b, Step::Kind kind) {
  if (!lie_alike(a, b) || !std::ranges::equal(a.lanes, b.lanes, {}, &Lane::stream, &Lane::stream)) return std::nullopt;
  Signal y = a;
  for (int64_t channel = 0; channel < y.channels(); ++channel) {
    std::optional<Steps> left = steps_from(a, a, channel);
    std::optional<Steps> right = steps_from(a, b, channel);
    if (!left || !right) return std::nullopt;
    y.steps[channel] = {{.kind = kind, .left = *std::move(left), .right = *std::move(right)}};
  }
  y.trail = (a.trail.size() > b.trail.size() ? a : b).trail;
  return y;
}

Signal add_signals(Circuit& circuit, Signal a, Signal b) {
  if (!only_clips(a) || !only_clips(b)) {
    if (std::optional<Signal> sum = as_one_function(a, b, Step::Kind::sum)) return *std::move(sum);
  }
  for (Signal* side : {&a, &b}) {
    if (!side->is_affine() || side->lanes.size() > 1) *side = settle(circuit, std::move(*side));
  }
  align(circuit, a, b);
  for (size_t channel = 0; channel < a.biases.size(); ++channel) a.biases[channel] += b.biases[channel];
  for (const Lane& lane : b.lanes) {
    const auto twin = std::ranges::find(a.lanes, lane.stream, &Lane::stream);
    if (twin == a.lanes.end() || !try_merging(circuit, a, *twin, lane)) a.lanes.push_back(lane);
  }
  a.trail.insert(a.trail.end(), b.trail.begin(), b.trail.end());
  return a;
}

}  // namespace onnxfit::finn
