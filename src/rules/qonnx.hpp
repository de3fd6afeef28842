#pragma once

#include "ir/model.hpp"
#include "rewrite/rule.hpp"

// QONNX's operators in standard ONNX, step by step as their definitions compute them.
namespace onnxfit {

/// The canonical form of a model in either form, with its QONNX operators spelt out.
/// Throws `Error` naming a node that is malformed.
CanonicalModel without_qonnx(CanonicalModel standard);
/// The same as a rule, for targets that lack these operators.
void add_qonnx_rules(Rules& rules);

/// Quant, BipolarQuant, Trunc and MultiThreshold.
bool is_qonnx_quantizer(const Node& node);
/// The two halves of such a quantizer: the integer that it picks for `x`, and what that stands for.
/// `inputs` are the node's operands, of which the first is not read.
Expr qonnx_codes(const Node& node, const Exprs& inputs, Expr x);
Expr qonnx_values(const Node& node, const Exprs& inputs, Expr codes);

}  // namespace onnxfit
