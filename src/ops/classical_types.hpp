#pragma once

#include "ops/type_rules.hpp"

namespace onnxfit {

/// Type rules for the operators of ai.onnx.ml, with the shapes that ONNX Runtime gives them.
void add_classical_types(TypeRules& rules);

}  // namespace onnxfit
