#pragma once

#include <functional>

#include "ops/traits.hpp"
#include "rewrite/expressions.hpp"
#include "rewrite/rule.hpp"

// Small constructions that families of rules share.
namespace onnxfit {

/// Halving rules leave sizes up to this alone: no device's limit is lower, and the search stays short.
inline constexpr int64_t large_size = 1024;
/// How many nodes a rule may spend on taking an axis apart.
inline constexpr int64_t most_pieces = 256;
/// How many indices a rule may store to move elements one by one.
inline constexpr int64_t most_indices = int64_t{1} << 22U;
/// How many copies of an operator one rule may write.
inline constexpr int64_t most_copies = 1024;
/// The elements of a table that a rule may invent, such as an interpolation matrix.
inline constexpr int64_t most_table_elements = int64_t{1} << 25U;

/// The standard operators that have any of these traits, as a rule's roots.
OpSet roots_with(Trait any);

/// The producer of a value that nothing else reads.
inline const Node* sole_producer(const Value* value) { return value->sole_consumer() ? value->producer() : nullptr; }
bool all_equal(const Ints& values, int64_t wanted);
void require_float(Expr x);
/// Whether it has exactly one element.
bool is_single(Expr x);
/// At least float32: half precision can hold neither a position nor a power.
Expr widened(Expr x);
/// shape[0, end), where a negative `end` counts from the back, followed by `tail`.
Shape leading(const Shape& shape, int64_t end, const Shape& tail = {});
Shape joined(Shape head, const Shape& tail);
/// The shape from an axis on.
Shape trailing(const Shape& shape, int64_t begin);
/// With the leading axes of size 1 that broadcasting would give it.
Shape at_rank(const Shape& shape, size_t rank);
Dim size_of_axes(Expr x, const Ints& axes);
/// The root's `axis` attribute, made non-negative for its first operand.
int64_t axis_of(const Node& root, Builder& b);
/// The root's operator and attributes on other operands, with all of its outputs. See `Builder::like`.
Exprs recomputed(const Node& root, Builder& b, const Exprs& operands, const Attributes& changes = {});

/// Combines terms in pairs, so that the graph stays shallow.
Expr combine(OpId op, Exprs terms);
/// x + term, where the term may be omitted.
Expr plus(Expr x, Expr term);
/// Equal pieces along an axis of static size.
Exprs split_evenly(Expr x, int64_t axis, int64_t pieces);
/// Two pieces, the first of which is the larger.
Exprs halves(Expr x, int64_t axis);
/// Swaps the last two axes.
Expr transposed(Expr x);
Expr reversed(Expr x, int64_t axis);
/// Drops `begin` elements from the front of an axis and `end` from its back.
Expr trim(Expr x, int64_t axis, int64_t begin, int64_t end, int64_t step = 1);
/// Splits an axis in two, the second of size `inner`.
Expr unmerge_axis(Expr x, int64_t axis, const Dim& inner);
/// Merges an axis with the next.
Expr merge_axes(Expr x, int64_t axis);
/// A vector, shaped to broadcast along one axis of a tensor of this rank.
Expr along_axis(Expr vector, int64_t axis, int64_t rank);
/// x scale + shift for each channel of an image, as a depthwise 1 x 1 Conv.
Expr scaling_conv(Expr x, Expr scale, Expr shift);

/// A tensor whose elements lie in the order [outer, length, inner].
struct Lanes {
  Expr x;
  Dim outer;
  Dim length;
  Dim inner;
};
/// Sees ascending `axes` as one. They are transposed to the end if they are not adjacent, or
/// if `must_be_last`. The other axes keep their order.
Lanes lanes_along(Expr x, const Ints& axes, bool must_be_last = false);

/// The operands of a Reduce root.
struct Reduction {
  Reduction(const Node& root, Builder& b);

  /// Another reduction of the same form.
  [[nodiscard]] Expr apply(OpId op, Expr operand) const { return reduce(op, operand, axes, keeps_dims); }

  Expr x;
  Ints axes;
  bool keeps_dims;
};

/// A size as a scalar of any type.
Expr size_as(Builder& b, DType dtype, const Dim& size);
/// 0, 1, ..., count - 1.
Expr positions(Builder& b, DType dtype, const Dim& count);
/// The constant 0, 1, ... laid along an axis of `x`.
Expr positions_along(Expr x, int64_t axis, DType dtype);
/// A constant vector of one repeated value.
Expr uniform(Builder& b, DType dtype, int64_t count, double value);
/// A constant that is computed only if it is written. `element` takes a row-major position.
Expr table(Builder& b, DType dtype, const Ints& dims, std::function<double(int64_t)> element);

}  // namespace onnxfit
