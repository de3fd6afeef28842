#pragma once

#include "ir/model.hpp"
#include "ops/evaluate.hpp"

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

}  // namespace onnxfit
