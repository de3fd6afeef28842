#include "patterns/norms.hpp"

namespace onnxfit::math {
namespace {

/// Some exporters subtract the mean twice, once for each reader.
bool is_same(const Value* a, const Value* b) {
  return a == b ||
         (argument_of(a, "Sub") && argument_of(b, "Sub") && a->producer()->inputs() == b->producer()->inputs());
}

std::optional<Norm> as_unscaled(const Value* value) {
  const std::optional<Pair> quotient = as_quotient(value);
  if (!quotient) return std::nullopt;
  const auto [x, deviation] = *quotient;
  const Affine variance = affine_of(argument_of(deviation, "Sqrt"));
  const Reduced mean = as_reduction(variance.base, "ReduceMean");
  if (variance.scale != 1 || !is_same(base_of_square(mean.x), x) || !x->rank() || x->rank() != value->rank())
    return std::nullopt;
  if (mean.axes != iota(mean.axes.front(), *x->rank())) return std::nullopt;
  return Norm{x, mean.axes, variance.shift};
}

/// Whether a parameter has exactly the shape of the normalised axes.
bool is_parameter(const Value& parameter, const Norm& norm) {
  const Shape& shape = *norm.x->type.shape;
  return parameter.type.shape == Shape(shape.begin() + norm.axes.front(), shape.end());
}

std::optional<Norm> as_scaled(const Value* value) {
  for (const auto& [normal, scale] : operand_orders(value, "Mul")) {
    std::optional<Norm> norm = as_unscaled(normal);
    if (!norm || !is_parameter(*scale, *norm)) continue;
    norm->scale = scale;
    return norm;
  }
  return as_unscaled(value);
}

std::optional<Norm> as_shifted(const Value* value) {
  for (const auto& [scaled, bias] : operand_orders(value, "Add")) {
    std::optional<Norm> norm = as_scaled(scaled);
    if (!norm || !is_parameter(*bias, *norm)) continue;
    norm->bias = bias;
    return norm;
  }
  return as_scaled(value);
}

}  // namespace

std::optional<Norm> as_layer_norm(const Value* value) {
  std::optional<Norm> norm = as_shifted(value);
  if (norm) norm->x = uncentred(norm->x, "ReduceMean", norm->axes);
  return norm && norm->x ? norm : std::nullopt;
}

std::optional<Norm> as_rms_norm(const Value* value) { return as_scaled(value); }

Value* uncentred(const Value* centred, OpId reduction, const Ints& axes) {
  Value* x = argument_of(centred, "Sub");
  if (!x) return nullptr;
  const Reduced centre = as_reduction(centred->producer()->input(1), reduction);
  return centre.x == x && centre.axes == axes ? x : nullptr;
}

}  // namespace onnxfit::math
