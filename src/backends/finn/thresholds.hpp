#pragma once

#include <optional>

#include "backends/finn/quantizer.hpp"
#include "backends/finn/signal.hpp"

namespace onnxfit::finn {

struct JoinBudget {
  /// The widest signed sum.
  int bits = 32;
  bool approximate = false;
};

/// A quantizer after per-channel steps, as ascending boundaries on the number before those steps.
struct Staircase {
  Interval levels;
  /// By channel, for the input times its direction. Infinite where a level is always or never reached.
  std::vector<Numbers> boundaries;
  Numbers directions;
};

/// `which` picks the quantizer's channel for each of the stream's; `extents` bound the input.
Staircase staircase_of(const Quantizer& quantizer, const Numbers& which, const std::vector<Steps>& steps,
                       const std::vector<Interval>& extents, bool as_float);

/// The quantizer's result, given a stream of its codes.
Signal dequantized(Stream* codes, View view, const Quantizer& quantizer, const Numbers& which);

struct Quantized {
  Signal signal;
  /// All but its tensor and stride. Absent if the quantizer changed no code and so needed no stream.
  std::optional<Hint> hint;
};

/// Absorbs the lanes' scales, the biases and the steps into one stream of thresholds.
Quantized quantize(Circuit& circuit, Signal x, const Quantizer& quantizer, JoinBudget budget);

}  // namespace onnxfit::finn
