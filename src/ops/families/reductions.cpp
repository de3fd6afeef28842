// Operators that combine, rank or normalise the elements along some axes.
#include "ops/families/family.hpp"
#include "ops/infer.hpp"

namespace onnxfit::families {
namespace {

std::optional<Shape> reduced_shape(const Shape& shape, const Ints& axes, bool keep_dims) {
  Shape result;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const bool reduced = std::ranges::find(axes, axis) != axes.end();
    if (!reduced || keep_dims) result.push_back(reduced ? 1 : shape[axis]);
  }
  return result;
}

void reduction_type(Node& node) {
  const Shape* shape = shape_of(node.input(0));
  const std::optional<Ints> axes = reduced_axes(node);
  const bool keep_dims = node.int_attr("keepdims") != 0;
  std::optional<Shape> result;
  if (shape && axes) result = reduced_shape(*shape, *axes, keep_dims);
  if (shape && !axes && keep_dims) result = unknown_shape(shape->size());
  set_output(node, std::move(result));
}

void arg_extreme_type(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  if (shape) {
    shape =
        reduced_shape(*shape, {normal_axis(node.int_attr("axis"), std::ssize(*shape))}, node.int_attr("keepdims") != 0);
  }
  set_output(node, 0, DType::int64, std::move(shape));
}

void top_k_type(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  if (shape) {
    const std::optional<std::vector<Dim>> k = known_dims(node.input(1));
    Dim& size = (*shape)[normal_axis(node.int_attr("axis"), std::ssize(*shape))];
    const Dim count = k && k->size() == 1 ? k->front() : Dim::unknown();
    if (count.is_static() && size.is_static() && count.value() > size.value()) {
      fail("it takes the top {} of only {}", count.value(), size.value());
    }
    size = count;
  }
  set_output(node, shape);
  set_output(node, 1, DType::int64, shape);
}

Range norm_range(const Node& node) { return is_float(node.input(0)->dtype()) ? nonnegative(node) : Range{}; }

template <bool is_max>
Range extremum_range(const Node& node) {
  const Range x = first_range(node);
  const std::optional<double> count = reduced_count(node);
  if (count) return *count == 0 ? Range{} : x;
  // A dynamic axis may be empty.
  const DType type = node.input(0)->dtype();
  return is_max ? Range{is_float(type) ? -infinity : lowest_value(type), x.high, x.whole}
                : Range{x.low, is_float(type) ? infinity : highest_value(type), x.whole};
}

Range sum_range(const Node& node) {
  const std::optional<double> count = reduced_count(node);
  return count == 0 ? Range{} : sum_of(first_range(node), count.value_or(infinity), node.input(0)->dtype());
}

Range mean_range(const Node& node) {
  return reduced_count(node) != 0 && first_range(node).low >= 0 ? norm_range(node) : Range{};
}

Range running_sum_range(const Node& node) {
  const std::optional<double> axis = node.input(1)->scalar();
  return sum_of(first_range(node), axis ? size_along(node, static_cast<int64_t>(*axis)) : infinity,
                node.output()->dtype());
}

SpecialValues infinite_if_empty(const Node& node) {
  return preserved(node) | SpecialValues{Presence::never, possible_if(reduced_count(node).value_or(0) == 0)};
}

SpecialValues of_log_sum(const Node& node) {
  const Range x = range_of(*node.input(0));
  return preserved(node) | SpecialValues{possible_if(x.low < 0), possible_if(x.low <= 0)};
}

Results folded_with(const Node& node, OpId step, bool takes_mean = false) {
  return evaluate_reduction(node, op_table()[step].kernels, takes_mean);
}

Contents product_of_sizes(const Node& node) {
  const Contents sizes = listed_contents(node);
  return sizes && reduced_axes(node) == Ints{0} ? Contents(std::vector{product(*sizes)}) : std::nullopt;
}

void restate_reduction(Speller& s) {
  if (is_absent(s.node.input(1))) {
    s.input(1) = {};
  } else if (s.node.constant_input(1) && s.opset < 18) {
    s.out.attributes.erase("noop_with_empty_axes");
  }
}

void restate_top_k(Speller& s) { s.out.attributes.erase("sorted"); }

void restate_softmax(Speller& s) {
  const int64_t axis = s.node.int_attr("axis");
  const Shape* shape = shape_of(s.node.input(0));
  const int64_t rank = shape ? std::ssize(*shape) : 0;
  const bool is_last = axis == -1 || (shape && product(*shape, normal_axis(axis, rank) + 1, rank) == 1);
  if (!is_last) s.needs(13, s.node.op.name() + " along an inner axis");
  s.out.attributes.set({"axis", axis});
}

void upgrade_softmax(Node& node, int opset) {
  if (opset >= 13) return;
  node.attributes.set({"axis", node.int_attr("axis", 1)});
  defer(node);
}

/// Before opset 13, these operators work on everything from `axis` on, flattened.
void finish_softmax(Node& node) {
  const int64_t axis = node.int_attr("axis");
  if (axis == -1) return;
  if (const Shape* shape = shape_of(node.input(0))) {
    Ints wide = iota(normal_axis(axis, std::ssize(*shape)), std::ssize(*shape));
    std::erase_if(wide, [&](int64_t i) { return (*shape)[i] == 1; });
    if (wide.size() == 1) node.attributes.set({"axis", wide[0]});
    if (wide.size() <= 1) return;
  }
  Node& flat = add_before(node, "Flatten", {node.input(0)});
  flat.attributes.set({"axis", axis});
  Node& inner = add_before(node, node.op, {flat.output()});
  inner.attributes.set({"axis", 1});
  Node& shape = add_before(node, "Shape", {node.input(0)});
  node.op = "Reshape";
  node.attributes = {};
  node.set_inputs({inner.output(), shape.output()});
  for (Node* changed : {&flat, &inner, &shape, &node}) infer(*changed);
}

}  // namespace

