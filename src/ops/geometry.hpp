#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/node.hpp"

// What a canonical node's attributes and operands mean, with defaults applied and axes normalised.
// Each function gives nothing when that depends on run-time values, and throws `Error` on nonsense.
namespace onnxfit {

/// The sliding window of a convolution, a transposed convolution or a pool.
struct Window {
  Ints kernel;
  Ints strides;
  Ints dilations;
  /// All beginnings, then all ends, with auto_pad and ConvTranspose's output_shape resolved.
  /// ConvTranspose's crop the result, and may be negative.
  Ints pads;
  Ints output_padding;

  [[nodiscard]] size_t rank() const { return kernel.size(); }
  /// The input positions that the dilated kernel spans.
  [[nodiscard]] int64_t extent(size_t axis) const { return ((kernel[axis] - 1) * dilations[axis]) + 1; }
};
std::optional<Window> window_of(const Node& node);

/// The ascending axes of a Reduce node; empty if it reduces none.
std::optional<Ints> reduced_axes(const Node& node);

/// Pad's amounts for every axis: all beginnings, then all ends.
std::optional<Ints> pad_amounts(const Node& node);

/// One axis of a Slice, as written.
struct SliceAxis {
  int64_t axis = 0;
  int64_t start = 0;
  int64_t end = 0;
  int64_t step = 1;
};
std::optional<std::vector<SliceAxis>> slice_axes(const Node& node);

/// The elements start, start + step, ... that a slice takes from an axis of a given size.
struct Stride {
  int64_t start = 0;
  int64_t step = 1;
  int64_t count = 0;
};
Stride resolve_slice(const SliceAxis& slice, int64_t size);

/// Transpose's permutation.
std::optional<Ints> permutation_of(const Node& node);

/// Resize's scale for every axis, as its coordinate transformation uses it.
std::optional<std::vector<double>> resize_scales(const Node& node);

/// NumPy broadcasting. Throws `Error` if two sizes cannot agree.
Shape broadcast_shapes(const Shape& a, const Shape& b);

// Where a pool's last window may pass the end of its padded input, and what runtimes then make of an average.

/// Import sets this attribute on an AveragePool with count_include_pad from before opset 19, where that can matter.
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
