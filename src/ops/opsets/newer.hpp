#pragma once

#include "ir/model.hpp"

namespace onnxfit {

/// Brings a model from past `newest_opset()` back to it. That holds while each node has only the attributes, and the
/// values of them, that its operator had then. Throws `Error` naming the first node that does not.
void read_at_newest_opset(FileModel& written);

/// The same check for the types of operands, once they are inferred.
void refuse_newer_types(const Graph& graph);

}  // namespace onnxfit
