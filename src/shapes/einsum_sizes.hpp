#pragma once

#include "graph/node.hpp"

namespace onnxfit {

/// libonnx gives each letter of an Einsum its size in the first operand that has it. But that may be 1, and broadcast.
void broadcast_einsum_sizes(Node& node);

}  // namespace onnxfit
