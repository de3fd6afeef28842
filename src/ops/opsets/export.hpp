#pragma once

#include <optional>
#include <string>

#include "ir/model.hpp"

namespace onnxfit {

/// Why a canonical node cannot be written at `opset` of the default domain; nothing if it can.
/// Its bodies are not examined.
std::optional<std::string> why_not_at_opset(const Node& node, int opset);

/// The operator's name at `opset`: Resize is Upsample before 10.
OpId op_at_opset(const Node& node, int opset);

/// The opset nearest to `preferred`, trying newer ones first, at which all of a graph can be written.
int writable_opset(const Graph& graph, int preferred);

/// A canonical model as written at `opset`, with the IR version to match. Origins and inferred
/// types are kept. Throws `Error` if a node cannot be written there.
FileModel export_model(CanonicalModel&& canonical, int opset);
inline FileModel export_model(const CanonicalModel& canonical, int opset) {
  return export_model(canonical.clone(), opset);
}
/// The same at `writable_opset(graph, canonical.opset())`.
FileModel export_model(CanonicalModel&& canonical);
inline FileModel export_model(const CanonicalModel& canonical) { return export_model(canonical.clone()); }

}  // namespace onnxfit
