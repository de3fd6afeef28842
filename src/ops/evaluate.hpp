#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/model.hpp"
#include "ir/node.hpp"

namespace onnxfit {

/// Computes the outputs of a canonical node whose inputs are all `known` and whose outputs have
/// static types. Large results are lazy. Covers the operators of shape arithmetic and weight
/// preparation, and gives nothing for the rest.
std::optional<std::vector<Tensor>> evaluate_builtin(const Node& node);

/// Follows dynamic sizes through Shape, Gather, Concat and arithmetic: sets `Facts::contents`,
/// or `Facts::known` when the result does not depend on them.
void infer_contents(Node& node);

/// Runs a canonical model without inputs on a real runtime, for constants that `evaluate_builtin`
/// does not cover. Gives nothing if the runtime cannot run it.
using Evaluator = std::function<std::optional<std::vector<Tensor>>(const CanonicalModel&)>;

/// Why the results of a node with known inputs are too large to compute. Empty if they are not.
std::string passed_fold_limit(const Node& node);

}  // namespace onnxfit
