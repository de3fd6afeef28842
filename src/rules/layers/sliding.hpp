#pragma once

#include "ops/geometry.hpp"
#include "rules/helpers.hpp"

// What convolutions and pools have in common. Spatial axis i is axis i + 2 of a tensor.
namespace onnxfit::layers {

/// The node's window, or declines.
Window explicit_window(const Node& node);
/// A pool also runs on an image that is smaller than its window, where few identities hold.
bool holds_windows(Expr x, const Window& window);
void require_windows(Expr x, const Window& window);
/// This kernel with unit strides and dilations, and no padding.
Window plain_window(const Ints& kernel);
Window unpadded(Window window);
/// Only the spatial axes [begin, end).
Window window_axes(const Window& window, size_t begin, size_t end);

/// The operator of `node` with another window, and with `changes` to its other attributes.
Expr slide(const Node& node, const Exprs& inputs, const Window& window, const Attributes& changes = {});
/// For a rule that adds weights of 0, which carry a NaN to more results. A layer's input is assumed finite, but a Conv
/// whose weights are all equal, or that only scales each channel, stands for a mean or a Mul, whose input is not.
void require_no_nan_to_spread(const Node& conv);

/// A Conv. Negative pads crop its input.
Expr convolve(Expr x, Expr weights, Expr bias, Window window, int64_t groups = 1);
Attributes window_attributes(const Window& window);

/// Pads the spatial axes, or crops them where an amount is negative.
Expr pad_spatial(Expr x, const Ints& amounts, double value = 0);
/// What each position of the kernel sees along one spatial axis of a tensor that is padded already.
/// `first_axis` is where the tensor's spatial axes begin.
Exprs axis_taps(Expr x, const Window& window, size_t axis, int64_t first_axis = 2);
/// The same for the whole kernel, in row-major order.
Exprs taps(Expr x, const Window& window, int64_t first_axis = 2);
/// Every coordinate within these sizes, in row-major order.
std::vector<Ints> coordinates(const Ints& sizes);

}  // namespace onnxfit::layers
