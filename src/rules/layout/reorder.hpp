#pragma once

#include "rules/helpers.hpp"

// Single nodes, computed with the axes of their data in another order.
namespace onnxfit {

Ints inverse_permutation(const Ints& perm);
/// One Transpose that does what `first` and then `second` do.
Ints composed(const Ints& first, Ints second);
/// Whether a Transpose would only move axes of size 1, so that a Reshape does as well.
bool is_view_permutation(const Shape& shape, const Ints& perm);
/// A view, or such a Transpose.
bool acts_as_view(const Node& node);
/// A Transpose, or that Reshape.
Expr permuted(Expr x, const Ints& perm);

/// How many leading operands are data that `reordered` transposes; 0 for an operator that it does not take.
size_t reordered_operands(const Node& node);
/// The node on its data transposed by `order`, with its results transposed back. Declines as a rule does.
Exprs reordered(const Node& node, Builder& b, const Ints& order);

/// Whether a Transpose before this view could become the order of the rows of a dense layer's weights.
bool absorbs_transpose(const Node& view, const Ints& perm);

}  // namespace onnxfit