void add_reductions(OpTable& ops) {
  using enum Trait;
  // clang-format off
  const Trait selects_extremum = extremum | exact | non_expansive | homogeneous;
  ops.add({.traits = reduction, .roles = {Role::data, Role::setting}, .type = reduction_type,
           .special_values = defined_everywhere, .history = {.moved = {{{"axes", 1, 18}}}, .restate = restate_reduction}}, {
    {.ops = "ReduceL1 ReduceL2", .traits = homogeneous, .range = norm_range},
    {.ops = "ReduceLogSum", .special_values = of_log_sum},
    {.ops = "ReduceLogSumExp", .special_values = infinite_if_empty},
    {.ops = "ReduceMax", .traits = selects_extremum, .range = extremum_range<true>, .special_values = infinite_if_empty,
     .evaluate = [](const Node& n) { return folded_with(n, "Max"); }},
    {.ops = "ReduceMin", .traits = selects_extremum, .range = extremum_range<false>, .special_values = infinite_if_empty,
     .evaluate = [](const Node& n) { return folded_with(n, "Min"); }},
    {.ops = "ReduceMean", .traits = non_expansive | homogeneous, .range = mean_range,
     .evaluate = [](const Node& n) { return folded_with(n, "Add", true); }},
    {.ops = "ReduceProd", .evaluate = [](const Node& n) { return folded_with(n, "Mul"); }, .contents = product_of_sizes},
    {.ops = "ReduceSum", .traits = additive | homogeneous, .range = sum_range,
     .evaluate = [](const Node& n) { return folded_with(n, "Add"); },
     .history = {.moved = {{{"axes", 1, 13}}}, .restate = restate_reduction}},
    {.ops = "ReduceSumSquare", .range = norm_range, .degree = 2},
  });

  ops.add({.traits = along_axis, .type = same_type_with_axis, .special_values = defined_everywhere,
           .history = {.upgrade = upgrade_softmax, .finish = finish_softmax, .restate = restate_softmax, .restate_before = 13}}, {
    {.ops = "Softmax", .traits = softmax | exponential | saturates_below, .range = between<0, 1>, .effort = 2},
    {.ops = "LogSoftmax", .traits = transcendental | coarse_near_zero, .runtime_error = 2.5e-7},
    {.ops = "Hardmax", .traits = exact | discontinuous, .range = [](const Node&) { return Range{0, 1, true}; }},
  });

  ops.add({}, {
    {.ops = "ArgMax ArgMin", .traits = ranking | along_axis, .type = arg_extreme_type},
    {.ops = "TopK", .traits = ranking | along_axis | selection | discontinuous, .roles = {Role::data, Role::count},
     .limit = [](const Node& n, size_t) -> Limit { return length_of(n.input(0), n.int_attr("axis")).value_or(1); },
     .type = top_k_type, .special_values = preserved,
     .history = {.moved = {{{"k", 1, 10, Moved::int_as_list}}}, .restate = restate_top_k, .restate_before = 11}},
    {.ops = "CumSum", .traits = additive | homogeneous, .roles = {Role::data, Role::setting}, .type = same_type,
     .range = running_sum_range, .special_values = defined_everywhere},
    {.ops = "CumProd", .roles = {Role::data, Role::setting}, .type = same_type},
    {.ops = "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", .roles = {Role::data, Role::index},
     .limit = [](const Node& n, size_t) -> Limit { return length_of(n.input(0), 1).value_or(1); }},
  });
  // clang-format on
}

}  // namespace onnxfit::families
