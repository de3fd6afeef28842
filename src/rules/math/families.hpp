#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit::math {

void add_clip_rules(Rules& rules);

}  // namespace onnxfit::math
