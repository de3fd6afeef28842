#pragma once

#include <memory>

#include "ir/graph.hpp"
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

// The names of dynamic sizes, on the way in and out. ONNX says that one name is one size, but exporters do not check
// it, and runtimes run such models. So a name proves nothing here, and those that onnxfit writes are true.

/// Gives each named size of the inputs, and each that a body declares, a symbol of its own.
void separate_named_sizes(Graph& graph);

/// Names every dynamic size inside a graph, alike only where they are provably equal. ONNX Runtime would otherwise
/// carry the interface's names inwards, and give one buffer to tensors of different sizes.
void name_inner_sizes(Graph& graph);

}  // namespace onnxfit
