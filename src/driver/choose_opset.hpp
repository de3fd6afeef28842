#pragma once

#include "driver/fitting.hpp"
#include "rewrite/legalizer.hpp"

namespace onnxfit {

using OpsetChoice = std::pair<int, std::unique_ptr<Legalizer>>;

/// The opset at which most of a model fits, which is `own` unless another is better, and a legalizer for it.
OpsetChoice choose_opset(const CanonicalModel& model, const Target& target, const Rulebook& rules, int own);

/// The first opset at which the target takes `added`, and all device nodes that it takes now.
std::optional<int> opset_taking(const std::vector<Node*>& added, const Fitting& fitting, const Target& target);

}  // namespace onnxfit
