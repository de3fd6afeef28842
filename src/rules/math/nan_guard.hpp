#pragma once

#include <algorithm>
#include <utility>

#include "rules/math/common.hpp"

// For identities that give another answer than the original where an operand is NaN.
namespace onnxfit::math {

/// The `approximate` form of such a rule, which takes the operands that the rule itself declines.
struct WithoutNan {
  std::string_view name;
  std::vector<std::string_view> fires;
};

/// Adds `rule`, which `build` carries out only where no operand may be NaN, and its approximate form.
template <Outcome (*build)(const Node&, Builder&)>
void add_nan_guarded(Rules& rules, Rule rule, const WithoutNan& approximate) {
  rule.declines.insert(rule.declines.end(), approximate.fires.begin(), approximate.fires.end());
  rule.build = [](const Node& root, Builder& b) -> Outcome {
    // Other reasons come first, since --approximate would not help with them.
    Outcome outcome = build(root, b);
    if (outcome.declined) return outcome;
    for (const Expr& operand : b.inputs()) require_no_nan(operand);
    return outcome;
  };
  rules.push_back(rule);
  rules.push_back({
      .name = approximate.name,
      .roots = rule.roots,
      .accuracy = Accuracy::approximate,
      .identity = "The same for any operands: wrong only where one is NaN",
      .fires = approximate.fires,
      .declines = {rule.fires.front()},
      .build = [](const Node& root, Builder& b) -> Outcome {
        if (std::ranges::none_of(b.inputs(), may_be_nan)) return decline("no operand may be NaN");
        return build(root, b);
      },
  });
}

}  // namespace onnxfit::math
