#include "backends/finn/multipliers.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace onnxfit::finn {
namespace {

Comparison seeded_comparison(std::mt19937& random, size_t terms) {
  const auto uniform = [&](double low, double high) { return low + ((high - low) * random() / 0x1p32); };
  Comparison comparison{.bias = uniform(-1, 1)};
  for (size_t i = 0; i < terms; ++i) {
    const double low = std::floor(uniform(-12, 3));
    const double scale = random() % 8 == 0 ? 0 : std::copysign(std::exp2(uniform(-6, 0)), uniform(-1, 1));
    comparison.terms.push_back({scale, {low, low + std::floor(uniform(0, 20))}});
  }
  for (int level = -4; level < 4; ++level) comparison.boundaries.push_back(0.37 * level);
  return comparison;
}

/// Visits every input, and returns the largest distance from a boundary at which the form is wrong.
double worst_mistake(const Comparison& comparison, const IntegerForm& form, double limit) {
  std::vector<std::pair<double, double>> sums{{comparison.bias, 0}};
  for (size_t i = 0; i < comparison.terms.size(); ++i) {
    const auto [scale, range] = comparison.terms[i];
    std::vector<std::pair<double, double>> wider;
    for (int value = static_cast<int>(range.low); value <= range.high; ++value) {
      for (const auto& [real, whole] : sums)
        wider.emplace_back(real + (scale * value), whole + (form.multipliers[i] * value));
    }
    sums = wider;
  }
  double worst = 0;
  for (const auto& [real, whole] : sums) {
    EXPECT_LT(std::abs(whole), limit);
    for (size_t level = 0; level < form.thresholds.size(); ++level) {
      const double boundary = comparison.boundaries[level];
      if ((real >= boundary) != (whole >= form.thresholds[level])) worst = std::max(worst, std::abs(real - boundary));
    }
  }
  return worst;
}

TEST(Multipliers, ExactFormsAgreeOnEveryInput) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const Comparison comparison = seeded_comparison(random, 1 + (trial % 3));
    const std::optional<IntegerForm> form = exact_form(comparison, 0x1p24);
    ASSERT_TRUE(form) << trial;
    EXPECT_EQ(worst_mistake(comparison, *form, 0x1p24), 0) << trial;
    EXPECT_TRUE(std::ranges::is_sorted(form->thresholds)) << trial;
  }
}

TEST(Multipliers, NearestFormsKeepTheirBound) {
  std::mt19937 random(2);
  int inexact = 0;
  for (int trial = 0; trial < 200; ++trial) {
    const Comparison comparison = seeded_comparison(random, 2 + (trial % 2));
    const std::optional<IntegerForm> form = nearest_form(comparison, 128);
    ASSERT_TRUE(form) << trial;
    const double worst = worst_mistake(comparison, *form, 128);
    EXPECT_LE(worst, form->error) << trial;
    inexact += worst > 0 ? 1 : 0;
  }
  EXPECT_GT(inexact, 50);
}

TEST(Multipliers, LanesThatPassTheLimitHaveNoForm) {
  const Comparison comparison{{{0.3, {-100, 100}}, {0.31, {-100, 100}}}, 0, {0.5}};
  EXPECT_FALSE(exact_form(comparison, 128));
  EXPECT_FALSE(nearest_form(comparison, 128));
}

}  // namespace
}  // namespace onnxfit::finn
