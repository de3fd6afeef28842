// Operators that compute each element by itself.
#include <functional>

#include "ops/families/family.hpp"

namespace onnxfit::families {
namespace {

using enum Presence;
using Wrapping = uint64_t;

/// Up to this exponent a power is a product, and overflows no more than products do.
constexpr double most_factors = 16;

void unary_type(Node& node) {
  set_output(node, 0, has(node, Trait::predicate) ? DType::boolean : node.input(0)->dtype(), node.input(0)->type.shape);
}

void cast_type(Node& node) {
  const DType dtype = node.input(1) ? node.input(1)->dtype() : dtype_from_onnx(node.int_attr("to"));
  set_output(node, 0, dtype, node.input(0)->type.shape);
}

void broadcast_type(Node& node) {
  std::optional<Shape> shape = Shape();
  for (const Value* input : node.inputs()) {
    shape = shape && shape_of(input) ? std::optional(broadcast_shapes(*shape, *shape_of(input))) : std::nullopt;
  }
  const DType dtype = node.input(role_of(node, 0) == Role::condition ? 1 : 0)->dtype();
  set_output(node, 0, has(node, Trait::predicate) ? DType::boolean : dtype, std::move(shape));
}

template <typename Function>
auto mapped_range(Function /*function*/) -> Range (*)(const Node&) {
  return [](const Node& node) -> Range { return Function()(first_range(node)); };
}

Range clip_range(const Node& node) {
  const Range raised = larger(first_range(node), operand_range(node, 1, {-infinity, -infinity, true}));
  return smaller(raised, operand_range(node, 2, {infinity, infinity, true}));
}

Range cast_range(const Node& node) {
  const Range x = operand_range(node, 0);
  if (node.output()->dtype() == DType::boolean) return {};
  // ONNX leaves open what integer NaN becomes, so whole numbers are taken to keep their bounds.
  return is_integer(node.output()->dtype()) && !x.whole ? Range{} : x;
}

Range product_range(const Node& node) {
  const Range a = first_range(node);
  return node.input(0) == node.input(1) ? absolute(a) * absolute(a) : a * operand_range(node, 1);
}

Range quotient(const Range& a, const Range& b) {
  if (b.low <= 0 && b.high >= 0) return {};
  const auto [low, high] = std::minmax({a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high});
  const bool indefinite = std::isinf(magnitude(a)) && std::isinf(magnitude(b));
  if (!indefinite) return {low, high};
  return a.low >= 0 && b.low > 0 ? Range{0, infinity} : Range{};
}

Range remainder_range(const Node& node) {
  const Range a = first_range(node);
  const Range b = operand_range(node, 1);
  const double most = magnitude(b) - (a.whole && b.whole ? 1 : 0);
  const Range& signs = node.int_attr("fmod") != 0 ? a : b;
  return {signs.low >= 0 ? 0 : -most, signs.high <= 0 ? 0 : most, a.whole && b.whole};
}

Range power(const Range& base, const Range& exponent) {
  if (base.within(0, 0) && exponent.low >= 0) return {0, 1, true};
  if (exponent.within(2, 2)) return absolute(base) * absolute(base);
  if (exponent.whole && exponent.within(0, 1)) return hull(base, {1, 1, true});
  return base.low > 0 ? Range{0, infinity} : Range{};
}

struct Operand : SpecialValues {
  explicit Operand(const Value& value) : SpecialValues(special_values_of(value)), range(exact_range_of(value)) {}

