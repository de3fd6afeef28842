#include <algorithm>

#include "ops/strided.hpp"
#include "rules/helpers.hpp"

namespace onnxfit {
namespace {

/// Indices in [-size, size) as indices in [0, size).
Expr counted_from_start(Expr indices, int64_t size) {
  if (indices.range().low >= 0) return indices;
  const Expr wraps = cast(binary("Less", indices, 0), indices.dtype());
  return indices + (wraps * static_cast<double>(size));
}

/// Counts along `axis` in steps of `stride`, in a shape that broadcasts over `rank` axes.
Expr ramp(Builder& b, DType dtype, int64_t count, int64_t stride, int64_t axis, int64_t rank) {
  require(count <= most_indices, "an axis is too long");
  Ints values = iota(0, count);
  for (int64_t& value : values) value *= stride;
  Ints dims(rank, 1);
  dims[axis] = count;
  return b.constant(Tensor::from_ints(dtype, dims, values));
}

Outcome gather_as_slices(const Node& n, Builder& b) {
  const Expr x = b.input(0);
  const int64_t axis = axis_of(n, b);
  require(b.input(1).tensor().size() > 0 && b.input(1).tensor().size() <= most_indices,
          "there must be indices, and not too many");
  Ints indices = b.input(1).ints();
  for (int64_t& index : indices) index += index < 0 && x.dim(axis).is_static() ? x.size(axis) : 0;

  Exprs runs;
  for (size_t first = 0, end = 0; first < indices.size(); first = end) {
    // Two elements are no evidence of a stride, and a plain Slice is the one that all targets have.
    int64_t step = first + 2 < indices.size() ? indices[first + 1] - indices[first] : 1;
    if (step < 1 || (step > 1 && indices[first + 2] - indices[first + 1] != step)) step = 1;
    for (end = first + 1; end < indices.size() && indices[end] == indices[end - 1] + step;) {
      if ((indices[end] < 0) != (indices[first] < 0)) break;
      ++end;
    }
    const int64_t last = indices[end - 1];
    runs.push_back(slice(x, axis, indices[first], last == -1 ? INT64_MAX : last + 1, step));
    require(std::ssize(runs) <= most_pieces, "the indices must form few runs");
  }
  return reshape(concat(runs, axis), b.output_shape());
}

Outcome gather_with_index_list(const Node& n, Builder& b) {
  const Expr indices = b.input(1);
  require(indices.rank() != 1, "the indices are a list");
  return reshape(b.like(n, {b.input(0), reshape(indices, {product(indices.shape())})}), b.output_shape());
}

Outcome gather_from_start(const Node& n, Builder& b) {
  const Expr indices = b.input(1);
  const bool may_be_negative = indices.is_constant()
                                   ? std::ranges::any_of(indices.ints(), [](int64_t i) { return i < 0; })
                                   : indices.range().low < 0;
  if (!may_be_negative) return decline("no index is negative");
  const Expr wrapped = counted_from_start(indices, b.input(0).size(axis_of(n, b)));
  // Interval arithmetic cannot see that the two terms are related.
  if (!wrapped.is_constant()) wrapped.value().range.low = 0;
  return b.like(n, {b.input(0), wrapped});
}

Outcome gather_on_first_axis(const Node& n, Builder& b) {
  const int64_t axis = axis_of(n, b);
  if (axis == 0 || b.input(1).rank() != 1) return decline("a list of indices must select along a later axis");
  return move_axis(b.like(n, {move_axis(b.input(0), axis, 0), b.input(1)}, {{"axis", 0}}), 0, axis);
}

Outcome gather_as_gather_nd(const Node& n, Builder& b) {
  require(axis_of(n, b) == 0, "it must select along the first axis");
  return binary("GatherND", b.input(0), unsqueeze(cast(b.input(1), DType::int64), {-1}));
}

Outcome gather_elements_as_gather(const Node& n, Builder& b) {
  const Expr x = b.input(0);
  const Expr indices = b.input(1);
  const int64_t axis = axis_of(n, b);
  const Ints strides = row_major(x.dims()).strides;
  require(element_count(x.dims()) <= INT32_MAX, "the data is too large");
  Expr offsets = b.scalar(indices.dtype(), 0);
  for (int64_t other = 0; other < x.rank(); ++other) {
    if (other != axis)
      offsets = offsets + ramp(b, indices.dtype(), indices.size(other), strides[other], other, x.rank());
  }
  const Expr flat = (counted_from_start(indices, x.size(axis)) * static_cast<double>(strides[axis])) + offsets;
  return binary("Gather", reshape(x, {product(x.shape())}), flat);
}

Outcome gather_nd_as_gather(const Node& n, Builder& b) {
  const Expr x = b.input(0);
  const Expr tuples = b.input(1);
  const int64_t batch = n.int_attr("batch_dims");
  require(tuples.size(-1) > 0, "the tuples must not be empty");
  const int64_t depth = batch + tuples.size(-1);
  const Ints leading = require(static_dims(std::span(x.shape()).first(depth)), "the indexed axes must be static");
  const Ints strides = row_major(leading).strides;
  const Shape rows(tuples.shape().begin(), tuples.shape().end() - 1);

  Expr flat;
  for (int64_t axis = 0; axis < depth; ++axis) {
    const Expr term =
        axis < batch
            ? ramp(b, DType::int64, leading[axis], strides[axis], axis, std::ssize(rows))
            : counted_from_start(reshape(slice(tuples, -1, axis - batch, axis - batch + 1), rows), leading[axis]) *
                  static_cast<double>(strides[axis]);
    flat = flat ? flat + term : term;
  }
  return binary("Gather", reshape(x, joined({element_count(leading)}, trailing(x.shape(), depth))), flat);
}

Outcome compress_as_gather(const Node& n, Builder& b) {
  const Ints condition = b.input(1).ints();
  Ints kept = iota(0, std::ssize(condition));
  std::erase_if(kept, [&](int64_t index) { return condition[index] == 0; });
  const Expr x = b.input(0);
  const Dim size = n.has_attr("axis") ? x.dim(n.int_attr("axis")) : product(x.shape());
  require(kept.empty() || !size.is_static() || kept.back() < size.value(), "the condition must not outrun the data");
  return n.has_attr("axis") ? gather(x, n.int_attr("axis"), kept) : gather(reshape(x, {product(x.shape())}), 0, kept);
}

Outcome reverse_sequence_as_gather(const Node& n, Builder& b) {
  const Expr x = b.input(0);
  const Ints lengths = b.input(1).ints();
  const bool time_first = n.int_attr("time_axis") == 0;
  const int64_t steps = x.size(time_first ? 0 : 1);
  const int64_t batch = x.size(time_first ? 1 : 0);
  require(std::ssize(lengths) == batch && steps * batch <= most_indices, "there must be one length per sequence");
  const auto position = [&](int64_t row, int64_t step) {
    return time_first ? (step * batch) + row : (row * steps) + step;
  };
  Ints sources(steps * batch);
  for (int64_t row = 0; row < batch; ++row) {
    require(lengths[row] >= 0 && lengths[row] <= steps, "a length is out of range");
    for (int64_t step = 0; step < steps; ++step)
      sources[position(row, step)] = position(row, step < lengths[row] ? lengths[row] - 1 - step : step);
  }
  return reshape(gather(reshape(x, {steps * batch, product(x.shape(), 2, x.rank())}), 0, sources), x.shape());
}

/// Where column - row stands to `offset` as `op` says.
Expr diagonal_mask(Builder& b, Expr matrix, OpId op, int64_t offset) {
  const Expr columns = positions(b, DType::int64, matrix.dim(-1));
  return binary(op, columns, unsqueeze(positions(b, DType::int64, matrix.dim(-2)), {1}) + static_cast<double>(offset));
}

Outcome trilu_as_where(const Node& n, Builder& b) {
  const Expr x = b.input(0);
  const int64_t offset = b.input(1) ? std::clamp<int64_t>(b.input(1).ints().at(0), -INT32_MAX, INT32_MAX) : 0;
  const Expr mask = diagonal_mask(b, x, n.int_attr("upper") != 0 ? OpId("GreaterOrEqual") : "LessOrEqual", offset);
  return x.dtype() == DType::boolean ? binary("And", mask, x) : where(mask, x, scalar_like(x, 0));
}

Outcome eye_as_comparison(const Node& n, Builder& b) {
  return cast(diagonal_mask(b, b.input(0), "Equal", n.int_attr("k")), n.output()->dtype());
}

}  // namespace

void add_gather_rules(Rules& rules) {
  rules.push_back({.name = "gather-as-slices",
                   .roots = "Gather",
                   .accuracy = Accuracy::exact,
                   .identity = "Constant indices are runs, and each run is a Slice.",
                   .fires = {"(float[2,9] x) => (y) <int64[2,4] i = {0,1,2,-1,1,3,5,5}> { y = Gather<axis = 1>(x, i) }",
                             "(float[N,3] x) => (y) <int64[3] i = {-2,-1,0}> { y = Gather(x, i) }",
                             "(float[4,3] x) => (y) <int64 i = {2}> { y = Gather(x, i) }"},
                   .build = gather_as_slices});
  rules.push_back({.name = "gather-with-index-list",
                   .roots = "Gather",
                   .accuracy = Accuracy::exact,
                   .identity = "Indices of any rank are a list, and the result takes their shape afterwards.",
                   .fires = {"(float[4,3] x, int64[N,2] i) => (y) { y = Gather<axis = 1>(x, i) }",
                             "(float[4,3] x, int64 i) => (y) { y = Gather(x, i) }"},
                   .build = gather_with_index_list});
  rules.push_back({.name = "gather-from-start",
                   .roots = "Gather GatherElements",
                   .accuracy = Accuracy::exact,
                   .identity = "A negative index counts from the axis's size.",
                   .fires = {"(float[50,3] x, int64[9] n) => (y) { y = Gather(x, n) }",
                             "(float[4,3] x) => (y) <int32[2] i = {-1,1}> { y = Gather<axis = 1>(x, i) }"},
                   .build = gather_from_start});
  rules.push_back({.name = "gather-on-first-axis",
                   .roots = "Gather",
                   .accuracy = Accuracy::exact,
                   .identity = "Any axis is the first between two Transposes.",
                   .fires = {"(float[2,4,3] x, int64[5] i) => (y) { y = Gather<axis = -1>(x, i) }"},
                   .build = gather_on_first_axis});
  rules.push_back({.name = "gather-as-gather-nd",
                   .roots = "Gather",
                   .accuracy = Accuracy::exact,
                   .identity = "Along the first axis, an index is a tuple of one.",
                   .fires = {"(float[50,3] x, int32[2,5] n) => (y) { y = Gather(x, n) }"},
                   .build = gather_as_gather_nd});
  rules.push_back({.name = "gather-elements-as-gather",
                   .roots = "GatherElements",
                   .accuracy = Accuracy::exact,
                   .identity = "Each element has one offset in the flattened data.",
                   .fires = {"(float[3,50,4] x, int64[2,6,3] n) => (y) { y = GatherElements<axis = 1>(x, n) }"},
                   .build = gather_elements_as_gather});
  rules.push_back({.name = "gather-nd-as-gather",
                   .roots = "GatherND",
                   .accuracy = Accuracy::exact,
                   .identity = "Each tuple of indices has one offset in the flattened leading axes.",
                   .fires = {"(float[50,50,2] x, int64[3,4,2] n) => (y) { y = GatherND(x, n) }",
                             "(float[3,50,2] x, int64[3,4,1] n) => (y) { y = GatherND<batch_dims = 1>(x, n) }"},
                   .build = gather_nd_as_gather});
  rules.push_back({.name = "compress-as-gather",
                   .roots = "Compress",
                   .accuracy = Accuracy::exact,
                   .identity = "A constant condition lists the indices to keep.",
                   .fires = {"(float[3,4] x) => (y) <bool[3] c = {1,0,1}> { y = Compress<axis = -1>(x, c) }",
                             "(float[3,4] x) => (y) <bool[5] c = {0,1,0,0,1}> { y = Compress(x, c) }"},
                   .build = compress_as_gather});
  rules.push_back({.name = "reverse-sequence-as-gather",
                   .roots = "ReverseSequence",
                   .accuracy = Accuracy::exact,
                   .identity = "Constant lengths fix where each step comes from.",
                   .fires = {"(float[4,3,2] x) => (y) <int64[3] l = {4,1,3}> { y = ReverseSequence(x, l) }",
                             "(float[2,4] x) => (y) <int64[2] l = {2,4}> "
                             "{ y = ReverseSequence<batch_axis = 0, time_axis = 1>(x, l) }"},
                   .build = reverse_sequence_as_gather});
  rules.push_back({.name = "trilu-as-where",
                   .roots = "Trilu",
                   .accuracy = Accuracy::exact,
                   .identity = "A triangle is where column - row passes k.",
                   .fires = {"(float[2,4,5] x) => (y) <int64 k = {-1}> { y = Trilu(x, k) }",
                             "(float[N,T] x) => (y) { y = Trilu<upper = 0>(x) }"},
                   .build = trilu_as_where});
  rules.push_back({.name = "eye-as-comparison",
                   .roots = "EyeLike",
                   .accuracy = Accuracy::exact,
                   .identity = "A diagonal is where column - row equals k.",
                   .fires = {"(float[N,5] x) => (y) { y = EyeLike<k = 1>(x) }"},
                   .build = eye_as_comparison});
}

}  // namespace onnxfit
