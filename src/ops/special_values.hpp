#pragma once

#include "ir/node.hpp"

// Which values may be NaN or infinite. docs/numerics.md states what is assumed.
namespace onnxfit {

/// Sets `Facts::special_values` on the outputs of a canonical node whose ranges are inferred.
void infer_special_values(Node& node);

/// All that is known of them, from inference, the type, the range and a constant's elements.
SpecialValues special_values_of(const Value& value);

}  // namespace onnxfit
