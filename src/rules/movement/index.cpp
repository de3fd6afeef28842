#include "rules/movement/families.hpp"
#include "rules/rules.hpp"

namespace onnxfit {

void add_movement_rules(Rules& rules) { add_definition_rules(rules); }

}  // namespace onnxfit
