#include "ops/ranges.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/op_traits.hpp"
#include "ops/geometry.hpp"
#include "ops/special_values.hpp"

namespace onnxfit {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
/// Larger constants are weights, which stay on disk.
constexpr int64_t most_elements_read = 1 << 16;

bool is_discrete(DType type) { return is_integer(type) || type == DType::boolean; }

/// Every whole number up to this size is exact in a float type.
double exact_limit(DType type) {
  switch (type) {
    case DType::bfloat16:
      return 0x1p8;
    case DType::float16:
      return 0x1p11;
    case DType::float32:
      return 0x1p24;
    default:
      return 0x1p53;
  }
}

Range of_type(DType type) { return is_discrete(type) ? Range{lowest_value(type), highest_value(type), true} : Range{}; }

Range hull(const Range& a, const Range& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), a.whole && b.whole};
}

/// What becomes of real bounds when the elements are stored as `type`.
Range stored_as(DType type, Range range) {
  if (!is_arithmetic(type) || std::isnan(range.low) || std::isnan(range.high)) return of_type(type);
  if (is_discrete(type)) {
    range = {std::trunc(range.low), std::trunc(range.high), true};
    const Range limits = of_type(type);
    // Beyond 2^53 the bounds are themselves rounded.
    return range.within(std::max(limits.low, -0x1p53 + 1), std::min(limits.high, 0x1p53 - 1)) ? range : limits;
  }
  const double slack = 4 / exact_limit(type);
  const auto raised = [&](double bound) {
    if (bound == std::floor(bound) && std::abs(bound) < exact_limit(type)) return bound;
    if (bound > highest_value(type)) return infinity;
    // A tiny bound may underflow to zero, or round away from it.
    const double tiny = type == DType::float16 ? 0x1p-14 : 0x1p-126;
    if (std::abs(bound) < tiny) return bound > 0 ? tiny : 0;
    return std::clamp(bound * (bound > 0 ? 1 + slack : 1 - slack), lowest_value(type), highest_value(type));
  };
  return {-raised(-range.low), raised(range.high), range.whole};
}

Range operator-(const Range& x) { return {-x.high, -x.low, x.whole}; }
Range operator+(const Range& a, const Range& b) { return {a.low + b.low, a.high + b.high, a.whole && b.whole}; }

Range operator*(const Range& a, const Range& b) {
  const auto times = [](double p, double q) { return p == 0 || q == 0 ? 0 : p * q; };
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high, a.whole && b.whole};
}

Range larger(const Range& a, const Range& b) {
  return {std::max(a.low, b.low), std::max(a.high, b.high), a.whole && b.whole};
}
Range smaller(const Range& a, const Range& b) { return -larger(-a, -b); }
Range magnitude(const Range& x) { return {std::max({x.low, -x.high, 0.0}), std::max(-x.low, x.high), x.whole}; }

Range quotient(const Range& a, const Range& b) {
  if (b.low <= 0 && b.high >= 0) return {};
  const auto [low, high] = std::minmax({a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high});
  const bool indefinite = std::isinf(magnitude(a).high) && std::isinf(magnitude(b).high);
  if (!indefinite) return {low, high};
  return a.low >= 0 && b.low > 0 ? Range{0, infinity} : Range{};
}

Range remainder(const Range& a, const Range& b, bool truncates) {
  const double most = magnitude(b).high - (a.whole && b.whole ? 1 : 0);
  const Range& signs = truncates ? a : b;
  return {signs.low >= 0 ? 0 : -most, signs.high <= 0 ? 0 : most, a.whole && b.whole};
}

Range power(const Range& base, const Range& exponent) {
  if (base.within(0, 0) && exponent.low >= 0) return {0, 1, true};
  if (exponent.within(2, 2)) return magnitude(base) * magnitude(base);
  if (exponent.whole && exponent.within(0, 1)) return hull(base, {1, 1, true});
  return base.low > 0 ? Range{0, infinity} : Range{};
}

Range operand(const Node& node, size_t slot, Range if_omitted = {}) {
  const Value* value = node.input(slot);
  if (!value) return if_omitted;
  // Float weights are read only beside whole numbers, where it matters whether they are whole too.
  const auto is_whole_data = [](const Value* other) {
    return other && !other->known && other->range.whole && is_float(other->dtype());
  };
  const bool matters = value->known && is_float(value->dtype()) && value->known->size() <= most_elements_read &&
                       is_broadcasting(node) && std::ranges::any_of(node.inputs(), is_whole_data);
  return matters ? range_of_elements(*value->known) : range_of(*value);
}

