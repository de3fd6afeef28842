#pragma once

#include <optional>
#include <set>

#include "ir/node.hpp"

// What a quantizer needs to know of float operators: where their channels are, and which inputs they ignore.
namespace onnxfit {

/// A convolution or a matrix product of input 0 with constant weights in input 1, and perhaps a bias in input 2.
struct LinearLayer {
  int64_t groups = 1;
  int64_t outputs = 0;
  /// The channels that each output reads, and the positions of its kernel.
  int64_t inputs = 0;
  int64_t taps = 1;
  /// Of the output channels in the weights: 0 or 1.
  int64_t weight_axis = 0;
  /// Of the channels in the input and the result, counted from the end.
  int64_t data_axis = -1;
  bool takes_bias = true;

  /// The first of the input channels that an output reads.
  [[nodiscard]] int64_t first_input(int64_t output) const { return output / (outputs / groups) * inputs; }
  /// Where the kernel for an output and one of its `inputs` begins in the weights.
  [[nodiscard]] int64_t position(int64_t output, int64_t input) const {
    return (weight_axis == 0 ? (output * inputs) + input : (input * outputs) + output) * taps;
  }
};
std::optional<LinearLayer> linear_layer_of(const Node& node);
std::set<OpId> linear_layer_ops();

/// Input 2 is added to products of inputs 0 and 1, so an integer device holds it in the scale of their sums.
bool has_bias_slot(const Node& node);

/// Whether inputs 1 and 2 are a constant factor and shift for each channel along `axis`, counted from the end, that
/// are applied last.
bool ends_with_channel_factors(const Node& node, int64_t axis);

/// The inputs such that a positive factor on one channel of them all is that factor on the same channel of the result.
/// `axis` counts from the end. Empty if there are none.
std::vector<size_t> channel_scaled_inputs(const Node& node, int64_t axis);

/// The bounds of a node that only clips.
std::optional<Range> clipping_bounds(const Node& node);

/// Beyond this range of an operand, the reader's result changes by less than a `steps`th of its own range.
/// `highest` is the most that the operand reaches.
Range sensitive_range(const Use& use, double steps, double highest);

}  // namespace onnxfit
