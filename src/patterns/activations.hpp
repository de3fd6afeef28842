#pragma once

#include <optional>
#include <string_view>

#include "patterns/matching.hpp"

// Activations that are written out as arithmetic.
namespace onnxfit::math {

/// outer * op(inner * x), where `op` is x times a gate: Gelu, HardSwish, Swish or Mish.
struct GatedActivation {
  OpId op;
  Attributes attributes;
  Value* x = nullptr;
  double inner = 1;
  double outer = 1;
  /// The gate is computed from x itself, and `inner` is 1.
  bool is_direct = false;
};

/// Prefers a direct reading. Constants may be off by the relative `tolerance`, and factors that near to 1 become 1.
std::optional<GatedActivation> as_gated_activation(Value* value, double tolerance = float_tolerance);

/// height * Clip(line.scale * line.base + line.shift, 0, 1).
struct Ramp {
  Affine line;
  double height = 1;
};

/// For a Clip from 0 or a HardSigmoid. The line stops early at `goal`.
std::optional<Ramp> as_ramp(const Value* value, const Value* goal);

}  // namespace onnxfit::math
