#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit {

void add_view_rules(Rules& rules);
void add_transpose_rules(Rules& rules);
void add_rank_rules(Rules& rules);
void add_slice_rules(Rules& rules);
void add_gather_rules(Rules& rules);
void add_scatter_rules(Rules& rules);
void add_pad_rules(Rules& rules);
void add_repeat_rules(Rules& rules);
void add_control_flow_rules(Rules& rules);
void add_definition_rules(Rules& rules);
void add_spelling_rules(Rules& rules);

/// Adds a rule that only moves elements, and so is exact.
void add_exact(Rules& rules, Rule rule);

/// How many nodes a rule may spend on taking an axis apart.
inline constexpr int64_t most_pieces = 256;
/// How many indices a rule may store to move elements one by one.
inline constexpr int64_t most_indices = int64_t{1} << 22U;

}  // namespace onnxfit
