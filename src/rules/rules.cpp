#include "rules/rules.hpp"

#include "rules/qonnx.hpp"

namespace onnxfit {

const Rules& all_rules() {
  static const Rules rules = [] {
    Rules all;
    add_cleanup_rules(all);
    add_math_rules(all);
    add_layer_rules(all);
    add_movement_rules(all);
    add_qonnx_rules(all);
    return all;
  }();
  return rules;
}

}  // namespace onnxfit
