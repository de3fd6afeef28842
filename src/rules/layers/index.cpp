#include "rules/layers/families.hpp"
#include "rules/rules.hpp"

namespace onnxfit {

void add_layer_rules(Rules& rules) {
  layers::add_attention_rules(rules);
  layers::add_conv_product_rules(rules);
  layers::add_conv_rules(rules);
  layers::add_conv_transpose_rules(rules);
  layers::add_einsum_rules(rules);
  layers::add_fourier_rules(rules);
  layers::add_fused_rules(rules);
  layers::add_gemm_rules(rules);
  layers::add_global_pool_rules(rules);
  layers::add_integer_product_rules(rules);
  layers::add_matmul_rules(rules);
  layers::add_matmul_row_rules(rules);
  layers::add_pool_index_rules(rules);
  layers::add_pool_rules(rules);
  layers::add_quantized_rules(rules);
  layers::add_recurrent_rules(rules);
  layers::add_resize_form_rules(rules);
  layers::add_resize_rules(rules);
  layers::add_sampling_rules(rules);
  layers::add_window_rules(rules);
}

}  // namespace onnxfit
