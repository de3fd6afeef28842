#include "ops/geometry.hpp"

#include "ir/symbols.hpp"
#include "ops/operands.hpp"

namespace onnxfit {

bool holds_window(const Window& window, size_t axis, const Dim& size) {
  return least_if_positive(size) >= window.extent(axis) - window.pads[axis] - window.pads[axis + window.rank()];
}

bool may_overhang(const Node& pool) {
  const std::optional<Window> window = window_of(pool);
  if (!window) return false;
  const Shape input = pool.input(0)->type.shape.value_or(unknown_shape(window->rank() + 2));
  const Shape output = pool.output()->type.shape.value_or(unknown_shape(window->rank() + 2));
  for (size_t axis = 0; axis < window->rank(); ++axis) {
    const int64_t stride = window->strides[axis];
    const Dim reach = ((output[axis + 2] - 1) * stride) + window->extent(axis);
    const Dim spare = input[axis + 2] + window->pads[axis] + window->pads[axis + window->rank()] - reach;
    if (stride == 1 || provably_nonnegative(spare)) continue;
    if (pool.int_attr("ceil_mode") != 0 || !holds_window(*window, axis, input[axis + 2])) return true;
  }
  return false;
}

bool has_misread_pads(const Node& pool) {
  const std::optional<Window> window = window_of(pool);
  for (size_t axis = 0; window && axis < window->rank(); ++axis) {
    const int64_t end = window->pads[axis + window->rank()];
    const int64_t read = window->pads[(2 * axis) + 1];
    if (read < end || (read > end && may_overhang(pool))) return true;
  }
  return false;
}

}  // namespace onnxfit
