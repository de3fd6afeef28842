#pragma once

#include <algorithm>
#include <cmath>

#include "ir/value.hpp"

// Interval arithmetic, in real numbers.
namespace onnxfit {

inline Range hull(const Range& a, const Range& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), a.whole && b.whole};
}

inline Range operator-(const Range& x) { return {-x.high, -x.low, x.whole}; }

inline Range operator+(const Range& a, const Range& b) { return {a.low + b.low, a.high + b.high, a.whole && b.whole}; }

inline Range operator*(const Range& a, const Range& b) {
  const auto times = [](double p, double q) { return p == 0 || q == 0 ? 0 : p * q; };
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high, a.whole && b.whole};
}

inline Range larger(const Range& a, const Range& b) {
  return {std::max(a.low, b.low), std::max(a.high, b.high), a.whole && b.whole};
}

inline Range smaller(const Range& a, const Range& b) { return -larger(-a, -b); }

inline Range absolute(const Range& x) { return {std::max({x.low, -x.high, 0.0}), std::max(-x.low, x.high), x.whole}; }

inline bool is_bounded(const Range& range) { return std::isfinite(range.low) && std::isfinite(range.high); }

inline bool holds_zero(const Range& range) { return range.low <= 0 && range.high >= 0; }

/// The greatest absolute value.
inline double magnitude(const Range& x) { return std::max(-x.low, x.high); }

}  // namespace onnxfit
