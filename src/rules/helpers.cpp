#include "rules/helpers.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include "base/text.hpp"
#include "ops/geometry.hpp"

namespace onnxfit {

OpSet roots_with(Trait any) {
  // An OpSet only refers to its text.
  static std::set<std::string> texts;
  Strings names;
  for (const std::string_view name : standard_op_names) {
    if (has(OpId::intern(name), any)) names.emplace_back(name);
  }
  return OpSet::parse(*texts.insert(join(names, " ")).first);
}

bool all_equal(const Ints& values, int64_t wanted) {
  return std::ranges::all_of(values, [wanted](int64_t value) { return value == wanted; });
}

void require_float(Expr x) { require(is_float(x.dtype()), "the elements must be floats"); }

bool is_single(Expr x) { return product(x.shape()) == Dim(1); }

Expr widened(Expr x) { return x.dtype() == DType::float64 ? x : cast(x, DType::float32); }

Shape leading(const Shape& shape, int64_t end, const Shape& tail) {
  const int64_t count = end < 0 ? std::ssize(shape) + end : end;
  require(count >= 0 && count <= std::ssize(shape), "the rank is too low");
  return joined(Shape(shape.begin(), shape.begin() + count), tail);
}

Shape joined(Shape head, const Shape& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

Shape trailing(const Shape& shape, int64_t begin) {
  require(begin >= 0 && begin <= std::ssize(shape), "the rank is too low");
  return {shape.begin() + begin, shape.end()};
}

Shape at_rank(const Shape& shape, size_t rank) { return joined(Shape(rank - shape.size(), 1), shape); }

int64_t axis_of(const Node& root, Builder& b) { return normal_axis(root.int_attr("axis"), b.input(0).rank()); }

Dim size_of_axes(Expr x, const Ints& axes) {
  Dim size = 1;
  for (const int64_t axis : axes) size = size * x.dim(axis);
  return size;
}

Exprs recomputed(const Node& root, Builder& b, const Exprs& operands, const Attributes& changes) {
  size_t count = root.outputs().size();
  while (count > 1 && !root.output(count - 1)) --count;
  Attributes attributes = root.attributes;
  for (const Attribute& change : changes) attributes.set(change);
  return b.op_with_outputs(root.op, operands, count, std::move(attributes));
}

Expr combine(OpId op, Exprs terms) {
  require(!terms.empty(), "an operand is empty");
  while (terms.size() > 1) {
    Exprs pairs;
    for (size_t i = 0; i < terms.size(); i += 2) {
      pairs.push_back(i + 1 < terms.size() ? binary(op, terms[i], terms[i + 1]) : terms[i]);
    }
    terms = std::move(pairs);
  }
  return terms.front();
}

Expr plus(Expr x, Expr term) { return term ? x + term : x; }

Exprs split_evenly(Expr x, int64_t axis, int64_t pieces) {
  require(pieces > 0 && x.size(axis) % pieces == 0, "the axis must divide evenly");
  return pieces == 1 ? Exprs{x} : split(x, axis, Ints(pieces, x.size(axis) / pieces));
}

Exprs halves(Expr x, int64_t axis) {
  const int64_t size = x.size(axis);
  return split(x, axis, {size - (size / 2), size / 2});
}

Expr transposed(Expr x) { return move_axis(x, -1, -2); }

Expr reversed(Expr x, int64_t axis) {
  return x.dim(axis) == Dim(1) ? x : slice(x, axis, -1, -std::numeric_limits<int64_t>::max(), -1);
}

Expr trim(Expr x, int64_t axis, int64_t begin, int64_t end, int64_t step) {
  if (begin == 0 && end == 0 && step == 1) return x;
  if (x.dim(axis).is_static()) return slice(x, axis, begin, std::max<int64_t>(x.size(axis) - end, 0), step);
  return slice(x, axis, begin, end == 0 ? std::numeric_limits<int64_t>::max() : -end, step);
}

Expr unmerge_axis(Expr x, int64_t axis, const Dim& inner) {
  axis = normal_axis(axis, x.rank());
  require(inner != Dim(0), "an operand is empty");
  const Dim outer = require(exact_div(x.dim(axis), inner), "the axis must divide evenly");
  return reshape(x, joined(leading(x.shape(), axis, {outer, inner}), trailing(x.shape(), axis + 1)));
}

Expr merge_axes(Expr x, int64_t axis) {
  axis = normal_axis(axis, x.rank());
  return reshape(x, joined(leading(x.shape(), axis, {x.dim(axis) * x.dim(axis + 1)}), trailing(x.shape(), axis + 2)));
}

Expr along_axis(Expr vector, int64_t axis, int64_t rank) {
  if (!vector) return vector;
  Shape shape(rank - normal_axis(axis, rank), 1);
  shape.front() = product(vector.shape());
  return reshape(vector, shape);
}

Expr scaling_conv(Expr x, Expr scale, Expr shift) {
  return x.builder().op("Conv", {x, reshape(scale, {x.dim(1), 1, 1, 1}), shift},
                        {{"group", x.size(1)}, {"kernel_shape", Ints{1, 1}}});
}

Lanes lanes_along(Expr x, const Ints& axes, bool must_be_last) {
  require(!axes.empty(), "it must work along some axis");
  require(product(x.shape()) != 0, "the tensor must not be empty");
  const Dim length = size_of_axes(x, axes);
  const Dim inner = product(x.shape(), axes.back() + 1, x.rank());
  const bool adjacent = product(x.shape(), axes.front(), axes.back() + 1) == length;
  if (adjacent && (!must_be_last || inner == 1)) return {x, product(x.shape(), 0, axes.front()), length, inner};

  Ints order = iota(0, x.rank());
  std::erase_if(order, [&](int64_t axis) { return std::binary_search(axes.begin(), axes.end(), axis); });
  const Dim outer = size_of_axes(x, order);
  order.insert(order.end(), axes.begin(), axes.end());
  return {transpose(x, order), outer, length, 1};
}

Reduction::Reduction(const Node& root, Builder& b)
    : x(b.input(0)),
      axes(require(reduced_axes(root), "the axes must be constant")),
      keeps_dims(root.int_attr("keepdims") != 0) {}

Expr size_as(Builder& b, DType dtype, const Dim& size) {
  if (size.is_static()) return b.scalar(dtype, static_cast<double>(size.value()));
  return cast(reshape(b.shape_vector({size}), {}), dtype);
}

Expr positions(Builder& b, DType dtype, const Dim& count) {
  if (count.is_static()) {
    return table(b, dtype, {count.value()}, [](int64_t i) { return static_cast<double>(i); });
  }
  const Expr limit = size_as(b, DType::int64, count);
  return cast(reshape(b.op("Range", {scalar_like(limit, 0), limit, scalar_like(limit, 1)}), {count}), dtype);
}

Expr positions_along(Expr x, int64_t axis, DType dtype) {
  require(x.size(axis) <= 1 << 24, "the axis must have at most 2^24 elements");
  return along_axis(positions(x.builder(), dtype, x.dim(axis)), axis, x.rank());
}

Expr uniform(Builder& b, DType dtype, int64_t count, double value) {
  return b.constant(dtype, {count}, std::vector<double>(count, value));
}

Expr table(Builder& b, DType dtype, const Ints& dims, std::function<double(int64_t)> element) {
  const int64_t count = element_count(dims);
  require(count <= most_table_elements, "the table of constants would be too large");
  const auto compute = [dtype, dims, count, element = std::move(element)] {
    std::vector<double> values(count);
    for (int64_t i = 0; i < count; ++i) values[i] = element(i);
    return Tensor::from_doubles(dtype, dims, values);
  };
  constexpr int64_t cheap = 4096;
  return b.constant(count <= cheap ? compute() : Tensor::lazy(dtype, dims, [compute] { return compute().bytes(); }));
}

}  // namespace onnxfit
