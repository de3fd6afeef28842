#include "rules/movement/families.hpp"
#include "rules/movement/masked_updates.hpp"
#include "rules/rules.hpp"

namespace onnxfit {

void add_exact(Rules& rules, Rule rule) {
  rule.accuracy = Accuracy::exact;
  rules.push_back(std::move(rule));
}

void add_movement_rules(Rules& rules) {
  add_view_rules(rules);
  add_transpose_rules(rules);
  add_rank_rules(rules);
  add_slice_rules(rules);
  add_gather_rules(rules);
  add_scatter_rules(rules);
  add_masked_update_rules(rules);
  add_pad_rules(rules);
  add_repeat_rules(rules);
  add_control_flow_rules(rules);
  add_definition_rules(rules);
  add_spelling_rules(rules);
}

}  // namespace onnxfit
