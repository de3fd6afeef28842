#pragma once

#include "ir/graph.hpp"

namespace onnxfit {

/// Gives the nodes of a graph written at `opset` their newest signatures, and turns Constant nodes
/// into constants. What depends on types is left marked for `finish_upgrade`.
void upgrade(Graph& graph, int opset);

/// Completes `upgrade` once the graph is inferred.
void finish_upgrade(Graph& graph);

}  // namespace onnxfit
