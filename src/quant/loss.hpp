#pragma once

#include <cstdint>
#include <optional>

#include "ir/model.hpp"

namespace onnxfit {

/// What was quantized in the user's model, and is float in the fitted one.
struct QuantizationLoss {
  /// The user's quantizers and integer operators that became float arithmetic.
  Strings nodes;
  bool float_weights = false;
  /// Of the model as one file, weights included.
  uint64_t bytes_before = 0;
  uint64_t bytes_after = 0;
};

/// Both models are canonical. Nothing if all that was quantized still is. Biases do not count as weights: they are as
/// large in int32 as in float32, and targets that want them as floats quantize them again.
std::optional<QuantizationLoss> quantization_loss(const CanonicalModel& original, const CanonicalModel& fitted);

}  // namespace onnxfit
