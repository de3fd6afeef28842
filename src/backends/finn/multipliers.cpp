#include "backends/finn/multipliers.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "backends/finn/steps.hpp"

namespace onnxfit::finn {
namespace {

using Term = Comparison::Term;
/// Bounds on the proof for one channel: the points of its grid, and those times the boundaries.
constexpr double most_points = 1U << 19U;
constexpr double most_checks = 1U << 21U;
/// Multipliers and thresholds are stored as float32.
constexpr double largest_constant = 0x1p24;
/// What double arithmetic adds to a ratio that is really exact.
constexpr double ratio_noise = 4e-15;

double dot(const Numbers& a, const Numbers& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

/// A comparison whose terms all vary and have positive scales. The widest comes last.
class Rising : public Comparison {
 public:
  explicit Rising(const Comparison& given) : Comparison{{}, given.bias, given.boundaries}, given_(&given) {
    for (size_t slot = 0; slot < given.terms.size(); ++slot) {
      const Term& term = given.terms[slot];
      if (term.scale != 0 && width_of(term.range) > 0) {
        slots_.push_back(slot);
      } else {
        bias += term.scale * term.range.low;
      }
    }
    std::ranges::stable_sort(slots_, {}, [&](size_t slot) { return width_of(given.terms[slot].range); });
    for (const size_t slot : slots_) {
      const Term& term = given.terms[slot];
      terms.push_back({std::abs(term.scale), term.range * std::copysign(1.0, term.scale)});
      largest_scale = std::max(largest_scale, scales.emplace_back(terms.back().scale));
    }
    const Range sums = extent();
    farthest_ = largest_scale;
    for (const double boundary : boundaries) {
      if (boundary > sums.low && boundary <= sums.high) farthest_ = std::max(farthest_, std::abs(boundary - bias));
    }
  }

  /// Rounds each scale to a multiple of `unit`. False if a sum could then reach `limit`, or a
  /// constant pass float32.
  bool round_to(double unit, double limit, Numbers& multipliers) const {
    multipliers.resize(terms.size());
    double largest_sum = 0;
    for (size_t i = 0; i < terms.size(); ++i) {
      multipliers[i] = std::nearbyint(terms[i].scale / unit);
      largest_sum += multipliers[i] * magnitude(terms[i].range);
    }
    return largest_sum < limit && (largest_sum < largest_constant || farthest_ / unit < 0.99 * largest_constant);
  }

  /// The form for the given terms, with thresholds no further out than they need be.
  [[nodiscard]] IntegerForm finish(const Numbers& multipliers, Numbers thresholds, double error) const {
    IntegerForm form{Numbers(given_->terms.size(), 0), std::move(thresholds), error};
    Range sums{0, 0};
    for (size_t i = 0; i < terms.size(); ++i) {
      form.multipliers[slots_[i]] = std::copysign(multipliers[i], given_->terms[slots_[i]].scale) + 0.0;
      sums = sums + (terms[i].range * multipliers[i]);
    }
    for (double& threshold : form.thresholds) threshold = std::clamp(threshold, sums.low, sums.high + 1) + 0.0;
    return form;
  }

  /// The form in which one integer step stands for `unit`, and is right at the middle of the ranges.
  [[nodiscard]] IntegerForm form_for_unit(double unit, const Numbers& multipliers, double error) const {
    double start = bias;
    for (size_t i = 0; error > 0 && i < terms.size(); ++i) {
      start += (terms[i].scale - (multipliers[i] * unit)) * (terms[i].range.low + terms[i].range.high) / 2;
    }
    Numbers thresholds;
    for (const double boundary : boundaries) {
      double first = std::ceil((boundary - start) / unit);
      // The division may have rounded across a whole number.
      if ((unit * (first - 1)) + start >= boundary) first -= 1;
      if ((unit * first) + start < boundary) first += 1;
      thresholds.push_back(first);
    }
    return finish(multipliers, std::move(thresholds), error);
  }

  Numbers scales;
  double largest_scale = 0;

 private:
  const Comparison* given_;
  std::vector<size_t> slots_;
  /// The largest real number that becomes a constant.
  double farthest_ = 0;
};

/// Proves multipliers right or wrong by visiting every combination of all terms but the last.
/// For each, the last term has one value that first reaches a boundary.
class Prover {
 public:
  explicit Prover(const Rising& problem) : problem_(&problem), real_sums_(grid_sums(problem.scales, problem.bias)) {}

  /// The thresholds, if every sum below a boundary is smaller than every sum that reaches it.
  std::optional<Numbers> thresholds_for(const Numbers& multipliers) {
    const auto refutes = [&](const Numbers& difference) { return dot(multipliers, difference) <= 0; };
    if (std::any_of(witnesses_.rbegin(), witnesses_.rend(), refutes)) return std::nullopt;
    const Numbers sums = grid_sums(multipliers, 0);
    Numbers thresholds;
    for (const double boundary : problem_->boundaries) {
      const auto [below, above] = nearest_points(boundary, sums, multipliers.back());
      if (below.sum >= above.sum) {
        witnesses_.push_back(difference(above, below));
        return std::nullopt;
      }
      thresholds.push_back(above.sum);
    }
    return thresholds;
  }

 private:
  struct Point {
    double sum = 0;
    size_t index = 0;
    double last = 0;
  };

  [[nodiscard]] Numbers grid_sums(const Numbers& factors, double start) const {
    Numbers sums{start};
    for (size_t i = 0; i + 1 < factors.size(); ++i) {
      const Range range = problem_->terms[i].range;
      Numbers wider;
      for (auto value = std::llround(range.low); value <= std::llround(range.high); ++value) {
        for (const double sum : sums) wider.push_back(sum + (factors[i] * static_cast<double>(value)));
      }
      sums = std::move(wider);
    }
    return sums;
  }

  /// The largest integer sum below the boundary, and the smallest that reaches it.
  [[nodiscard]] std::pair<Point, Point> nearest_points(double boundary, const Numbers& sums, double multiplier) const {
    const auto [scale, range] = problem_->terms.back();
    Point below{-infinity};
    Point above{infinity};
    for (size_t index = 0; index < sums.size(); ++index) {
      const double first = std::clamp(std::ceil((boundary - real_sums_[index]) / scale), range.low, range.high + 1);
      const double sum = sums[index] + (multiplier * first);
      if (first <= range.high && sum < above.sum) above = {sum, index, first};
      if (first > range.low && sum - multiplier > below.sum) below = {sum - multiplier, index, first - 1};
    }
    return {below, above};
  }

  [[nodiscard]] Numbers difference(Point a, Point b) const {
    Numbers steps;
    for (size_t i = 0; i + 1 < problem_->terms.size(); ++i) {
      const auto count = static_cast<size_t>(width_of(problem_->terms[i].range)) + 1;
      steps.push_back(static_cast<double>(a.index % count) - static_cast<double>(b.index % count));
      a.index /= count;
      b.index /= count;
    }
    steps.push_back(a.last - b.last);
    return steps;
  }

  const Rising* problem_;
  Numbers real_sums_;
  /// Differences between points that earlier multipliers put in the wrong order. They rule out
  /// nearly all later candidates without a visit to the grid.
  std::vector<Numbers> witnesses_;
};

std::optional<IntegerForm> proportional_form(const Rising& problem, double most, double limit) {
  const std::optional<double> unit = common_unit(problem.scales, most, ratio_noise);
  Numbers multipliers;
  if (!unit || (!problem.round_to(*unit, limit, multipliers) && problem.scales.size() > 1)) return std::nullopt;
  return problem.form_for_unit(*unit, multipliers, 0);
}

std::optional<IntegerForm> proven_form(const Rising& problem, double limit) {
  double points = 1;
  for (size_t i = 0; i + 1 < problem.terms.size(); ++i) points *= width_of(problem.terms[i].range) + 1;
  if (points > most_points || points * static_cast<double>(problem.boundaries.size()) > most_checks) {
    return std::nullopt;
  }
  Prover prover(problem);
  Numbers multipliers;
  for (int parts = 1; problem.round_to(problem.largest_scale / parts, limit, multipliers); ++parts) {
    if (auto thresholds = prover.thresholds_for(multipliers)) return problem.finish(multipliers, *thresholds, 0);
  }
  return std::nullopt;
}

}  // namespace

Range Comparison::extent() const {
  Range sum{bias, bias};
  for (const Term& term : terms) sum = sum + (term.range * term.scale);
  return sum;
}

std::optional<IntegerForm> exact_form(const Comparison& comparison, double limit) {
  const Rising problem(comparison);
  if (auto form = proportional_form(problem, 16, limit)) return form;
  if (auto form = proven_form(problem, limit)) return form;
  return proportional_form(problem, 65536, limit);
}

std::optional<IntegerForm> nearest_form(const Comparison& comparison, double limit) {
  const Rising problem(comparison);
  if (problem.terms.size() < 2) return exact_form(comparison, limit);
  double best_unit = 0;
  double least_error = infinity;
  Numbers multipliers;
  for (int parts = 1; problem.round_to(problem.largest_scale / parts, limit, multipliers); ++parts) {
    const double unit = problem.largest_scale / parts;
    double error = 0;
    for (size_t i = 0; i < multipliers.size(); ++i) {
      error += std::abs(problem.terms[i].scale - (multipliers[i] * unit)) * width_of(problem.terms[i].range) / 2;
    }
    if (error >= least_error) continue;
    least_error = error;
    best_unit = unit;
  }
  if (best_unit == 0) return std::nullopt;
  problem.round_to(best_unit, limit, multipliers);
  return problem.form_for_unit(best_unit, multipliers, least_error);
}

}  // namespace onnxfit::finn
