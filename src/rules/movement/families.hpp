#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit {

void add_definition_rules(Rules& rules);

}  // namespace onnxfit
