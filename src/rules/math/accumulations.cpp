// Reductions and running sums from operators that are neither.

#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

/// The constants that these rules add stay below a megabyte.
constexpr int64_t most_weights = 1 << 18;

Outcome sum_via_matmul(const Node& root, Builder& b) {
  const Reduction r(root, b);
  const Lanes lanes = lanes_along(accept(Types::wide_floats, r.x), r.axes, true);
  const int64_t length = require(static_dims(Shape{lanes.length}), "the reduced axes must be static").front();
  require(length <= most_weights, "the reduced axes are too long");
  const double weight = root.op == "ReduceMean" ? 1 / static_cast<double>(length) : 1;
  const Expr column = unsqueeze(uniform(b, r.x.dtype(), length, weight), {1});
  return reshape(matmul(reshape(lanes.x, {lanes.outer, length}), column), b.output_shape());
}

Expr fold_halves(OpId op, Expr x, int64_t axis) {
  Expr odd_ones;
  for (int64_t size = x.size(axis); size > 1; size /= 2) {
    if (size % 2 == 1) {
      const Expr last = slice(x, axis, size - 1, size);
      odd_ones = odd_ones ? binary(op, odd_ones, last) : last;
    }
    x = binary(op, slice(x, axis, 0, size / 2), slice(x, axis, size / 2, size - (size % 2)));
  }
  return odd_ones ? binary(op, x, odd_ones) : x;
}

Outcome reduction_via_halves(const Node& root, Builder& b) {
  const Reduction r(root, b);
  require(size_of_axes(r.x, r.axes) != 0, "the axes must not be empty");
  OpId op = root.op == "ReduceSum" ? OpId("Add") : "Mul";
  if (root.is_any("ReduceMax ReduceMin")) op = root.op == "ReduceMax" ? OpId("Max") : "Min";
  if (r.x.dtype() == DType::boolean) {
    op = op == "Max" ? OpId("Or") : "And";
  } else {
    accept(Types::ordered_numbers, r.x);
  }
  Expr y = r.x;
  for (const int64_t axis : r.axes) y = fold_halves(op, y, axis);
  return reshape(y, b.output_shape());
}

/// The operands of CumSum or CumProd.
struct Running {
  Running(const Node& root, Builder& b)
      : x(accept(Types::signed_numbers, b.input(0))),
        axis(normal_axis(static_cast<int64_t>(b.input(1).scalar()), x.rank())),
        size(x.size(axis)),
        exclusive(root.int_attr("exclusive") != 0),
        reverse(root.int_attr("reverse") != 0) {}

  /// The first or last `count` elements, in the direction of travel.
  [[nodiscard]] Expr early(Expr y, int64_t count) const { return edge(y, count, reverse); }
  [[nodiscard]] Expr late(Expr y, int64_t count) const { return edge(y, count, !reverse); }
  [[nodiscard]] Expr join(Expr first, Expr second) const {
    return concat(reverse ? Exprs{second, first} : Exprs{first, second}, axis);
  }
  [[nodiscard]] Expr edge(Expr y, int64_t count, bool at_end) const {
    return at_end ? slice(y, axis, size - count, size) : slice(y, axis, 0, count);
  }

  Expr x;
  int64_t axis;
  int64_t size;
  bool exclusive;
  bool reverse;
};

Outcome running_via_shifts(const Node& root, Builder& b) {
  const Running r(root, b);
  if (r.size == 0) return r.x;
  const bool adds = root.op == "CumSum";
  Expr y = r.x;
  if (r.exclusive) {
    Shape edge = r.x.shape();
    edge[r.axis] = 1;
    const Expr neutral = b.fill(r.x.dtype(), edge, adds ? 0 : 1);
    y = r.size == 1 ? neutral : r.join(neutral, r.early(y, r.size - 1));
  }
  for (int64_t step = 1; step < r.size; step *= 2) {
    const Expr combined = b.op(adds ? OpId("Add") : "Mul", {r.late(y, r.size - step), r.early(y, r.size - step)});
    y = r.join(r.early(y, step), combined);
  }
  return y;
}

Outcome cumsum_via_matmul(const Node& root, Builder& b) {
  const Running r(root, b);
  require(is_finite(r.x), "0 times an element that may be infinite would be NaN");
  require(r.size > 0 && r.size <= most_weights / r.size, "the axis must have 1 to 512 elements");
  std::vector<double> triangle;
  for (int64_t from = 0; from < r.size; ++from) {
    for (int64_t to = 0; to < r.size; ++to) {
      triangle.push_back((from == to ? !r.exclusive : (from < to) != r.reverse) ? 1 : 0);
    }
  }
  const Expr sums = matmul(move_axis(r.x, r.axis, -1), b.constant(r.x.dtype(), {r.size, r.size}, triangle));
  return move_axis(sums, -1, r.axis);
}

}  // namespace

void add_accumulation_rules(Rules& rules) {
  rules.push_back({
      .name = "sum-via-matmul",
      .roots = "ReduceSum ReduceMean",
      .identity = "A sum or a mean is a product with a constant column",
      .fires = {"(float[N,3,4] x) => (y) <int64[1] a = {1}> { y = ReduceMean(x, a) }",
                "(double[2,3] x) => (y) { y = ReduceSum<keepdims = 0>(x) }"},
      .build = sum_via_matmul,
  });
  rules.push_back({
      .name = "reduction-via-halves",
      .roots = "ReduceSum ReduceProd ReduceMax ReduceMin",
      .identity = "A static axis is reduced by combining its two halves, log2(n) times",
      .fires = {"(float[N,7,2] x) => (y) <int64[2] a = {1, 2}> { y = ReduceMax<keepdims = 0>(x, a) }",
                "(float[N,3] x) => (y) <int64[1] a = {1}> { y = ReduceProd(x, a) }",
                "(bool[N,3] x) => (y) <int64[1] a = {1}> { y = ReduceMin(x, a) }",
                "(int32[5,6] nx) => (y) { y = ReduceSum(nx) }"},
      .build = reduction_via_halves,
  });
  rules.push_back({
      .name = "running-total-via-shifts",
      .roots = "CumSum CumProd",
      .identity = "A running sum or product combines x with itself shifted by 1, 2, 4, ...",
      .fires = {"(float[N,7] x) => (y) <int64 a = {-1}> { y = CumSum(x, a) }",
                "(int32[5,N] nx) => (y) <int32 a = {0}> { y = CumSum<exclusive = 1, reverse = 1>(nx, a) }",
                "(double[N,1] x) => (y) <int64 a = {1}> { y = CumSum<exclusive = 1>(x, a) }"},
      .build = running_via_shifts,
  });
  rules.push_back({
      .name = "cumsum-via-matmul",
      .roots = "CumSum",
      .identity = "A running sum of provably finite numbers is a product with a triangle of ones",
      .fires = {"(bool[N,7] m) => (y) <int64 a = {1}> { x = Cast<to = 1>(m) y = CumSum(x, a) }",
                "(int64[5,N] nx) => (y) <int32 a = {0}> { y = CumSum<exclusive = 1, reverse = 1>(nx, a) }"},
      .declines = {"(float[3] x) => (y) <int64 a = {0}> { y = CumSum(x, a) }"},
      .build = cumsum_via_matmul,
  });
}

}  // namespace onnxfit::math
