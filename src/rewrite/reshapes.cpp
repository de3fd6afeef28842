#include "rewrite/reshapes.hpp"

#include <algorithm>

#include "ir/symbols.hpp"
#include "ops/operands.hpp"

namespace onnxfit {

std::optional<Ints> constant_shape_operand(const Value& x, const Shape& shape, const Dim& nonzero) {
  const Shape* input = shape_of(&x);
  const auto dynamic = std::ranges::count_if(shape, [](const Dim& size) { return !size.is_static(); });
  Ints operand;
  bool copies_zero = false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim& size = shape[axis];
    const bool copied = (size == 0 || dynamic > 1) && input && axis < input->size() && (*input)[axis] == size;
    if (size == 0 && !copied) return std::nullopt;
    operand.push_back(size.is_static() ? size.value() : copied ? 0 : -1);
    copies_zero |= operand.back() == 0 && !zero_implies(size, nonzero);
  }
  return std::ranges::count(operand, -1) <= (copies_zero ? 0 : 1) ? std::optional(operand) : std::nullopt;
}

bool needs_allowzero(const Value& x, const Shape& shape) {
  const Shape* input = shape_of(&x);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!zero_implies(shape[axis], input && axis < input->size() ? (*input)[axis] : 1)) return true;
  }
  return false;
}

}  // namespace onnxfit
