#pragma once

#include <memory>
#include <vector>

#include "quant/group.hpp"

// A rewrite of a QDQ group (see quant/group.hpp) must leave groups behind, or the target runs floats.
namespace onnxfit {

/// Makes groups of the nodes that replaced a quantized one. Moving elements commutes with a
/// per-tensor scale, so the group's own scales are repeated across each such step, which is exact.
/// Returns whether every node is in a group now.
bool regroup(const std::vector<Node*>& nodes);

/// ONNX Runtime sees a group only if all results are quantized, even the parts of a Split that nothing reads.
void quantize_unread_results(Graph& graph);

/// A copy of a quantized node with its group, to try rewrites on.
struct IsolatedGroup {
  std::unique_ptr<Graph> graph;
  Node* node;
};
IsolatedGroup isolate_group(const Node& node);

}  // namespace onnxfit
