#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit::layers {

void add_attention_rules(Rules& rules);
void add_conv_product_rules(Rules& rules);
void add_conv_rules(Rules& rules);
void add_conv_transpose_rules(Rules& rules);
void add_einsum_rules(Rules& rules);
void add_fourier_rules(Rules& rules);
void add_fused_rules(Rules& rules);
void add_gemm_rules(Rules& rules);
void add_global_pool_rules(Rules& rules);
void add_integer_product_rules(Rules& rules);
void add_matmul_row_rules(Rules& rules);
void add_matmul_rules(Rules& rules);
void add_pool_index_rules(Rules& rules);
void add_pool_rules(Rules& rules);
void add_quantized_rules(Rules& rules);
void add_recurrent_rules(Rules& rules);
void add_resize_form_rules(Rules& rules);
void add_resize_rules(Rules& rules);
void add_sampling_rules(Rules& rules);
void add_window_rules(Rules& rules);

}  // namespace onnxfit::layers
