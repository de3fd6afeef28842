#include "rules/rules.hpp"

// Declares the function that a family's file defines, in the namespace at hand, and calls it.
#define ADD_FAMILY(add) \
  void add(Rules&);     \
  add(rules)

namespace onnxfit {
namespace math {
static void add_families(Rules& rules) {
  ADD_FAMILY(add_accumulation_rules);
  ADD_FAMILY(add_activation_rules);
  ADD_FAMILY(add_arithmetic_rules);
  ADD_FAMILY(add_broadcast_rules);
  ADD_FAMILY(add_cast_rules);
  ADD_FAMILY(add_channel_norm_rules);
  ADD_FAMILY(add_classical_rules);
  ADD_FAMILY(add_tree_rules);
  ADD_FAMILY(add_support_vector_rules);
  ADD_FAMILY(add_clip_rules);
  ADD_FAMILY(add_fused_activation_rules);
  ADD_FAMILY(add_fused_norm_rules);
  ADD_FAMILY(add_label_rules);
  ADD_FAMILY(add_layer_norm_rules);
  ADD_FAMILY(add_logic_rules);
  ADD_FAMILY(add_mask_rules);
  ADD_FAMILY(add_choice_rules);
  ADD_FAMILY(add_power_rules);
  ADD_FAMILY(add_quantization_rules);
  ADD_FAMILY(add_ranking_rules);
  ADD_FAMILY(add_reduction_rules);
  ADD_FAMILY(add_softmax_rules);
  ADD_FAMILY(add_trigonometry_rules);
  ADD_FAMILY(add_type_rules);
  ADD_FAMILY(add_whole_number_rules);
}
}  // namespace math

namespace layers {
static void add_families(Rules& rules) {
  ADD_FAMILY(add_attention_rules);
  ADD_FAMILY(add_grouped_attention_rules);
  ADD_FAMILY(add_conv_product_rules);
  ADD_FAMILY(add_conv_rules);
  ADD_FAMILY(add_conv_transpose_rules);
  ADD_FAMILY(add_einsum_rules);
  ADD_FAMILY(add_fourier_rules);
  ADD_FAMILY(add_fused_rules);
  ADD_FAMILY(add_gemm_rules);
  ADD_FAMILY(add_global_pool_rules);
  ADD_FAMILY(add_integer_product_rules);
  ADD_FAMILY(add_matmul_rules);
  ADD_FAMILY(add_pool_index_rules);
  ADD_FAMILY(add_pool_rules);
  ADD_FAMILY(add_quantized_rules);
  ADD_FAMILY(add_recurrent_rules);
  ADD_FAMILY(add_resize_form_rules);
  ADD_FAMILY(add_resize_rules);
  ADD_FAMILY(add_sampling_rules);
  ADD_FAMILY(add_window_rules);
}
}  // namespace layers

static Rules list_rules() {
  Rules rules;
  ADD_FAMILY(add_view_cleanups);
  ADD_FAMILY(add_affine_cleanups);
  ADD_FAMILY(add_weight_cleanups);
  ADD_FAMILY(add_dense_cleanups);
  ADD_FAMILY(add_sequence_cleanups);
  math::add_families(rules);
  layers::add_families(rules);
  ADD_FAMILY(add_view_rules);
  ADD_FAMILY(add_transpose_rules);
  ADD_FAMILY(add_rank_rules);
  ADD_FAMILY(add_norm_rank_rules);
  ADD_FAMILY(add_slice_rules);
  ADD_FAMILY(add_gather_rules);
  ADD_FAMILY(add_scatter_rules);
  ADD_FAMILY(add_masked_update_rules);
  ADD_FAMILY(add_pad_rules);
  ADD_FAMILY(add_repeat_rules);
  ADD_FAMILY(add_control_flow_rules);
  ADD_FAMILY(add_definition_rules);
  ADD_FAMILY(add_qonnx_rules);
  return rules;
}

const Rules& all_rules() {
  static const Rules rules = list_rules();
  return rules;
}

}  // namespace onnxfit
