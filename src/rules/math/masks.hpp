#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit::math {

/// A number with the sign of a - b, which is 0 and not NaN where both are the same infinity.
Expr signed_gap(Expr a, Expr b);

}  // namespace onnxfit::math
