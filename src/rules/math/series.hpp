#pragma once

#include <span>

#include "rules/math/common.hpp"

namespace onnxfit::math {

/// An odd function with a small relative error, from `far`, which has a small absolute one, and from the series
/// x + c[0] x^3 + c[1] x^5 + ..., which holds up to `reach`. The weight of `far` is (x / reach)^2 up to there, so its
/// error fades faster than x does. `reach` is a power of two.
inline Expr with_series_near_zero(Expr x, Expr far, double reach, std::span<const double> coefficients) {
  const Expr near = clip(x, -reach, reach);
  const Expr square = near * near;
  Expr sum = square * coefficients.back();
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = (sum + coefficients[i]) * square;
  const Expr series = (sum + 1) * near;
  const Expr weight = square * (1 / (reach * reach));
  return series + ((far - series) * weight);
}

}  // namespace onnxfit::math
