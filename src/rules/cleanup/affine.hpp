#pragma once

#include <optional>
#include <vector>

#include "ir/node.hpp"

namespace onnxfit {

/// A node that computes x * scale + shift with constants: Add, Sub, Mul, Div, Neg or BatchNormalization.
struct Affine {
  Value* x = nullptr;
  /// The one axis of x along which they vary, counted from the end; absent if they are single numbers.
  std::optional<int64_t> axis;
  /// Of equal length: that axis's size, or 1.
  std::vector<double> scale;
  std::vector<double> shift;

  [[nodiscard]] bool scales() const;
  [[nodiscard]] bool shifts() const;
};

/// Nothing for other nodes, nor for constants so large or small that they may be there to force a
/// rounding or an overflow, which regrouping would undo.
std::optional<Affine> affine_of(const Node& node);

}  // namespace onnxfit
