#pragma once

#include <string_view>
#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

/// Whether the node computes in the float type `from`, and ONNX lets it do the same in `to`.
bool can_retype(const Node& node, DType from, DType to);

/// Makes `nodes`, which are in graph order and can be retyped, compute in `to` instead of `from`. Constants are
/// converted, and other values that enter or leave pass through a Cast, so the rest of the graph keeps its types and
/// names. Casts among `nodes` that are left with nothing to do are erased. Returns the new Casts, which `rule` made.
std::vector<Node*> retype(Graph& graph, const std::vector<Node*>& nodes, DType from, DType to, std::string_view rule);

}  // namespace onnxfit
