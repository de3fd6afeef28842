#pragma once

#include <optional>
#include <vector>

#include "backends/finn/quantizer.hpp"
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

// Where the host's tensors become streams.

/// The result of a quantizer whose input is on the host. It stays there, as float thresholds that
/// also take in the scaling before it. Nothing if its codes are unbounded or vary by pixel.
std::optional<Signal> enter_quantized(Circuit& circuit, const Node& node, const Quantizer& quantizer);

/// A model's input, if its element type or its `finn_datatype` says that it holds small integers.
std::optional<Signal> enter_integers(Circuit& circuit, const Value& input);

}  // namespace onnxfit::finn
