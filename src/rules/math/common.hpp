#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>

#include "ops/ranges.hpp"
#include "rewrite/rule.hpp"
#include "rules/helpers.hpp"

// What the families of mathematical rules share.
namespace onnxfit::math {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
/// The odd polynomial inside the Tanh form of Gelu: sqrt(2 / pi) (x + 0.044715 x^3).
inline constexpr std::array<double, 2> gelu_tanh_argument{0.7978845608028654, 0.7978845608028654 * 0.044715};

/// The element types that a rule accepts: those for which its identity holds, and for which
/// ONNX Runtime has kernels of the operators that it writes.
enum class Types : uint8_t {
  float32,
  /// float16 and float32, for operators without a float64 kernel.
  narrow_floats,
  /// float32 and float64, for intermediate values that float16 cannot hold.
  wide_floats,
  floats,
  integers,
  /// Floats, int32 and int64.
  signed_numbers,
  /// Floats and all integers but those of 16 bits.
  ordered_numbers,
  numbers,
};

bool is_among(Types types, DType type);
/// `x`, or declines the running rule if it has another type.
Expr accept(Types types, Expr x);

Range bounds(Expr x);
/// Never infinite or NaN.
bool is_finite(Expr x);
/// Never NaN, though perhaps infinite.
bool is_never_nan(Expr x);
/// NaN must be reckoned with, by the contract in docs/numerics.md. Behind a layer, this and `is_never_nan` are both
/// false.
bool may_be_nan(Expr x);
/// Declines, and says what is at stake, if `x` may be NaN.
void require_no_nan(Expr x);
/// Declines if the root provably gives whole numbers. A Cast or a comparison may count on them, and
/// would turn a rounding error into an error of 1.
void require_fractional(const Node& root);
/// The element of a one-element constant.
std::optional<double> scalar_of(Expr x);

struct Operands {
  Expr variable;
  Expr constant;
};
/// The two operands of a commutative root, of which one must be constant.
Operands with_constant(Builder& b);
/// The same, with a constant of one element.
Operands with_scalar(Builder& b);

Expr relu(Expr x);
Expr exp(Expr x);
Expr log(Expr x);
Expr sqrt(Expr x);
Expr abs(Expr x);
Expr floor(Expr x);
Expr tanh(Expr x);
Expr sigmoid(Expr x);
Expr at_most(Expr x, double limit);
Expr at_least(Expr x, double limit);

Expr negation(Expr mask);
Expr both(Expr a, Expr b);
Expr either(Expr a, Expr b);
/// 1 where the mask holds and 0 elsewhere. A Where, which has more routes than a Cast.
Expr indicator(Expr mask, DType type);
/// 1 where x > 0 and 0 where x <= 0. It keeps NaN, so unlike a comparison it can always become arithmetic.
Expr heaviside(Expr x);
/// A divisor that is safe for a tensor of zeros.
Expr one_if_zero(Expr x);

/// c[0] x + c[1] x^3 + c[2] x^5 + ..., by Horner's scheme.
Expr odd_polynomial(Expr x, std::span<const double> coefficients);
/// An odd function with a small relative error, from `far`, which has a small absolute one, and from the series
/// x + c[0] x^3 + c[1] x^5 + ..., which holds up to `reach`. The weight of `far` is (x / reach)^2 up to there, so its
/// error fades faster than x does. `reach` is a power of two.
Expr with_series_near_zero(Expr x, Expr far, double reach, std::span<const double> coefficients);
/// A decreasing map that cannot overflow and is its own inverse: -x, or for integers ~x.
Expr mirrored(Expr x);

/// `x` in the shape of the root's output, to which it broadcasts.
Expr broadcast_to_output(Expr x);

/// A number with the sign of a - b, which is 0 and not NaN where both are the same infinity.
Expr signed_gap(Expr a, Expr b);

}  // namespace onnxfit::math
