#include "rules/math/common.hpp"

#include <algorithm>
#include <cmath>

namespace onnxfit::math {
namespace {

bool all_elements(Expr constant, bool (*test)(double)) {
  const std::vector<double> elements = constant.doubles();
  return std::all_of(elements.begin(), elements.end(), test);
}

}  // namespace

bool is_among(Types types, DType type) {
  const bool is_real = type == DType::float16 || type == DType::float32 || type == DType::float64;
  switch (types) {
    case Types::float32:
      return type == DType::float32;
    case Types::narrow_floats:
      return is_real && type != DType::float64;
    case Types::wide_floats:
      return is_real && type != DType::float16;
    case Types::floats:
      return is_real;
    case Types::integers:
      return is_integer(type);
    case Types::signed_numbers:
      return is_real || type == DType::int32 || type == DType::int64;
    case Types::ordered_numbers:
      return is_real || (is_integer(type) && bit_width(type) != 16);
    case Types::numbers:
      return is_real || is_integer(type);
  }
  return false;
}

Expr accept(Types types, Expr x) {
  if (!is_among(types, x.dtype())) require(false, fmt::format("it is not for {}", dtype_name(x.dtype())));
  return x;
}

Range bounds(Expr x) { return range_of(x.value()); }

bool is_finite(Expr x) {
  if (!is_float(x.dtype())) return true;
  if (x.is_constant()) return all_elements(x, [](double element) { return std::isfinite(element); });
  return is_never_nan(x) && special_values_of(x.value()).infinity == Presence::never;
}

bool is_never_nan(Expr x) {
  if (!is_float(x.dtype())) return true;
  if (x.is_constant()) return all_elements(x, [](double element) { return !std::isnan(element); });
  // Whole numbers often stand for a comparison's result, which the contract covers.
  return bounds(x).whole ? !may_be_nan(x) : special_values_of(x.value()).nan == Presence::never;
}

bool may_be_nan(Expr x) { return special_values_of(x.value()).nan >= Presence::from_input; }

void require_no_nan(Expr x) {
  if (!may_be_nan(x)) return;
  const bool is_passed_on = special_values_of(x.value()).nan == Presence::from_input;
  require(false, fmt::format("it would change the answer for NaN, which {}; --approximate accepts that",
                             is_passed_on ? "a model input may bring" : "can arise here from finite inputs"));
}

void require_fractional(const Node& root) {
  require(!range_of(*root.output()).whole, "it would make whole numbers inexact");
}

std::optional<double> scalar_of(Expr x) {
  if (!x.is_constant() || x.tensor().size() != 1) return std::nullopt;
  return x.scalar();
}

Operands with_constant(Builder& b) {
  const Exprs operands = b.inputs();
  require(operands.size() == 2, "it must have two operands");
  const size_t slot = operands[1].is_constant() ? 1 : 0;
  require(operands[slot].is_constant(), "one operand must be constant");
  return {operands[1 - slot], operands[slot]};
}

Operands with_scalar(Builder& b) {
  const Operands operands = with_constant(b);
  require(operands.constant.tensor().size() == 1, "the constant must have one element");
  return operands;
}

Expr relu(Expr x) { return unary("Relu", x); }
Expr exp(Expr x) { return unary("Exp", x); }
Expr log(Expr x) { return unary("Log", x); }
Expr sqrt(Expr x) { return unary("Sqrt", x); }
Expr abs(Expr x) { return bounds(x).low >= 0 ? x : unary("Abs", x); }
Expr floor(Expr x) { return unary("Floor", x); }
Expr tanh(Expr x) { return unary("Tanh", x); }
Expr sigmoid(Expr x) { return unary("Sigmoid", x); }
Expr at_most(Expr x, double limit) { return binary("Min", x, limit); }
Expr at_least(Expr x, double limit) { return binary("Max", x, limit); }

Expr negation(Expr mask) { return unary("Not", mask); }
Expr both(Expr a, Expr b) { return binary("And", a, b); }
Expr either(Expr a, Expr b) { return binary("Or", a, b); }

Expr indicator(Expr mask, DType type) {
  if (!is_among(Types::signed_numbers, type)) return cast(mask, type);
  return where(mask, mask.builder().scalar(type, 1), mask.builder().scalar(type, 0));
}

Expr heaviside(Expr x) { return unary("Sign", bounds(x).low >= 0 ? x : relu(x)); }

Expr one_if_zero(Expr x) {
  if (may_be_nan(x)) return x + (1 - heaviside(abs(x)));
  return x + indicator(binary(bounds(x).low >= 0 ? OpId("LessOrEqual") : "Equal", x, 0), x.dtype());
}

Expr odd_polynomial(Expr x, std::span<const double> coefficients) {
  const Expr square = x * x;
  Expr sum = square * coefficients.back();
  for (size_t i = coefficients.size() - 2; i > 0; --i) sum = (sum + coefficients[i]) * square;
  return (sum + coefficients.front()) * x;
}

Expr with_series_near_zero(Expr x, Expr far, double reach, std::span<const double> coefficients) {
  const Expr near = clip(x, -reach, reach);
  const Expr square = near * near;
  Expr sum = square * coefficients.back();
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = (sum + coefficients[i]) * square;
  const Expr series = (sum + 1) * near;
  const Expr weight = square * (1 / (reach * reach));
  return series + ((far - series) * weight);
}

Expr mirrored(Expr x) {
  if (is_float(x.dtype())) return -x;
  const Ints all_ones{-1};
  return x.builder().constant(Tensor::from_ints(x.dtype(), {}, all_ones)) - x;
}

Expr broadcast_to_output(Expr x) {
  const Shape& shape = x.builder().output_shape();
  return x.shape() == shape ? x : expand(x, shape);
}

}  // namespace onnxfit::math
