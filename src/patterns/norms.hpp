#pragma once

#include <optional>
#include <string_view>

#include "patterns/matching.hpp"

// Normalisations that are written out as arithmetic.
namespace onnxfit::math {

/// d / Sqrt(Mean(d^2) + epsilon) * scale + bias over the last axes, where d is x or x - Mean(x).
struct Norm {
  Value* x = nullptr;
  Ints axes;
  double epsilon = 0;
  /// Either may be null.
  Value* scale = nullptr;
  Value* bias = nullptr;
};

std::optional<Norm> as_layer_norm(const Value* value);
/// It has no bias.
std::optional<Norm> as_rms_norm(const Value* value);

/// x, for x minus its `reduction` over `axes`.
Value* uncentred(const Value* centred, OpId reduction, const Ints& axes);

}  // namespace onnxfit::math
