#include "rewrite/dequantize.hpp"

#include <algorithm>
#include <cmath>

#include "rewrite/expressions.hpp"

namespace onnxfit {

Expr scale_steps(Expr steps, Expr scale, DType codes) {
  const double largest = highest_value(DType::float32);
  const double most_steps = std::exp2(bit_width(codes));
  const auto overflows = [&](double factor) { return std::abs(factor) * most_steps > largest; };
  const Expr reals = steps * scale;
  if (!scale.is_constant() || std::ranges::none_of(scale.doubles(), overflows)) return reals;
  // Unlike Clip, these fold.
  return binary("Max", binary("Min", reals, largest), -largest);
}

}  // namespace onnxfit
