#pragma once

#include <optional>
#include <vector>

#include "backends/finn/quantizer.hpp"
#include "backends/finn/signal.hpp"
#include "backends/finn/steps.hpp"

namespace onnxfit::finn {

struct JoinBudget {
  /// The widest signed sum.
  int bits = 32;
  bool approximate = false;
};

/// The quantizer's result, given a stream of its codes.
Signal dequantized(Stream* codes, View view, const Quantizer& quantizer, const Numbers& which);

struct Quantized {
  Signal signal;
  /// All but its tensor and stride. Absent if the quantizer changed no code and so needed no stream.
  std::optional<Hint> hint;
};

/// Absorbs the lanes' scales, the biases and the steps into thresholds: one layer, or the difference of
/// two if the codes both fall and rise.
Quantized quantize(Circuit& circuit, Signal x, const Quantizer& quantizer, JoinBudget budget);

/// A quantizer after per-channel steps, as ascending boundaries on the number before those steps.
struct Staircase {
  /// How the level of one channel goes up and down.
  struct Course {
    /// Below the first boundary.
    double first_level = 0;
    /// Whether it goes up by one at each boundary, or down.
    std::vector<bool> rises;
    Range reached{0, 0};
  };

  Range levels{0, 0};
  /// By channel, for the input times its direction. Infinite where a level is always or never reached.
  std::vector<Numbers> boundaries;
  Numbers directions;
  /// By channel. Empty if all steps are monotone: each channel then has a boundary for each level but the lowest.
  std::vector<Course> courses;
};

/// `which` picks the quantizer's channel for each of the stream's; `extents` bound the input.
Staircase staircase_of(const Quantizer& quantizer, const Numbers& which, const std::vector<Steps>& steps,
                       const std::vector<Range>& extents, bool as_float);

}  // namespace onnxfit::finn