  Range range;
};

/// For a function with poles or a limited domain. Each test takes the operand's range.
template <typename MakesNaN, typename MakesInfinity>
auto partial(MakesNaN /*test*/, MakesInfinity /*test*/) -> SpecialValues (*)(const Node&) {
  return [](const Node& node) {
    const Range x = range_of(*node.input(0));
    return preserved(node) | SpecialValues{possible_if(MakesNaN()(x)), possible_if(MakesInfinity()(x))};
  };
}
constexpr auto nowhere = [](const Range&) { return false; };
constexpr auto below_zero = [](const Range& x) { return x.low < 0; };
constexpr auto beyond_one = [](const Range& x) { return !x.within(-1, 1); };

template <bool is_two_sided>
SpecialValues of_exponential(const Node& node) {
  const Range x = range_of(*node.input(0));
  const double reach = is_two_sided ? magnitude(x) : x.high;
  return preserved(node) |
         SpecialValues{never, possible_if(reach >= std::log(highest_value(node.output()->dtype())) - 1)};
}

SpecialValues of_reciprocal(const Node& node) {
  return preserved(node) | SpecialValues{never, holds_zero(range_of(*node.input(0))) ? possible : assumed_absent};
}

/// `made` gives what a binary operator makes, beside what it passes on.
template <SpecialValues (*made)(const Operand&, const Operand&)>
SpecialValues of_binary(const Node& node) {
  return preserved(node) | made(Operand(*node.input(0)), Operand(*node.input(1)));
}

/// Where the operands have bounds, an overflow is no accident: two masks of the lowest float add up to -inf.
Presence overflow(const Operand& a, const Operand& b) {
  return is_bounded(a.range) && is_bounded(b.range) ? possible : assumed_absent;
}

template <bool subtracts>
SpecialValues of_sum(const Operand& a, const Operand& b) {
  const Range term = subtracts ? -b.range : b.range;
  const bool may_cancel =
      (std::isinf(a.range.high) && std::isinf(term.low)) || (std::isinf(a.range.low) && std::isinf(term.high));
  return {may_cancel ? std::min(a.infinity, b.infinity) : never, overflow(a, b)};
}

SpecialValues of_product(const Node& node) {
  const Operand a(*node.input(0));
  const Operand b(*node.input(1));
  const Presence nan = std::max(holds_zero(a.range) ? b.infinity : never, holds_zero(b.range) ? a.infinity : never);
  return preserved(node) | SpecialValues{node.input(0) == node.input(1) ? never : nan, overflow(a, b)};
}

SpecialValues of_quotient(const Operand& a, const Operand& b) {
  const Presence both_infinite = std::min(a.infinity, b.infinity);
  if (!holds_zero(b.range)) return {both_infinite, assumed_absent};
  return {holds_zero(a.range) ? possible : both_infinite, possible};
}

SpecialValues of_remainder(const Operand& a, const Operand& b) {
  return {holds_zero(b.range) ? possible : a.infinity, never};
}

SpecialValues of_power(const Operand& base, const Operand& exponent) {
  const bool has_pole = holds_zero(base.range) && exponent.range.low < 0;
  const bool is_tame =
      exponent.range.within(-most_factors, most_factors) || (base.range.within(-1, 1) && exponent.range.low >= 0);
  return {possible_if(base.range.low < 0 && !exponent.range.whole), has_pole || !is_tame ? possible : assumed_absent};
}

SpecialValues of_cast(const Node& node) {
  const Value& x = *node.input(0);
  if (!is_arithmetic(x.dtype())) return {};
  const DType type = node.output()->dtype();
  if (highest_value(x.dtype()) <= highest_value(type)) return special_values_of(x);
  return special_values_of(x) | SpecialValues{never, type == DType::float16 ? possible : assumed_absent};
}

SpecialValues of_where(const Node& node) {
  SpecialValues first = special_values_of(*node.input(1));
  SpecialValues second = special_values_of(*node.input(2));
  // A guard: no comparison holds for NaN.
  if (const Node* test = node.input(0)->producer()) {
    const auto is_tested = [&](size_t slot) { return std::ranges::count(test->inputs(), node.input(slot)) > 0; };
    if (has(test, Trait::comparison) && is_tested(1)) first.nan = never;
    if (test->op == "IsNaN" && is_tested(2)) second.nan = never;
  }
  return first | second;
}

int64_t negated(int64_t a) { return static_cast<int64_t>(-Wrapping(a)); }

Results evaluate_remainder(const Node& node) {
  using N = int64_t;
  const auto truncated = [](N a, N b) { return b == -1 ? 0 : a % b; };
  const auto floored = [](N a, N b) { return b == -1 || a % b == 0 ? 0 : (a % b) + ((a < 0) != (b < 0) ? b : 0); };
  const auto real = [](double a, double b) { return std::fmod(a, b); };
  return evaluate_with(node, node.int_attr("fmod") != 0 ? kernels(real, truncated) : on_integers(floored));
}

/// `Combine` takes one element of each operand.
template <typename Combine>
auto on_sizes(Combine /*function*/) -> Contents (*)(const Node&) {
  return [](const Node& node) -> Contents {
    const auto count = static_cast<size_t>(element_count(*node.output()->dims()));
    std::vector<Shape> columns(count);
    for (const Value* input : node.inputs()) {
      const Contents contents = contents_of(input);
      if (!contents || (contents->size() != 1 && contents->size() != count)) return std::nullopt;
      for (size_t i = 0; i < count; ++i) columns[i].push_back((*contents)[i % contents->size()]);
    }
    std::vector<Dim> result;
    for (const Shape& column : columns) {
      const std::optional<Dim> element = Combine()(column);
      if (!element) return std::nullopt;
      result.push_back(*element);
    }
    return result;
  };
}

std::optional<Dim> are_equal(const Dim& a, const Dim& b) {
  if (a == b) return 1;
  const auto is_negative = [](const Dim& size) { return size.is_static() && size.value() < 0; };
  // A dynamic size may well be 0, as an empty cache's is, so only signs tell more.
  const bool signs_differ = (is_negative(a) && provably_nonnegative(b)) || (is_negative(b) && provably_nonnegative(a));
  return provably_different(a, b) || signs_differ ? std::optional<Dim>(0) : std::nullopt;
}

/// Div truncates and Mod has two sign conventions; all agree with floor on positive numbers.
std::optional<Dim> divided(const Dim& a, const Dim& b, bool gives_remainder) {
  if (b == 0 || !provably_nonnegative(a) || !provably_nonnegative(b)) return std::nullopt;
  return gives_remainder ? a - (floor_div(a, b) * b) : floor_div(a, b);
}

void restate_variadic(Speller& s) {
  const auto broadcasts = [&](const Value* v) {
    return !v->type.shape || v->type.shape != s.node.output()->type.shape;
  };
  if (std::ranges::any_of(s.node.inputs(), broadcasts)) s.needs(8, "broadcasting in " + s.node.op.name());
}

void finish_bound(Node& cast) {
  const DType dtype = is_arithmetic(cast.output()->dtype()) ? cast.output()->dtype() : DType::float32;
  replace_with_constant(cast, Tensor::scalar(dtype, cast.input(0)->scalar().value_or(0)));
}

}  // namespace

void add_elementwise(OpTable& ops) {
  using enum Trait;
  // clang-format off
  const Trait saturates = saturates_below | saturates_above;
  const Trait coarse = transcendental | coarse_near_zero;
  const Trait piecewise_linear = exact | non_expansive | homogeneous;
  const History variadic{.restate = restate_variadic, .restate_before = 8};

  ops.add({.traits = unary, .type = unary_type, .special_values = defined_everywhere, .evaluate = evaluate_elementwise}, {
    {.ops = "Abs", .traits = piecewise_linear, .range = mapped_range([](Range x) { return absolute(x); }),
     .special_values = preserved,
     .kernels = kernels([](double x) { return std::abs(x); }, [](int64_t x) { return x < 0 ? negated(x) : x; })},
    {.ops = "Acos Asin", .traits = transcendental, .special_values = partial(beyond_one, nowhere)},
    {.ops = "Acosh", .traits = transcendental, .special_values = partial([](Range x) { return x.low < 1; }, nowhere)},
    {.ops = "Asinh", .traits = transcendental},
    {.ops = "Atan", .traits = transcendental | saturates, .special_values = preserved},
    {.ops = "Atanh", .traits = transcendental,
     .special_values = partial(beyond_one, [](Range x) { return x.low <= -1 || x.high >= 1; })},
    {.ops = "BitwiseNot", .traits = exact},
    {.ops = "Cast", .traits = cast | exact | non_expansive, .type = cast_type, .range = cast_range,
     .special_values = of_cast, .kernels = kernels([](auto x) { return x; }),
     .contents = [](const Node& n) { return n.output()->dtype() == DType::boolean ? Contents() : contents_of(n.input(0)); }},
    {.ops = "Ceil", .traits = exact | discontinuous,
     .range = mapped_range([](Range x) { return Range{std::ceil(x.low), std::ceil(x.high), true}; }),
     .special_values = preserved, .kernels = on_reals([](double x) { return std::ceil(x); })},
    {.ops = "Celu Elu Selu", .traits = activation | coarse | saturates_below},
    {.ops = "Clip", .traits = activation | extremum | piecewise_linear, .roles = {Role::data, Role::bound, Role::bound},
     .range = clip_range, .special_values = preserved,
     .history = {.moved = {{{"min", 1, 11, Moved::like_data}, {"max", 2, 11, Moved::like_data}}}}},
    {.ops = "Cos", .traits = transcendental, .range = between<-1, 1>,
     .kernels = on_reals([](double x) { return std::cos(x); }), .effort = 2},
    {.ops = "Cosh", .traits = exponential, .special_values = of_exponential<true>},
    {.ops = "Erf", .traits = transcendental | saturates, .range = between<-1, 1>, .special_values = preserved,
     .kernels = on_reals([](double x) { return std::erf(x); }), .effort = 2},
    {.ops = "Exp", .traits = exponential | saturates_below, .range = nonnegative, .special_values = of_exponential<false>,
     .kernels = on_reals([](double x) { return std::exp(x); }), .effort = 2},
    {.ops = "Floor", .traits = exact | discontinuous,
     .range = mapped_range([](Range x) { return Range{std::floor(x.low), std::floor(x.high), true}; }),
     .special_values = preserved, .kernels = on_reals([](double x) { return std::floor(x); })},
    {.ops = "Gelu", .traits = activation | coarse, .effort = 2},
    {.ops = "HardSigmoid", .traits = coarse | saturates, .range = between<0, 1>, .special_values = preserved},
    {.ops = "HardSwish Swish", .traits = activation | coarse},
    {.ops = "IsInf", .traits = predicate | exact},
    {.ops = "IsNaN", .traits = predicate | exact, .kernels = on_reals([](double x) { return std::isnan(x); })},
    {.ops = "LeakyRelu", .traits = activation | homogeneous,
     .range = [](const Node& n) { return n.float_attr("alpha") == -1 ? absolute(first_range(n)) : Range{}; }},
    {.ops = "Log", .traits = transcendental | singular_at_zero,
     .special_values = partial(below_zero, [](Range x) { return x.low <= 0; }),
     .kernels = on_reals([](double x) { return std::log(x); }), .effort = 2},
    {.ops = "Mish", .traits = activation | transcendental},
    {.ops = "Neg", .traits = additive | piecewise_linear, .range = mapped_range([](Range x) { return -x; }),
     .special_values = preserved, .kernels = kernels(std::negate(), [](int64_t x) { return negated(x); })},
    {.ops = "Not", .traits = logical | exact, .kernels = on_integers(std::logical_not())},
    {.ops = "Reciprocal", .traits = saturates | singular_at_zero, .special_values = of_reciprocal,
     .kernels = on_reals([](double x) { return 1 / x; }), .effort = 1.25, .degree = -1},
    {.ops = "Relu", .traits = activation | piecewise_linear | saturates_below,
     .range = mapped_range([](Range x) { return larger(x, {0, 0, true}); }), .special_values = preserved,
     .kernels = kernels([](auto x) { return x < 0 ? 0 : x; })},
    {.ops = "Round", .traits = exact | discontinuous,
     .range = mapped_range([](Range x) { return Range{std::floor(x.low), std::ceil(x.high), true}; }),
     .special_values = preserved, .kernels = on_reals([](double x) { return std::nearbyint(x); })},
    {.ops = "Shrink", .traits = discontinuous},
    {.ops = "Sigmoid", .traits = coarse | exponential | saturates, .range = between<0, 1>, .special_values = preserved,
     .kernels = on_reals([](double x) { return 1 / (1 + std::exp(-x)); }), .effort = 2, .runtime_error = 2.5e-7},
    {.ops = "Sign", .traits = exact | discontinuous | saturates,
     .range = mapped_range([](Range x) { return Range{x.low < 0 ? -1.0 : 0.0, x.high > 0 ? 1.0 : 0.0, true}; }),
     .special_values = preserved, .kernels = kernels([](auto x) { return x > 0 ? 1 : x < 0 ? -1 : x; })},
    {.ops = "Sin", .traits = transcendental, .range = between<-1, 1>,
     .kernels = on_reals([](double x) { return std::sin(x); }), .effort = 2},
    {.ops = "Sinh", .traits = transcendental, .special_values = of_exponential<true>},
    {.ops = "Softplus", .traits = transcendental | exponential | saturates_below, .range = nonnegative, .effort = 2},
    {.ops = "Softsign", .range = between<-1, 1>},
    {.ops = "Sqrt", .traits = singular_at_zero,
     .range = mapped_range([](Range x) { return Range{std::sqrt(std::max(x.low, 0.0)), infinity}; }),
     .special_values = partial(below_zero, nowhere), .kernels = on_reals([](double x) { return std::sqrt(x); }),
     .effort = 1.25, .degree = 0.5},
    {.ops = "Tan", .traits = transcendental, .effort = 2},
    {.ops = "Tanh", .traits = transcendental | non_expansive | saturates, .range = between<-1, 1>,
     .special_values = preserved, .kernels = on_reals([](double x) { return std::tanh(x); }), .effort = 2},
    {.ops = "ThresholdedRelu", .traits = exact | discontinuous},
  });

  ops.add({.traits = broadcasting, .type = broadcast_type, .evaluate = evaluate_elementwise}, {
    {.ops = "Add", .traits = additive | commutative | homogeneous, .range = [](const Node& n) { return first_range(n) + operand_range(n, 1); },
     .special_values = of_binary<of_sum<false>>,
     .kernels = kernels(std::plus(), [](int64_t a, int64_t b) { return Wrapping(a) + Wrapping(b); }),
     .contents = on_sizes([](const Shape& x) { return x[0] + x[1]; })},
    {.ops = "Sub", .traits = additive | homogeneous,
     .range = [](const Node& n) { return first_range(n) + -operand_range(n, 1); }, .special_values = of_binary<of_sum<true>>,
     .kernels = kernels(std::minus(), [](int64_t a, int64_t b) { return Wrapping(a) - Wrapping(b); }),
     .contents = on_sizes([](const Shape& x) { return x[0] - x[1]; })},
    {.ops = "Mul", .traits = multiplicative | commutative | bilinear, .range = product_range, .special_values = of_product,
     .kernels = kernels(std::multiplies(), [](int64_t a, int64_t b) { return Wrapping(a) * Wrapping(b); }),
     .evaluate = evaluate_product, .contents = on_sizes([](const Shape& x) { return x[0] * x[1]; })},
    {.ops = "Div", .traits = multiplicative, .roles = {Role::data, Role::divisor}, .range = fold_ranges<quotient>,
     .special_values = of_binary<of_quotient>,
     .kernels = kernels(std::divides(), [](int64_t a, int64_t b) { return b == -1 ? negated(a) : a / b; }),
     .contents = on_sizes([](const Shape& x) { return divided(x[0], x[1], false); }), .effort = 1.25},
    {.ops = "Mod", .traits = exact | discontinuous, .roles = {Role::data, Role::divisor}, .range = remainder_range,
     .special_values = of_binary<of_remainder>, .evaluate = evaluate_remainder,
     .contents = on_sizes([](const Shape& x) { return divided(x[0], x[1], true); })},
    {.ops = "Pow", .roles = {Role::data, Role::exponent}, .range = fold_ranges<power>, .special_values = of_binary<of_power>,
     .kernels = on_reals([](double a, double b) { return std::pow(a, b); }), .effort = 4},
    {.ops = "Max", .traits = extremum | commutative | piecewise_linear, .range = fold_ranges<larger>,
     .special_values = preserved, .kernels = kernels([](auto a, auto b) { return std::isnan(b) ? b : std::max(a, b); }),
     .effort = 1.25, .history = variadic},
    {.ops = "Min", .traits = extremum | commutative | piecewise_linear, .range = fold_ranges<smaller>,
     .special_values = preserved, .kernels = kernels([](auto a, auto b) { return std::isnan(b) ? b : std::min(a, b); }),
     .effort = 1.25, .history = variadic},
    {.ops = "Mean", .traits = commutative | homogeneous, .special_values = defined_everywhere, .history = variadic},
    {.ops = "Sum", .traits = additive | commutative | homogeneous, .special_values = defined_everywhere, .history = variadic},
    {.ops = "PRelu", .traits = activation | homogeneous, .roles = {Role::data, Role::weights},
     .special_values = defined_everywhere},
    {.ops = "Equal", .traits = comparison | predicate | commutative | exact, .kernels = kernels(std::equal_to()),
     .contents = on_sizes([](const Shape& x) { return are_equal(x[0], x[1]); })},
    {.ops = "Greater", .traits = comparison | predicate | exact, .kernels = kernels(std::greater())},
    {.ops = "GreaterOrEqual", .traits = comparison | predicate | exact, .kernels = kernels(std::greater_equal())},
    {.ops = "Less", .traits = comparison | predicate | exact, .kernels = kernels(std::less())},
    {.ops = "LessOrEqual", .traits = comparison | predicate | exact, .kernels = kernels(std::less_equal())},
    {.ops = "And", .traits = logical | commutative | exact, .kernels = on_integers(std::logical_and())},
    {.ops = "Or", .traits = logical | commutative | exact, .kernels = on_integers(std::logical_or())},
    {.ops = "Xor", .traits = logical | commutative | exact,
     .kernels = on_integers([](int64_t a, int64_t b) { return (a != 0) != (b != 0); })},
    {.ops = "BitwiseAnd BitwiseOr BitwiseXor", .traits = commutative | exact},
    {.ops = "BitShift", .traits = exact},
    {.ops = "Where", .traits = selection | exact | homogeneous, .roles = {Role::condition}, .range = fold_ranges<hull, 1>,
     .special_values = of_where, .evaluate = evaluate_choice,
     .contents = on_sizes([](const Shape& x) { return x[0].is_static() ? std::optional(x[x[0] == 0 ? 2 : 1]) : std::nullopt; }),
     .effort = 4},
  });

  ops.add({}, {
    {.ops = "CastLike", .traits = cast | exact, .type = cast_type, .range = cast_range, .special_values = of_cast,
     .history = {.finish = finish_bound}},
    {.ops = "BitCast RegexFullMatch StringConcat"},
  });
  // clang-format on
}

}  // namespace onnxfit::families
