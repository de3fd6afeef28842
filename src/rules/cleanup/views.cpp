#include <algorithm>
#include <cmath>

#include "ops/geometry.hpp"
#include "ops/operands.hpp"
#include "rewrite/reshapes.hpp"
#include "rules/helpers.hpp"
#include "rules/layout/reorder.hpp"

namespace onnxfit {
namespace {

constexpr OpSet views = "Flatten Reshape Squeeze Unsqueeze";

bool keeps_shape(const Node& n, const Value& input) {
  return input.type.shape && input.type.shape == n.output()->type.shape;
}

/// A Reshape with a -1 fails unless the product of its other sizes, which this gives, is not 0.
Dim nonzero_size(const Node& view) {
  const std::optional<Shape> wanted = view.op == "Reshape" ? known_dims(view.input(1)) : std::nullopt;
  if (!wanted || !shape_of(view.output()) || std::ranges::count(*wanted, -1) == 0) return 1;
  Shape others = *shape_of(view.output());
  others.erase(others.begin() + (std::ranges::find(*wanted, -1) - wanted->begin()));
  return product(others);
}

/// The view `n` as one Reshape of `x` with no Shape nodes, if a constant can say its shape.
Outcome constant_reshape(const Node& n, Builder& b, Value& x, const Dim& nonzero) {
  const Shape& shape = b.output_shape();
  if (static_dims(shape) || x.type.shape == shape) return reshape(b.use(&x), shape);
  const std::optional<Ints> operand = constant_shape_operand(x, shape, nonzero * nonzero_size(n));
  return operand ? Outcome(b.op("Reshape", {b.use(&x), b.ints(*operand)})) : Declined{};
}

Outcome drop_no_op(const Node& n, Builder& b) {
  if (n.op == "Identity") return b.input(0);
  if (n.op == "Concat") return n.inputs().size() == 1 ? Outcome(b.input(0)) : Declined{};
  if (n.outputs().size() != 1 || !keeps_shape(n, *n.input(0))) return Declined{};
  if (n.op == "Transpose" && !std::ranges::is_sorted(*permutation_of(n))) return Declined{};
  if (n.op == "Pad" && pad_amounts(n) != Ints(2 * *n.input(0)->rank(), 0)) return Declined{};
  if (n.op == "Slice") {
    const auto slices = slice_axes(n);
    if (!slices || std::ranges::any_of(*slices, [](const SliceAxis& s) { return s.step < 0; })) return Declined{};
  }
  if (n.op == "Gather") {
    const std::optional<Ints> indices = known_ints(n.input(1));
    if (!indices || *indices != iota(0, std::ssize(*indices))) return Declined{};
  }
  if (n.op == "Resize") {
    const auto scales = resize_scales(n);
    const bool is_unit = scales && std::ranges::count(*scales, 1) == std::ssize(*scales);
    if (!is_unit || n.string_attr("coordinate_transformation_mode").starts_with("tf_")) return Declined{};
  }
  return b.input(0);
}

Outcome merge_views(const Node& n, Builder& b) {
  const Node* inner = n.input(0)->producer();
  const Shape* shape = shape_of(n.output());
  if (!inner || !acts_as_view(*inner) || !acts_as_view(n) || !shape) return Declined{};
  return constant_reshape(n, b, *inner->input(0), nonzero_size(*inner));
}

bool share_parameters(const Node& a, const Node& b) {
  const auto is_same = [&](size_t slot) {
    const Tensor* left = a.constant_input(slot);
    return left && left->size() == 1 && b.constant_input(slot) && left->key() == b.constant_input(slot)->key();
  };
  return is_same(1) && is_same(2);
}

Outcome merge_quantized_views(const Node& n, Builder& b) {
  const Node* restores = n.input(0)->produced_by("DequantizeLinear");
  const Node* rounds = restores ? restores->input(0)->produced_by("QuantizeLinear") : nullptr;
  const Node* view = rounds ? rounds->input(0)->producer() : nullptr;
  const Node* source = view && is_view(*view) ? view->input(0)->produced_by("DequantizeLinear") : nullptr;
  if (!source || !n.output()->dims() || !share_parameters(*restores, *rounds) || !share_parameters(*restores, *source))
    return Declined{};
  return reshape(b.use(view->input(0)), b.output_shape());
}

Outcome drop_requantization(const Node& n, Builder& b) {
  const Node* source = n.input(0)->produced_by("DequantizeLinear");
  if (!source || !share_parameters(n, *source) || n.input(1)->dtype() != DType::float32) return Declined{};
  const DType codes = n.output()->dtype();
  const double scale = std::abs(n.input(1)->scalar().value_or(0));
  // Beyond these scales, a real may underflow or overflow.
  if (!is_integer(codes) || bit_width(codes) > 16 || scale < 1e-30 || scale > 1e30) return Declined{};
  return b.use(source->input(0));
}

Outcome fix_reshape(const Node& n, Builder& b) {
  const Shape* shape = shape_of(n.output());
  if (n.input(1)->known || !shape) return Declined{};
  if (!n.input(1)->contents && !static_dims(*shape)) return Declined{};
  return constant_reshape(n, b, *n.input(0), 1);
}

Outcome merge_transposes(const Node& n, Builder& b) {
  const Node* inner = n.input(0)->produced_by("Transpose");
  const std::optional<Ints> first = inner ? permutation_of(*inner) : std::nullopt;
  if (!first) return Declined{};
  Ints perm = *permutation_of(n);
  for (int64_t& axis : perm) axis = (*first)[axis];
  return transpose(b.use(inner->input(0)), perm);
}

Outcome transpose_as_view(const Node& n, Builder& b) {
  const std::optional<Ints> dims = n.input(0)->dims();
  if (!dims) return Declined{};
  Ints perm = *permutation_of(n);
  std::erase_if(perm, [&](int64_t axis) { return (*dims)[axis] == 1; });
  if (!std::ranges::is_sorted(perm)) return Declined{};
  return reshape(b.input(0), b.output_shape());
}

Outcome drop_empty_parts(const Node& n, Builder& b) {
  const auto is_empty = [&](const Value* part) {
    return part->rank() && (*part->type.shape)[normal_axis(n.int_attr("axis"), *part->rank())] == 0;
  };
  if (std::ranges::none_of(n.inputs(), is_empty)) return Declined{};
  return concat(b.inputs(), n.int_attr("axis"));
}

Outcome rejoin_split(const Node& n, Builder& b) {
  const Node* parts = n.input(0)->produced_by("Split");
  const std::optional<int64_t> rank = n.output()->rank();
  if (!parts || !rank || parts->outputs() != n.inputs()) return Declined{};
  if (normal_axis(parts->int_attr("axis"), *rank) != normal_axis(n.int_attr("axis"), *rank)) return Declined{};
  return b.use(parts->input(0));
}

Outcome gather_each_part(const Node& n, Builder& b) {
  const Node* view = sole_producer(n.input(0));
  const Node* rows = view && is_view(*view) ? sole_producer(view->input(0)) : nullptr;
  if (!rows || rows->op != "Gather" || rows->int_attr("axis") != 0 || !rows->constant_input(1) || !n.input(0)->dims())
    return Declined{};
  const int64_t count = rows->constant_input(1)->size();
  const int64_t parts = std::ssize(n.outputs());
  const auto is_like_first = [&](const Value* part) { return part && part->dims() && keeps_shape(n, *part); };
  // Each further part is a further node.
  if (parts > 3 || axis_of(n, b) != 0 || count % parts != 0 || !std::ranges::all_of(n.outputs(), is_like_first))
    return Declined{};
  Exprs results;
  for (const Expr indices : split_evenly(reshape(b.use(rows->input(1)), {count}), 0, parts))
    results.push_back(reshape(b.like(*rows, {b.use(rows->input(0)), indices}), b.output_shape()));
  return results;
}

}  // namespace

void add_view_cleanups(Rules& rules) {
  rules.push_back(
      {.name = "drop-no-op",
       .roots = "Concat Expand Flatten Gather Identity Pad Reshape Resize Slice Split Squeeze Tile Transpose",
       .kind = Rule::Kind::cleanup,
       .accuracy = Accuracy::exact,
       .identity = "A node that moves no element is its input.",
       .fires = {"(float[N,3] x) => (y) <int64[2] s = {0,3}> { y = Reshape(x, s) }",
                 "(float[2,3] x) => (y) <int64[1] a = {0}, int64[1] e = {9}> { y = Slice(x, a, e) }",
                 "(float[2,3] x) => (y) <int64[4] p = {0,0,0,0}> { y = Pad(x, p) }",
                 "(float[1,2,3,3] x) => (y) <float[4] s = {1,1,1,1}> { y = Resize(x, \"\", s) }"},
       .declines = {"(float[3,3] x) => (y) { y = Transpose(x) }",
                    "(float[2,3] x) => (y) <int64[4] p = {0,1,0,-1}> { y = Pad(x, p) }",
                    "(float[2,3] x) => (y) <int64[2] i = {1,0}> { y = Gather(x, i) }",
                    "(float[3] x) => (y) <int64[1] a = {-1}, int64[1] e = {-9}> { y = Slice(x, a, e, a, a) }"},
       .build = drop_no_op});
  rules.push_back(
      {.name = "merge-views",
       .roots = "Flatten Reshape Squeeze Transpose Unsqueeze",
       .kind = Rule::Kind::cleanup,
       .accuracy = Accuracy::exact,
       .identity = "A view of a view is one Reshape. A Transpose that moves only axes of size 1 is a view.",
       .fires = {"(float[1,3,4] x) => (y) { t = Transpose<perm = [1,0,2]>(x) y = Flatten(t) }",
                 "(float[1,3,4] x) => (y) { f = Flatten(x) y = Transpose(f) }",
                 "(float[2,3,4] x) => (y) <int64[1] a = {1}> { f = Flatten(x) y = Unsqueeze(f, a) }",
                 "(float[N,T,4] x) => (y) <int64[1] a = {0}, int64[4] s = {0,0,2,2}> "
                 "{ r = Reshape(x, s) y = Flatten<axis = 3>(r) }"},
       .declines = {"(float[2,3,4] x) => (y) { f = Flatten(x) y = Transpose(f) }",
                    "(float[N,3,T] x) => (y) <int64[1] a = {1}> { u = Unsqueeze(x, a) y = Flatten(u) }",
                    "(float[N,T,4] x) => (y) <int64[1] a = {0}> { u = Unsqueeze(x, a) y = Unsqueeze(u, a) }"},
       .build = merge_views});
  rules.push_back({.name = "drop-requantization",
                   .roots = "QuantizeLinear",
                   .kind = Rule::Kind::cleanup,
                   .accuracy = Accuracy::exact,
                   .identity = "Quantizing with the scale and zero point that dequantized gives the codes back.",
                   .fires = {R"((uint8[2,3] x) => (y) <float s = {0.1}, uint8 z = {7}> {
                                d = DequantizeLinear(x, s, z) y = QuantizeLinear(d, s, z) })"},
                   .declines = {R"((uint8[2,3] x) => (y) <float s = {0.1}, uint8 z = {7}, uint8 o = {0}> {
                                   d = DequantizeLinear(x, s, z) y = QuantizeLinear(d, s, o) })"},
                   .build = drop_requantization});
  rules.push_back({.name = "merge-quantized-views",
                   .roots = views,
                   .kind = Rule::Kind::cleanup,
                   .accuracy = Accuracy::exact,
                   .identity = "Quantizing a view of codes with their own scale changes nothing, so the views merge.",
                   .fires = {"(uint8[2,3,4] x) => (y) <float s = {0.5}, uint8 z = {1}> { a = DequantizeLinear(x, s, z) "
                             "f = Flatten(a) q = QuantizeLinear(f, s, z) d = DequantizeLinear(q, s, z) "
                             "y = Flatten<axis = 0>(d) }"},
                   .declines = {"(uint8[2,3,4] x) => (y) <float s = {0.5}, float t = {2}, uint8 z = {1}> "
                                "{ a = DequantizeLinear(x, s, z) f = Flatten(a) q = QuantizeLinear(f, t, z) "
                                "d = DequantizeLinear(q, t, z) y = Flatten<axis = 0>(d) }"},
                   .build = merge_quantized_views});
  rules.push_back(
      {.name = "constant-reshape",
       .roots = "Reshape",
       .kind = Rule::Kind::cleanup,
       .accuracy = Accuracy::exact,
       .identity = "A shape computed from dynamic sizes is a constant with 0 and -1, where those can say it.",
       .fires = {"(float[N,T,6] x) => (y) <int64[2] t = {2,3}> "
                 "{ h = Shape<end = 2>(x) s = Concat<axis = 0>(h, t) y = Reshape(x, s) }"},
       .declines = {"(float[N,T] x, float[T,N] z) => (y) { s = Shape(z) y = Reshape(x, s) }"},
       .build = fix_reshape});
  rules.push_back(
      {.name = "merge-transposes",
       .roots = "Transpose",
       .kind = Rule::Kind::cleanup,
       .accuracy = Accuracy::exact,
       .identity = "Two permutations compose.",
       .fires = {"(float[2,3,4] x) => (y) { t = Transpose<perm = [1,2,0]>(x) y = Transpose<perm = [0,2,1]>(t) }"},
       .declines = {"(float[2,3] x) => (y) { y = Transpose(x) }"},
       .build = merge_transposes});
  rules.push_back({.name = "transpose-as-view",
                   .roots = "Transpose",
                   .kind = Rule::Kind::cleanup,
                   .accuracy = Accuracy::exact,
                   .identity = "Moving only axes of size 1 is a Reshape.",
                   .fires = {"(float[1,3,1,4] x) => (y) { y = Transpose<perm = [2,1,3,0]>(x) }"},
                   .declines = {"(float[1,3,1,4] x) => (y) { y = Transpose(x) }"},
                   .build = transpose_as_view});
  rules.push_back({.name = "drop-empty-parts",
                   .roots = "Concat",
                   .kind = Rule::Kind::cleanup,
                   .accuracy = Accuracy::exact,
                   .identity = "An empty input adds nothing to a Concat.",
                   .fires = {"(float[2,3] x, float[2,0] e, float[2,1] z) => (y) { y = Concat<axis = -1>(x, e, z) }"},
                   .build = drop_empty_parts});
  rules.push_back(
      {.name = "rejoin-split",
       .roots = "Concat",
       .kind = Rule::Kind::cleanup,
       .accuracy = Accuracy::exact,
       .identity = "Concat of all parts of a Split, in order and on its axis, is the input.",
       .fires = {"(float[2,4] x) => (y) { a, b = Split<axis = 1, num_outputs = 2>(x) y = Concat<axis = -1>(a, b) }"},
       .declines = {"(float[2,4] x) => (y) { a, b = Split<axis = 1, num_outputs = 2>(x) y = Concat<axis = 0>(a, b) }"},
       .build = rejoin_split});
  rules.push_back(
      {.name = "gather-each-part",
       .roots = "Split",
       .kind = Rule::Kind::cleanup,
       .accuracy = Accuracy::exact,
       .identity = "Gathered rows that are split in two or three are gathered part by part, which saves a copy.",
       .fires = {R"((float[6,2] x) => (a, b) <int64[4] i = {5,0,-2,1}, int64[2] s = {2,4}> {
                                g = Gather(x, i) v = Reshape(g, s) a, b = Split<num_outputs = 2>(v) })"},
       .declines = {R"((float[6,2] x) => (a, b) <int64[3] i = {5,0,1}, int64[2] s = {2,3}> {
                                   g = Gather(x, i) v = Reshape(g, s) a, b = Split<num_outputs = 2>(v) })"},
       .build = gather_each_part});
}

}  // namespace onnxfit
