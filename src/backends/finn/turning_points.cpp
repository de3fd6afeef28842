#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/finn/circuit.hpp"
#include "backends/finn/steps.hpp"

namespace onnxfit::finn {
namespace {

using enum Step::Kind;

/// GELU takes a few hundred. Terms that cancel everywhere would take any number.
constexpr int most_bisections = 100'000;
constexpr double double_noise = 1e-14;

/// Bounds on a function and on its derivative, over an interval.
struct Enclosure {
  Range value{0, 0};
  Range slope{1, 1};
};

double slope_at(const Step& step, double x) {
  if (step.kind == multiply || (step.kind == leak && x < 0)) return step.value;
  if (step.kind == divide) return 1 / step.value;
  if (step.kind == sigmoid) return std::pow(2 * std::cosh(x / 2), -2);
  if (step.kind == tanh) return std::pow(std::cosh(x), -2);
  if (step.kind == erf) return 2 * std::numbers::inv_sqrtpi * std::exp(-x * x);
  if (step.kind == softplus) return evaluate_step({sigmoid}, x);
  return 1;
}

/// The range of a function that is monotone on each side of zero.
template <typename Function>
Range range_of(const Function& function, Range x) {
  const auto [least, most] = std::minmax({function(x.low), function(x.high), function(std::clamp(0.0, x.low, x.high))});
  return {least, most};
}

Range slopes_of(const Step& step, Range x) {
  if (step.kind != clip) return range_of([&](double at) { return slope_at(step, at); }, x);
  const bool is_inside = x.low >= step.value && x.high <= step.upper_bound;
  const bool is_outside = x.high <= step.value || x.low >= step.upper_bound;
  return {is_inside ? 1.0 : 0.0, is_inside || !is_outside ? 1.0 : 0.0};
}

Enclosure enclose(const Steps& steps, Enclosure x) {
  for (const Step& step : steps) {
    if (step.kind != sum && step.kind != product) {
      x = {range_of([&](double at) { return evaluate_step(step, at); }, x.value), x.slope * slopes_of(step, x.value)};
      continue;
    }
    const Enclosure a = enclose(step.left, x);
    const Enclosure b = enclose(step.right, x);
    x = step.kind == sum ? Enclosure{a.value + b.value, a.slope + b.slope}
                         : Enclosure{a.value * b.value, (a.slope * b.value) + (a.value * b.slope)};
  }
  return x;
}

}  // namespace

Numbers turning_points(const Steps& steps, Range extent) {
  const Enclosure whole = enclose(steps, {extent});
  if (!std::isfinite(width_of(whole.value) + width_of(whole.slope)))
    throw Refusal{"an activation must be finite", "", true};
  Numbers points;
  double heading = 0;
  int bisections = 0;
  for (std::vector<Range> open{extent}; !open.empty();) {
    const Range piece = open.back();
    open.pop_back();
    const auto [value, slope] = enclose(steps, {piece});
    if (slope.low >= 0 || slope.high <= 0) {
      const double sign = (slope.high > 0) - (slope.low < 0);
      if (sign * heading < 0) points.push_back(piece.low);
      if (sign != 0) heading = sign;
      continue;
    }
    if (width_of(value) <= double_noise * magnitude(value) || width_of(piece) <= double_noise * magnitude(extent))
      continue;
    if (++bisections > most_bisections) {
      throw Refusal{"an activation must rise and fall in a few pieces", "the terms of this one cancel", true};
    }
    const double middle = piece.low + (width_of(piece) / 2);
    open.insert(open.end(), {{middle, piece.high}, {piece.low, middle}});
  }
  return points;
}

}  // namespace onnxfit::finn
