#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit {

void add_masked_update_rules(Rules& rules);

}  // namespace onnxfit
