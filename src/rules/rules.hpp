#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit {

/// Every built-in rule, in the order of the families in rules.cpp. Of two that are equally good, the first wins.
const Rules& all_rules();

}  // namespace onnxfit
