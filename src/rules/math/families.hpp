#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit::math {

void add_accumulation_rules(Rules& rules);
void add_activation_rules(Rules& rules);
void add_arithmetic_rules(Rules& rules);
void add_broadcast_rules(Rules& rules);
void add_cast_rules(Rules& rules);
void add_channel_norm_rules(Rules& rules);
void add_classical_rules(Rules& rules);
void add_clip_rules(Rules& rules);
void add_fused_activation_rules(Rules& rules);
void add_fused_norm_rules(Rules& rules);
void add_label_rules(Rules& rules);
void add_layer_norm_rules(Rules& rules);
void add_logic_rules(Rules& rules);
void add_mask_rules(Rules& rules);
void add_power_rules(Rules& rules);
void add_quantization_rules(Rules& rules);
void add_ranking_rules(Rules& rules);
void add_reduction_rules(Rules& rules);
void add_softmax_rules(Rules& rules);
void add_trigonometry_rules(Rules& rules);
void add_type_rules(Rules& rules);
void add_whole_number_rules(Rules& rules);

}  // namespace onnxfit::math
