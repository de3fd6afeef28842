#pragma once

#include <vector>

#include "backends/finn/signal.hpp"

// What each of the user's operators does to signals. All throw `Refusal`.
namespace onnxfit::finn {

/// The outputs of a node other than a quantizer. `inputs` is null where an operand is constant or omitted.
std::vector<Signal> follow(Circuit& circuit, const Node& node, const std::vector<const Signal*>& inputs);

Signal follow_elementwise(Circuit& circuit, const Elementwise& map, Signal x);

// Operators with a sliding window or spatial axes. The caller sets the view's sizes.
Signal convolve(Circuit& circuit, const Node& node, Signal x);
Signal convolve_transposed(Circuit& circuit, const Node& node, Signal x);
Signal image_to_columns(Circuit& circuit, const Node& node, Signal x);
bool is_max_pool(const Node& node);
Signal max_pool(Circuit& circuit, const Node& node, Signal x);
bool is_sum_pool(const Node& node);
Signal sum_pool(Circuit& circuit, const Node& node, Signal x);
Signal pad_signal(Circuit& circuit, const Node& node, Signal x);
Signal upsample(Circuit& circuit, const Node& node, Signal x);

/// The constant at a slot.
const Tensor& constant_operand(const Node& node, size_t slot);
/// Adds `factor` times the node's constant at a slot, if it has one there, taken to have these sizes.
Signal add_constant(Circuit& circuit, Signal x, const Tensor* constant, const Ints& dims, double factor);

}  // namespace onnxfit::finn