Range fold_operands(const Node& node, size_t first, Range (*combine)(const Range&, const Range&)) {
  Range range = operand(node, first);
  for (size_t slot = first + 1; slot < node.inputs().size(); ++slot) range = combine(range, operand(node, slot));
  return range;
}

/// The size of an axis of the first operand, or infinity.
double size_along(const Node& node, int64_t axis) {
  const auto& shape = node.input(0)->type.shape;
  if (!shape || shape->empty()) return infinity;
  const Dim& size = (*shape)[normal_axis(axis, std::ssize(*shape))];
  return size.is_static() ? static_cast<double>(size.value()) : infinity;
}

/// Also bounds every partial sum. Rounding errors pile up, so only exact sums keep finite bounds.
Range sum_of(const Range& term, double count, DType type) {
  const Range sum = term * Range{0, count, true};
  if (is_discrete(type) || (sum.whole && magnitude(sum).high <= exact_limit(type))) return sum;
  return {sum.low >= 0 ? 0 : -infinity, sum.high <= 0 ? 0 : infinity, sum.whole};
}

Range of_reduction(const Node& node) {
  const Range x = operand(node, 0);
  if (node.is_any("ReduceL1 ReduceL2 ReduceSumSquare") && is_float(node.input(0)->dtype())) return {0, infinity};
  const std::optional<double> count = reduced_count(node);
  if (count == 0) return {};
  const Range limits = of_type(node.input(0)->dtype());
  // A dynamic axis may be empty.
  if (node.op == "ReduceMax") return count ? x : Range{limits.low, x.high, x.whole};
  if (node.op == "ReduceMin") return count ? x : Range{x.low, limits.high, x.whole};
  if (node.op == "ReduceSum") return sum_of(x, count.value_or(infinity), node.input(0)->dtype());
  if (node.op == "ReduceMean" && is_float(node.input(0)->dtype()) && x.low >= 0) return {0, infinity};
  return {};
}

Range of_cast(const Node& node) {
  const Range x = operand(node, 0);
  if (node.output()->dtype() == DType::boolean) return {};
  // ONNX leaves open what integer NaN becomes, so whole numbers are taken to keep their bounds.
  return is_integer(node.output()->dtype()) && !x.whole ? Range{} : x;
}

Range of_unary(const Node& node) {
  const Range x = operand(node, 0);
  const OpId op = node.op;
  if (op == "Relu") return larger(x, {0, 0, true});
  if (op == "Clip") {
    const Range raised = larger(x, operand(node, 1, {-infinity, -infinity, true}));
    return smaller(raised, operand(node, 2, {infinity, infinity, true}));
  }
  if (node.is_any("Sigmoid HardSigmoid")) return {0, 1};
  if (node.is_any("Tanh Erf Sin Cos Softsign")) return {-1, 1};
  if (node.is_any("Exp Softplus")) return {0, infinity};
  if (op == "Sqrt") return {std::sqrt(std::max(x.low, 0.0)), infinity};
  if (op == "Neg") return -x;
  if (op == "Abs") return magnitude(x);
  if (op == "Sign") return {x.low < 0 ? -1.0 : 0.0, x.high > 0 ? 1.0 : 0.0, true};
  if (op == "Floor") return {std::floor(x.low), std::floor(x.high), true};
  if (op == "Ceil") return {std::ceil(x.low), std::ceil(x.high), true};
  if (op == "Round") return {std::floor(x.low), std::ceil(x.high), true};
  if (op == "LeakyRelu" && node.float_attr("alpha") == -1) return magnitude(x);
  return {};
}

Range of_broadcasting(const Node& node) {
  const OpId op = node.op;
  if (op == "Max") return fold_operands(node, 0, larger);
  if (op == "Min") return fold_operands(node, 0, smaller);
  const Range a = operand(node, 0);
  const Range b = operand(node, 1);
  if (op == "Add") return a + b;
  if (op == "Sub") return a + -b;
  if (op == "Mul") return node.input(0) == node.input(1) ? magnitude(a) * magnitude(a) : a * b;
  if (op == "Div") return quotient(a, b);
  if (op == "Mod") return remainder(a, b, node.int_attr("fmod") != 0);
  if (op == "Pow") return power(a, b);
  return {};
}

