#pragma once

#include "ir/model.hpp"
#include "ops/evaluate.hpp"
#include "rewrite/builder.hpp"

namespace onnxfit {

/// Whether a node with `known` outputs should become constants: not if that would bloat the file,
/// or turn quantized weights back into floats.
bool worth_folding(const Node& node);

/// The node's outputs, if they do not depend on the model's inputs. `evaluator` may be empty.
std::optional<std::vector<Tensor>> constant_outputs(const Node& node, const Evaluator& evaluator);

/// Replaces a node with constants of the same names.
void replace_with_constants(Node& node, const std::vector<Tensor>& outputs);

/// Folds all that inference found constant and that is worth it, as many runtimes do on loading.
void fold_known_values(Graph& graph);

/// A quantizer's scale or zero point as float32, laid out to broadcast against its data.
Expr broadcast_parameter(const Node& quantizer, Expr parameter);

/// A DequantizeLinear as arithmetic, which folds lazily if the codes are constant.
///
/// A quantizer that covers the lowest float, as in an attention mask, has a scale that was rounded up, so its last code
/// overflows. An integer device never forms that product. In floats, 0 times it would be NaN, so it stays finite.
Expr dequantize_by_arithmetic(const Node& root, Builder& b);

}  // namespace onnxfit
