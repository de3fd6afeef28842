#pragma once

#include <vector>

#include "quant/group.hpp"

// A rewrite of a QDQ group (see quant/group.hpp) must leave groups behind, or the target runs floats.
namespace onnxfit {

/// Whether it has one constant scale and zero point, and integer codes. False for null.
bool can_repeat(const Node* quantizer);
/// Puts Q and DQ, with the parameters of `model`, between `value` and its readers, and returns what those read now.
/// They go before `position`.
Value& quantize_again(Value& value, const Node& model, Node* position);

/// Makes groups of the nodes that replaced a quantized one. Moving elements commutes with a
/// per-tensor scale, so the group's own scales are repeated across each such step, which is exact.
void regroup(const std::vector<Node*>& nodes);
/// Whether each of them is in a group, with quantized weights.
bool are_groups(const std::vector<Node*>& nodes);

/// ONNX Runtime sees a group only if all results are quantized, even the parts of a Split that nothing reads.
void quantize_unread_results(Graph& graph);

}  // namespace onnxfit
