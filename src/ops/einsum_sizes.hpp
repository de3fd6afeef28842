#pragma once

#include "ir/node.hpp"

namespace onnxfit {

/// libonnx gives each letter of an Einsum its size in the first operand that has it. But that may be 1, and broadcast.
void broadcast_einsum_sizes(Node& node);

/// Swaps the two operands of an Einsum where that makes libonnx right, since its checker refuses the true shape.
void put_broadcast_operand_last(Node& node);

}  // namespace onnxfit