/// Operators whose first output holds only elements of their operands; nothing for the others.
std::optional<Range> of_selection(const Node& node) {
  if (is_view(node) || node.is_any("Transpose Slice Split Gather GatherElements GatherND Expand Tile Compress TopK "
                                   "DepthToSpace SpaceToDepth ReverseSequence GlobalMaxPool")) {
    return operand(node, 0);
  }
  if (node.op == "Concat") return fold_operands(node, 0, hull);
  if (node.op == "Where") return fold_operands(node, 1, hull);
  if (node.op == "Pad") return hull(operand(node, 0), operand(node, 2, {0, 0, true}));
  if (node.op == "Trilu") return hull(operand(node, 0), {0, 0, true});
  if (node.op == "OneHot") return operand(node, 2);
  return std::nullopt;
}

/// In real arithmetic.
Range of_computation(const Node& node) {
  if (node.is_any("Cast CastLike")) return of_cast(node);
  if (is_unary_elementwise(node)) return of_unary(node);
  if (is_broadcasting(node)) return of_broadcasting(node);
  if (is_reduction(node)) return of_reduction(node);
  const DType type = node.output()->dtype();
  if (node.op == "Softmax") return {0, 1};
  if (node.op == "Hardmax") return {0, 1, true};
  if (node.is_any("ArgMax ArgMin")) return {0, size_along(node, node.int_attr("axis")) - 1, true};
  if (node.op == "Range" && is_integer(type)) return hull(operand(node, 0), operand(node, 1));
  if (node.op == "MatMul" && operand(node, 0).whole) {
    return sum_of(operand(node, 0) * operand(node, 1), size_along(node, -1), type);
  }
  if (node.op == "CumSum") {
    const std::optional<double> axis = node.input(1)->scalar();
    return sum_of(operand(node, 0), axis ? size_along(node, static_cast<int64_t>(*axis)) : infinity, type);
  }
  if (node.op == "ConstantOfShape") {
    const Tensor* value = node.tensor_attr("value");
    return value ? range_of_elements(*value) : Range{0, 0, true};
  }
  return {};
}

Range of_output(const Node& node, size_t slot) {
  const DType type = node.output(slot)->dtype();
  if (!is_arithmetic(type)) return {};
  if (node.op == "TopK" && slot == 1) return stored_as(type, {0, size_along(node, node.int_attr("axis")) - 1, true});
  if (node.is_any("Shape Size NonZero")) return {0, highest_value(type), true};
  if (const std::optional<Range> selected = of_selection(node)) return *selected;
  return stored_as(type, slot == 0 ? of_computation(node) : Range{});
}

}  // namespace

Range range_of_elements(const Tensor& tensor) {
  Range range{infinity, -infinity, true};
  for (const double element : tensor.doubles()) {
    if (std::isnan(element)) return {};
    range = hull(range, {element, element, element == std::floor(element)});
  }
  return tensor.size() == 0 ? Range{0, 0, true} : range;
}

std::optional<double> reduced_count(const Node& node) {
  const std::optional<Ints> axes = reduced_axes(node);
  if (!axes) return std::nullopt;
  double count = 1;
  for (const int64_t axis : *axes) count *= size_along(node, axis);
  return std::isfinite(count) ? std::optional(count) : std::nullopt;
}

Range range_of(const Value& value) {
  const DType type = value.dtype();
  if (!is_arithmetic(type)) return {};
  if (value.known && (value.known->is_small() || (is_discrete(type) && value.known->size() <= most_elements_read))) {
    return range_of_elements(*value.known);
  }
  const Range limits = of_type(type);
  const Range& inferred = value.range;
  return {std::max(inferred.low, limits.low), std::min(inferred.high, limits.high), inferred.whole || limits.whole};
}

bool holds_whole_numbers(DType type, const Range& range) {
  if (!is_arithmetic(type) || !range.whole) return false;
  if (is_float(type)) return range.within(-exact_limit(type), exact_limit(type));
  // The largest 64-bit integers round up as doubles, so there the bound itself is too large.
  return range.low >= lowest_value(type) && range.high < highest_value(type) + 1;
}

void infer_range(Node& node) {
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
    if (Value* output = node.output(slot)) output->range = of_output(node, slot);
  }
  infer_special_values(node);
}

}  // namespace onnxfit
