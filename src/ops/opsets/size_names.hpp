// The names of dynamic sizes, on the way in and out. ONNX says that one name is one size, but exporters do not check
// it, and runtimes run such models. So a name proves nothing here, and those that onnxfit writes are true.
#pragma once

#include "ir/graph.hpp"

namespace onnxfit {

/// Gives each named size of the inputs, and each that a body declares, a symbol of its own.
void separate_named_sizes(Graph& graph);

/// Names every dynamic size inside a graph, alike only where they are provably equal. ONNX Runtime would otherwise
/// carry the interface's names inwards, and give one buffer to tensors of different sizes.
void name_inner_sizes(Graph& graph);

}  // namespace onnxfit
