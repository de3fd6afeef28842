#pragma once

#include "graph/graph.hpp"

namespace onnxfit {

/// Derives the `Facts` of a canonical node's outputs, and of its bodies, from its operands'.
/// The outputs of an operator that onnxfit does not know keep the types that their file declares.
/// Throws `Error`, naming the node, if it cannot work on these operands.
void infer(Node& node);
void infer(Graph& graph);

}  // namespace onnxfit
