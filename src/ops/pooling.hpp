// Where a pool's last window may pass the end of its padded input, and what runtimes then make of an average.
#pragma once

#include <string_view>

#include "ir/node.hpp"
#include "ops/geometry.hpp"

namespace onnxfit {

/// Lifting sets this attribute on an AveragePool with count_include_pad from before opset 19, where that can matter.
/// ONNX Runtime divides such a pool's sums by the whole kernel, even where a window passes the end of the padding.
constexpr std::string_view divides_by_kernel = "onnxfit_divides_by_kernel";

/// Whether the padded axis provably holds a whole window. A pool refuses an empty axis, but not a short one: it
/// gives one clipped window while less than a stride is missing, and then none.
bool holds_window(const Window& window, size_t axis, const Dim& size);

/// Whether a window may pass the end of the padding, by ceil_mode or as a clipped one.
bool may_overhang(const Node& pool);

/// Whether ONNX Runtime 1.24 counts this pool's padding wrongly from opset 19: it reads the pads in another order.
bool has_misread_pads(const Node& pool);

}  // namespace onnxfit
