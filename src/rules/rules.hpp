#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit {

/// Every built-in rule. Each folder lists its families in its index.cpp.
const Rules& all_rules();

void add_cleanup_rules(Rules& rules);
void add_math_rules(Rules& rules);
void add_layer_rules(Rules& rules);
void add_movement_rules(Rules& rules);

}  // namespace onnxfit
