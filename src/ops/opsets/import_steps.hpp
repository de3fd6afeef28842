#pragma once

#include <memory>

#include "ir/model.hpp"

// The steps by which `import_model` gives nodes their canonical form.
namespace onnxfit {

/// Gives the nodes of a graph written at `opset` their newest signatures, and turns Constant nodes
/// into constants. What depends on types is left marked for `finish_upgrade`.
void upgrade(Graph& graph, int opset);

/// Completes `upgrade` once the graph is inferred.
void finish_upgrade(Graph& graph);

/// Brings a model from past `newest_opset()` back to it. That holds while each node has only the attributes, and the
/// values of them, that its operator had then. Throws `Error` naming the first node that does not.
void read_at_newest_opset(FileModel& written);

/// The same check for the types of operands, once they are inferred.
void refuse_newer_types(const Graph& graph);

/// A function's body for one call: attributes bound, omitted inputs omitted, signatures upgraded.
/// Inference is left to the caller.
std::unique_ptr<Graph> instantiate(const Function& function, const Node& call);

/// Replaces every call of a local function, in an upgraded graph, with that function's body.
void inline_functions(Model& model);

}  // namespace onnxfit
