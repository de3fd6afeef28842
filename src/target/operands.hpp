#pragma once

#include "ir/node.hpp"

// The part that a tensor plays for a node, as runtimes see it.
namespace onnxfit {

/// A constant that a runtime reads while it builds its network, and never holds as a tensor of
/// the node's own type: Reshape's shape, axes, pads, scales, indices.
bool is_parameter(const Node& node, size_t slot);

/// The DequantizeLinear that gives a value, or else the QuantizeLinear that alone reads it.
const Node* quantizer_of(const Value& value);

/// Whether DequantizeLinear gives all of a node's data and only QuantizeLinear reads its results,
/// so that a runtime may take them together as one integer operator.
bool is_in_qdq_group(const Node& node);

}  // namespace onnxfit
