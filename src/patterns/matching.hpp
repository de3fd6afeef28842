#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "ir/node.hpp"

// Recognises formulas however an exporter ordered their factors and terms. Null matches nothing.
namespace onnxfit::math {

/// float32's precision, with room for constants that were typed with seven digits.
inline constexpr double float_tolerance = 4e-7;

bool is_close(double a, double b, double tolerance = float_tolerance);

/// scale * base + shift.
struct Affine {
  Value* base = nullptr;
  double scale = 1;
  double shift = 0;

  [[nodiscard]] bool is(double other_scale, double other_shift) const {
    return is_close(scale, other_scale) && is_close(shift, other_shift);
  }
};

/// Looks back through arithmetic with one-element constants, and stops early at `goal`.
Affine affine_of(Value* value, const Value* goal = nullptr);
/// The same through scaling only.
Affine multiple_of(Value* value);
/// Each step on the way there, from the value itself on.
std::vector<Affine> multiples_of(Value* value);
/// `value` as an affine function of `other`, if both are affine in something.
std::optional<Affine> affine_in(Value* value, Value* other);

/// The first operand of the producer, if that is one of `ops`.
Value* argument_of(const Value* value, const OpSet& ops);

using Pair = std::array<Value*, 2>;
/// The two operands of a commutative producer `op`, in both orders; empty for another producer.
std::vector<Pair> operand_orders(const Value* value, OpId op);

/// x, for x * x or x^2.
Value* base_of_square(const Value* value);
/// The numerator and the denominator of a / b, a * Reciprocal(b) or a * (1 / b).
std::optional<Pair> as_quotient(const Value* value);

/// The operand and the axes of a reduction that keeps its dimensions.
struct Reduced {
  Value* x = nullptr;
  Ints axes;
};
Reduced as_reduction(const Value* value, OpId op);

}  // namespace onnxfit::math
