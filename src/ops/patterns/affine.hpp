#pragma once

#include <optional>

#include "ir/node.hpp"

// Arithmetic with constants, however an exporter ordered its factors and terms.
namespace onnxfit {

/// float32's precision, with room for constants that were typed with seven digits.
inline constexpr double float_tolerance = 4e-7;

bool is_close(double a, double b, double tolerance = float_tolerance);

/// The map from x to scale * x + shift.
struct Affine {
  double scale = 1;
  double shift = 0;

  [[nodiscard]] Affine after(const Affine& inner) const { return {scale * inner.scale, (scale * inner.shift) + shift}; }
};

/// What an Add, Sub, Mul or Div does to its other operand, if the one in `slot` is `number`. Not for a dividend.
Affine affine_step(OpId op, size_t slot, double number);

/// A value, as an affine map of `base`.
struct Derived : Affine {
  Value* base = nullptr;

  /// The same value in terms of the operand of `base`, if that is only scaled or shifted, by a one-element constant.
  [[nodiscard]] std::optional<Derived> step_back() const;
};

/// Bounds the work at each root, however long a chain of scalings is.
inline constexpr int longest_affine_chain = 6;

/// Steps back as far as it can, and stops early at `goal`.
Derived derivation_of(Value* value, const Value* goal = nullptr);
/// `value` in terms of `other`, if both are affine in something.
std::optional<Derived> derivation_from(Value* value, Value* other);
/// The operand, if `value` is only a multiple of it.
Value* unscaled(Value* value);

}  // namespace onnxfit
