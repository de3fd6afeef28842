#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit {

void add_view_cleanups(Rules& rules);

}  // namespace onnxfit
