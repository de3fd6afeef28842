#pragma once

#include <cmath>
#include <cstdint>
#include <map>
#include <span>

#include "ir/value.hpp"

namespace onnxfit::calibration {

/// Counts finite numbers in bins that are 3% wide at any magnitude, so it needs no range in advance.
class Histogram {
 public:
  /// Takes one sample's.
  void add(std::span<const float> numbers);

  /// Always includes 0.
  [[nodiscard]] const Range& extremes() const { return extremes_; }

  /// The part of `whole` that `steps` even steps should cover, for the least squared error on new samples. What lies
  /// outside `whole` counts as lying at its ends. With `keeps_low`, only the upper end may move.
  [[nodiscard]] Range best_range(const Range& whole, double steps, bool symmetric, bool keeps_low) const;

 private:
  /// By the leading bits of a float32.
  std::map<uint16_t, double> counts_;
  Range extremes_{0, 0};

  /// The spread of the samples' own extremes at one end.
  struct Spread {
    double count = 0;
    double sum = 0;
    double squares = 0;

    void add(double extreme);
    [[nodiscard]] double deviation() const;
  };
  Spread lows_;
  Spread highs_;
};

}  // namespace onnxfit::calibration
