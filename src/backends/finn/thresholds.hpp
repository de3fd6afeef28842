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

}  // namespace onnxfit::finn
