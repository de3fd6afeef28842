#pragma once

#include <memory>

#include "ir/model.hpp"

namespace onnxfit {

/// A function's body for one call: attributes bound, omitted inputs omitted, signatures upgraded.
/// Inference is left to the caller.
std::unique_ptr<Graph> instantiate(const Function& function, const Node& call);

/// Replaces every call of a local function, in an upgraded graph, with that function's body.
void inline_functions(Model& model);

}  // namespace onnxfit
