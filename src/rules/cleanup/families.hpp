#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit {

void add_view_cleanups(Rules& rules);
void add_affine_cleanups(Rules& rules);
void add_weight_cleanups(Rules& rules);
void add_sequence_cleanups(Rules& rules);

void add_cleanup(Rules& rules, Accuracy accuracy, Rule rule);

}  // namespace onnxfit
