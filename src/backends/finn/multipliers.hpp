#pragma once

#include <optional>
#include <vector>

#include "backends/finn/integers.hpp"

namespace onnxfit::finn {

/// One channel of a join and the quantizer after it: which of the ascending `boundaries` does
/// `bias + sum(scale[i] * v[i])` reach, for integers v[i] in their ranges?
struct Comparison {
  struct Term {
    double scale = 0;
    Range range{0, 0};
  };

  std::vector<Term> terms;
  double bias = 0;
  Numbers boundaries;

  /// The values that the sum can take.
  [[nodiscard]] Range extent() const;
};

/// The same question in integers: which of `thresholds` does `sum(multipliers[i] * v[i])` reach?
struct IntegerForm {
  Numbers multipliers;
  Numbers thresholds;
  /// The answers differ only where the real sum is within this of a boundary.
  double error = 0;
};

/// Small multipliers that give the same answer for every v, if a search finds some that keep all
/// sums below `limit` in size, and all thresholds that matter within float32's whole numbers.
/// Irrational ratios have them too: only the side of each boundary matters.
std::optional<IntegerForm> exact_form(const Comparison& comparison, double limit);

/// The rounded multipliers with the least error under the same limit; nothing if the terms alone pass it.
std::optional<IntegerForm> nearest_form(const Comparison& comparison, double limit);

}  // namespace onnxfit::finn
