#include <algorithm>

#include "ops/geometry.hpp"
#include "rules/helpers.hpp"

namespace onnxfit {
namespace {

std::vector<SliceAxis> slices_of(const Node& n) { return require(slice_axes(n), "the bounds must be constant"); }

/// A Slice of one static axis.
struct Cut : Stride {
  int64_t axis = 0;
  int64_t size = 0;

  [[nodiscard]] Ints indices() const {
    Ints all = iota(0, count);
    for (int64_t& index : all) index = start + (index * step);
    return all;
  }
};

Cut cut_of(const Node& n, Builder& b) {
  const std::vector<SliceAxis> slices = slices_of(n);
  require(slices.size() == 1, "it must cut one axis");
  const int64_t size = b.input(0).size(slices[0].axis);
  require(size <= most_indices, "the axis is too long");
  return {resolve_slice(slices[0], size), slices[0].axis, size};
}

Outcome slice_by_axis(const Node& n, Builder& b) {
  const std::vector<SliceAxis> slices = slices_of(n);
  require(slices.size() != 1, "it cuts one axis");
  Expr x = b.input(0);
  for (const SliceAxis& part : slices) x = slice(x, part.axis, part.start, part.end, part.step);
  return x;
}

Outcome slice_spelt_out(const Node& n, Builder& b) {
  const Cut cut = cut_of(n, b);
  const int64_t step = cut.count > 1 ? cut.step : 1;
  const int64_t last = cut.start + ((cut.count - 1) * step);
  // Running backwards to the first element takes an end before the axis.
  const int64_t end = step > 0 ? last + 1 : last > 0 ? last - 1 : -cut.size - 1;
  const SliceAxis written = slices_of(n)[0];
  const bool is_plain = written.start == cut.start && written.end == end && written.step == step && n.input(3) &&
                        b.input(3).ints()[0] == cut.axis && b.input(1).dtype() == DType::int64;
  require(!is_plain, "it is spelt out");
  return slice(b.input(0), cut.axis, cut.start, end, step);
}

Outcome slice_as_gather(const Node& n, Builder& b) {
  const Cut cut = cut_of(n, b);
  return gather(b.input(0), cut.axis, cut.indices());
}

Outcome slice_as_split(const Node& n, Builder& b) {
  const Cut cut = cut_of(n, b);
  require((cut.step == 1 || cut.count == 1) && cut.count > 0, "it must take a run of elements");
  Ints sizes = {cut.start, cut.count, cut.size - cut.start - cut.count};
  std::erase(sizes, 0);
  return split(b.input(0), cut.axis, sizes)[cut.start > 0 ? 1 : 0];
}

Outcome slice_as_crop(const Node& n, Builder& b) {
  const Cut cut = cut_of(n, b);
  require(cut.step == 1 && cut.count > 0, "it must take a run of elements");
  const Expr x = b.input(0);
  Ints amounts(2 * x.rank());
  amounts[cut.axis] = -cut.start;
  amounts[cut.axis + x.rank()] = cut.start + cut.count - cut.size;
  return pad(x, amounts);
}

/// Every k-th element is one column of the axis folded into rows of k.
Outcome strided_slice_as_column(const Node& n, Builder& b) {
  const Cut cut = cut_of(n, b);
  require(cut.step > 1 && cut.count > 1, "it must skip elements, forwards");
  const Expr x = b.input(0);
  const Dim outer = product(x.shape(), 0, cut.axis);
  const Dim inner = product(x.shape(), cut.axis + 1, x.rank());
  const auto column = [&](int64_t first, int64_t rows, int64_t offset) {
    const Expr block = reshape(slice(x, cut.axis, first, first + (rows * cut.step)), {outer * rows, cut.step, inner});
    Shape shape = x.shape();
    shape[cut.axis] = rows;
    return reshape(slice(block, 1, offset, offset + 1), shape);
  };
  const int64_t overhang = std::max<int64_t>(cut.start + (cut.count * cut.step) - cut.size, 0);
  if (overhang <= cut.start) return column(cut.start - overhang, cut.count, overhang);
  const int64_t last = cut.start + ((cut.count - 1) * cut.step);
  return concat({column(cut.start, cut.count - 1, 0), slice(x, cut.axis, last, last + 1)}, cut.axis);
}

Outcome split_as_slices(const Node& n, Builder& b) {
  const Expr x = b.input(0);
  const int64_t axis = axis_of(n, b);
  Exprs parts(n.outputs().size());
  Dim start = 0;
  for (size_t slot = 0; slot < parts.size(); ++slot) {
    const Dim end = start + b.output_shape(slot)[axis];
    if (n.is_output_used(slot) && start.is_static() && end.is_static()) {
      parts[slot] = slice(x, axis, start.value(), end.value());
    } else if (n.is_output_used(slot)) {
      const auto bound = [&](const Dim& size) {
        // An equal part of a dynamic size is a quotient, which no tensor has as its own size.
        const Dim part = b.output_shape(0)[axis];
        const std::optional<Dim> multiple = b.input(1) || size.is_static() ? std::nullopt : exact_div(size, part);
        if (!multiple || !multiple->is_static()) return b.shape_vector({size});
        const auto count = static_cast<double>(parts.size());
        return (b.shape_vector({x.dim(axis)}) + (count - 1)) / count * static_cast<double>(multiple->value());
      };
      parts[slot] =
          b.op("Slice", {x, bound(start), slot + 1 == parts.size() ? b.ints({INT64_MAX}) : bound(end), b.ints({axis})});
    }
    start = end;
  }
  return parts;
}

Outcome split_with_sizes(const Node& n, Builder& b) {
  const int64_t axis = axis_of(n, b);
  Shape sizes;
  for (size_t slot = 0; slot < n.outputs().size(); ++slot) sizes.push_back(b.output_shape(slot)[axis]);
  const Ints fixed = require(static_dims(sizes), "the sizes must be static");
  if (!b.input(1)) return split(b.input(0), axis, fixed);
  require(std::ranges::count(fixed, fixed[0]) == std::ssize(fixed), "the parts must be equal");
  return b.op_with_outputs("Split", {b.input(0)}, fixed.size(), {{"axis", axis}});
}

Outcome concat_in_halves(const Node& n, Builder& b) {
  const Exprs parts = b.inputs();
  require(parts.size() > 2, "it must join more than two");
  const auto middle = parts.begin() + (std::ssize(parts) / 2);
  const int64_t axis = n.int_attr("axis");
  return concat({concat({parts.begin(), middle}, axis), concat({middle, parts.end()}, axis)}, axis);
}

Outcome concat_as_sum(const Node& n, Builder& b) {
  const int64_t rank = b.input(0).rank();
  const int64_t axis = axis_of(n, b);
  require(b.input(0).dtype() != DType::boolean && b.input(0).dtype() != DType::string, "the elements must be numbers");
  Ints amounts(2 * rank);
  for (const Expr& part : b.inputs()) amounts[axis + rank] += part.size(axis);
  Expr sum;
  for (const Expr& part : b.inputs()) {
    amounts[axis + rank] -= part.size(axis);
    sum = sum ? sum + pad(part, amounts) : pad(part, amounts);
    amounts[axis] += part.size(axis);
  }
  return sum;
}

}  // namespace

void add_slice_rules(Rules& rules) {
  constexpr std::string_view run =
      "(float[N,9] x) => (y) <int64[1] s = {-7}, int64[1] e = {6}, int64[1] a = {-1}> { y = Slice(x, s, e, a) }";
  constexpr std::string_view backwards =
      "(float[2,9,3] x) => (y) <int64[1] s = {-1}, int64[1] e = {-99}, int64[1] a = {1}, int64[1] d = {-2}> "
      "{ y = Slice(x, s, e, a, d) }";
  constexpr std::string_view odd =
      "(float[2,8,3] x) => (y) <int64[1] s = {1}, int64[1] e = {99}, int64[1] d = {2}> { y = Slice(x, s, e, s, d) }";
  constexpr std::string_view three = "(float[2,3] x, float[2,1] z) => (y) { y = Concat<axis = -1>(x, z, x) }";

  rules.push_back({.name = "slice-by-axis",
                   .roots = "Slice",
                   .accuracy = Accuracy::exact,
                   .identity = "A Slice of several axes is one Slice per axis.",
                   .fires = {"(float[N,9,4] x) => (y) <int64[2] s = {1,-1}, int64[2] e = {9,0}, int64[2] a = {0,1}, "
                             "int64[2] d = {1,-3}> { y = Slice(x, s, e, a, d) }"},
                   .build = slice_by_axis});
  rules.push_back({.name = "slice-spelt-out",
                   .roots = "Slice",
                   .accuracy = Accuracy::exact,
                   .identity = "On a static axis, bounds need not be negative or past the end.",
                   .fires = {run, backwards, odd},
                   .build = slice_spelt_out});
  rules.push_back({.name = "slice-as-gather",
                   .roots = "Slice",
                   .accuracy = Accuracy::exact,
                   .identity = "A Slice gathers evenly spaced indices.",
                   .fires = {run, backwards},
                   .build = slice_as_gather});
  rules.push_back({.name = "slice-as-split",
                   .roots = "Slice",
                   .accuracy = Accuracy::exact,
                   .identity = "A run of elements is one part of a Split.",
                   .fires = {run},
                   .declines = {odd},
                   .build = slice_as_split});
  rules.push_back({.name = "slice-as-crop",
                   .roots = "Slice",
                   .accuracy = Accuracy::exact,
                   .identity = "A run of elements is what negative padding leaves.",
                   .fires = {run},
                   .build = slice_as_crop});
  rules.push_back({.name = "strided-slice-as-column",
                   .roots = "Slice",
                   .accuracy = Accuracy::exact,
                   .identity = "Every k-th element is one column of the axis folded into rows of k.",
                   .fires = {odd,
                             "(float[N,7] x) => (y) <int64[1] s = {0}, int64[1] e = {7}, int64[1] a = {1}, "
                             "int64[1] d = {3}> { y = Slice(x, s, e, a, d) }"},
                   .build = strided_slice_as_column});
  rules.push_back({.name = "split-as-slices",
                   .roots = "Split",
                   .accuracy = Accuracy::exact,
                   .identity = "Each part of a Split is a Slice.",
                   .fires = {"(float[N,7] x) => (a, b, c) { a, b, c = Split<axis = -1, num_outputs = 3>(x) }",
                             "(float[N,2] x) => (a, b) { a, b = Split<num_outputs = 2>(x) }",
                             "(float[6] x) => (a, c) <int64[3] s = {1,0,5}> { a, b, c = Split(x, s) }"},
                   .build = split_as_slices});
  rules.push_back({.name = "split-other-spelling",
                   .roots = "Split",
                   .accuracy = Accuracy::exact,
                   .identity = "Equal parts may be listed, or only counted.",
                   .fires = {"(float[2,7] x) => (a, b, c) { a, b, c = Split<axis = 1, num_outputs = 3>(x) }",
                             "(float[6] x) => (a, b) <int64[2] s = {3,3}> { a, b = Split(x, s) }"},
                   .build = split_with_sizes});
  rules.push_back({.name = "concat-in-halves",
                   .roots = "Concat",
                   .accuracy = Accuracy::exact,
                   .identity = "Concat is associative.",
                   .fires = {three},
                   .declines = {"(float[2] x) => (y) { y = Concat<axis = 0>(x, x) }"},
                   .build = concat_in_halves});
  rules.push_back(
      {.name = "concat-as-sum",
       .roots = "Concat",
       .identity = "Concat is the sum of its inputs, each padded with zeros to the full size. -0 becomes 0.",
       .fires = {three},
       .build = concat_as_sum});
}

}  // namespace onnxfit
