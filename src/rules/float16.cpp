#include "rules/float16.hpp"

#include <algorithm>
#include <stdexcept>

#include "rules/rules.hpp"

namespace onnxfit {

const Rules& float16_rules() {
  static const Rules rules = [] {
    Rules all = all_rules();
    layers::adapt_integer_product_rules_to_float16(all);
    layers::adapt_sampling_rules_to_float16(all);
    math::adapt_softmax_rules_to_float16(all);
    return all;
  }();
  return rules;
}

void replace_build(Rules& rules, std::string_view name, decltype(Rule::build) build) {
  const auto rule = std::ranges::find(rules, name, &Rule::name);
  if (rule == rules.end()) throw std::logic_error(fmt::format("there is no rule {}", name));
  rule->build = build;
}

}  // namespace onnxfit
