#include "rules/math/families.hpp"
#include "rules/rules.hpp"

namespace onnxfit {

void add_math_rules(Rules& rules) {
  math::add_accumulation_rules(rules);
  math::add_activation_rules(rules);
  math::add_arithmetic_rules(rules);
  math::add_broadcast_rules(rules);
  math::add_cast_rules(rules);
  math::add_channel_norm_rules(rules);
  math::add_classical_rules(rules);
  math::add_clip_rules(rules);
  math::add_fused_activation_rules(rules);
  math::add_fused_norm_rules(rules);
  math::add_label_rules(rules);
  math::add_layer_norm_rules(rules);
  math::add_logic_rules(rules);
  math::add_mask_rules(rules);
  math::add_power_rules(rules);
  math::add_quantization_rules(rules);
  math::add_ranking_rules(rules);
  math::add_reduction_rules(rules);
  math::add_softmax_rules(rules);
  math::add_trigonometry_rules(rules);
  math::add_type_rules(rules);
  math::add_whole_number_rules(rules);
}

}  // namespace onnxfit
