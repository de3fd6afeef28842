#pragma once

#include "rules/math/common.hpp"

namespace onnxfit::math {

struct Standardized {
  Expr y;
  Expr mean;
  Expr deviation;
};

/// Sqrt(Mean(x^2) + epsilon).
inline Expr root_mean_square(Expr x, const Ints& axes, double epsilon) {
  const Expr mean = reduce("ReduceMean", x * x, axes, true);
  if (epsilon == 0) return sqrt(mean);
  // To a column, ONNX Runtime adds a constant of lower rank one element at a time.
  return sqrt(mean + x.builder().constant(x.dtype(), Ints(x.rank(), 1), {epsilon}));
}

/// Takes the variance about the mean, since Mean(x^2) - Mean(x)^2 would cancel.
inline Standardized standardized(Expr x, const Ints& axes, double epsilon) {
  const Expr mean = reduce("ReduceMean", x, axes, true);
  const Expr centred = x - mean;
  const Expr deviation = root_mean_square(centred, axes, epsilon);
  return {centred / deviation, mean, deviation};
}

/// InstanceNormalization that neither scales nor shifts.
inline Expr plain_instance_norm(Expr x, double epsilon) {
  Builder& b = accept(Types::narrow_floats, x).builder();
  const int64_t channels = x.size(1);
  require(channels <= 1 << 16, "there are too many channels for constant parameters");
  const Exprs operands{x, uniform(b, x.dtype(), channels, 1), uniform(b, x.dtype(), channels, 0)};
  return b.op("InstanceNormalization", operands, {{"epsilon", epsilon}});
}

}  // namespace onnxfit::math
