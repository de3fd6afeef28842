#pragma once

#include <string_view>

#include "rewrite/rule.hpp"

namespace onnxfit {

/// The built-in rules as they are for a device that computes in float16.
const Rules& float16_rules();

/// Gives the rule of this name, which must exist, another form.
void replace_build(Rules& rules, std::string_view name, decltype(Rule::build) build);

// A family with rules that do not hold in float16 replaces or removes them, in its own file.
namespace layers {
void adapt_integer_product_rules_to_float16(Rules& rules);
void adapt_sampling_rules_to_float16(Rules& rules);
}  // namespace layers
namespace math {
void adapt_softmax_rules_to_float16(Rules& rules);
}  // namespace math

}  // namespace onnxfit
