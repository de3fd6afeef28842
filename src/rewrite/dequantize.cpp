#include "rewrite/fold.hpp"

#include <algorithm>
#include <cmath>

#include "ops/ranges.hpp"
#include "rewrite/expressions.hpp"

namespace onnxfit {

Expr broadcast_parameter(const Node& quantizer, Expr parameter) {
  const Expr x = parameter.builder().input(0);
  const Expr real = cast(parameter, DType::float32);
  if (product(real.shape()) == 1) return reshape(real, {});
  const int64_t axis = normal_axis(quantizer.int_attr("axis"), x.rank());
  const int64_t block = quantizer.int_attr("block_size");
  Shape shape(x.rank() - axis, 1);
  shape.front() = product(real.shape());
  if (block == 0) return reshape(real, shape);
  Ints blocks = iota(0, x.size(axis));
  for (int64_t& index : blocks) index /= block;
  return gather(real, axis, blocks);
}

Expr dequantize_by_arithmetic(const Node& root, Builder& b) {
  Expr steps = cast(b.input(0), DType::float32);
  if (b.input(2) && !range_of(b.input(2).value()).within(0, 0)) steps = steps - broadcast_parameter(root, b.input(2));
  const Expr scale = broadcast_parameter(root, b.input(1));
  const double largest = highest_value(DType::float32);
  const double most_steps = std::exp2(bit_width(b.input(0).dtype()));
  const auto overflows = [&](double factor) { return std::abs(factor) * most_steps > largest; };
  Expr reals = steps * scale;
  // Unlike Clip, these fold.
  if (scale.is_constant() && std::ranges::any_of(scale.doubles(), overflows))
    reals = binary("Max", binary("Min", reals, largest), -largest);
  return cast(reals, root.output()->dtype());
}

}  // namespace onnxfit
