#pragma once

#include <optional>
#include <string>

#include "ir/value.hpp"

namespace onnxfit::finn {

/// Says which quantizer of the original a tensor of the streamlined model stands for, so that
/// verification can compare them code by code. It is kept among the tensor's annotations.
/// Verification does not trust it: a wrong hint makes a right model fail, but no wrong one pass.
struct Hint {
  /// The quantizer's output.
  std::string tensor;
  /// As in `View`.
  int64_t stride = 1;
  /// How many samples lie side by side in each channel.
  int64_t samples = 1;
  /// The quantizer's code is `gain * value + offset`.
  double gain = 1;
  double offset = 0;
  /// For a join that is not exact, the bound on the error at the quantizer's input.
  double error = 0;

  void annotate(Value& value) const;
  static std::optional<Hint> of(const Value& value);
};

}  // namespace onnxfit::finn
