#pragma once

#include "graph/model.hpp"

namespace onnxfit::verification {

/// Some integers make ONNX Runtime crash or hang, and seeded data may well lead to them. This adds nodes that
/// turn those into an ordinary error of the run.
void add_guards(const Model& model);

}  // namespace onnxfit::verification
