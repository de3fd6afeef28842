#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit {

/// Rewrites of an Add that gain nothing in float, and leave one tensor fewer to round in integers.
const Rules& fewer_roundings_rules();

}  // namespace onnxfit
