#pragma once

#include "ir/node.hpp"

// The part that a tensor plays for a node, as runtimes see it.
namespace onnxfit {

/// A constant that a runtime reads while it builds its network, and never holds as a tensor of
/// the node's own type: Reshape's shape, axes, pads, scales, indices.
bool is_parameter(const Node& node, size_t slot);

/// A float operand that is neither that nor a single bound: what a quantizer gives a scale.
bool is_float_data(const Node& node, size_t slot);

}  // namespace onnxfit
