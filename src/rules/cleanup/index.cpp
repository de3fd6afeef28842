#include "rules/cleanup/families.hpp"
#include "rules/rules.hpp"

namespace onnxfit {

void add_cleanup(Rules& rules, Accuracy accuracy, Rule rule) {
  rule.kind = Rule::Kind::cleanup;
  rule.accuracy = accuracy;
  rules.push_back(std::move(rule));
}

void add_cleanup_rules(Rules& rules) {
  add_view_cleanups(rules);
  add_affine_cleanups(rules);
  add_weight_cleanups(rules);
  add_sequence_cleanups(rules);
}

}  // namespace onnxfit
