#pragma once

#include "rewrite/rule.hpp"

// The parts of attention that its operators share. Heads are [batch, heads, sequence, size].
namespace onnxfit::layers {

/// From [batch, sequence, heads * size], and back.
Expr split_heads(Expr x, int64_t heads);
Expr join_heads(Expr x);
/// Multiplies each head of x with its group's matrix. Stacking a group's rows avoids copies of that matrix.
Expr grouped_matmul(Expr x, Expr shared);
/// A `scale` of 0 stands for 1 / sqrt(head size).
Expr scores_of(Expr query, Expr key, double scale);
Expr penalty_unless(Expr allowed, DType type, double penalty);
/// Turns the pairs among the first `rotated` elements of the last axis.
Expr rotate_front(Expr x, int64_t rotated, Expr cos, Expr sin, bool interleaved);

}  // namespace onnxfit::layers
