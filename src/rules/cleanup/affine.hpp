#pragma once

#include <optional>
#include <vector>

#include "ops/patterns/affine.hpp"

namespace onnxfit {

/// A node that computes x * scale + shift with constants: Add, Sub, Mul, Div, Neg or BatchNormalization.
struct AffineNode {
  Value* x = nullptr;
  /// The one axis of x along which they vary, counted from the end; absent if they are single numbers.
  std::optional<int64_t> axis;
  /// One for each position along that axis, or one.
  std::vector<Affine> channels;

  /// All scales, or all shifts.
  [[nodiscard]] std::vector<double> all(double Affine::* part) const;
  [[nodiscard]] bool scales() const;
  [[nodiscard]] bool shifts() const;
};

/// Nothing for other nodes, nor for constants so large or small that they may be there to force a
/// rounding or an overflow, which regrouping would undo.
std::optional<AffineNode> affine_of(const Node& node);

}  // namespace onnxfit
