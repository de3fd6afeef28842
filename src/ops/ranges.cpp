#include "ops/ranges.hpp"

#include "ops/families/family.hpp"

namespace onnxfit {
namespace {

using families::infinity;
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

Range of_output(const Node& node, size_t slot) {
  const DType type = node.output(slot)->dtype();
  if (!is_arithmetic(type)) return {};
  if (has(node, Trait::ranking) && slot + 1 == node.outputs().size()) {
    return stored_as(type, {0, families::size_along(node, node.int_attr("axis")) - 1, true});
  }
  if (has(node, Trait::counting)) return {0, highest_value(type), true};
  const auto rule = info_of(node).range;
  if (has(node, Trait::selection)) return rule ? rule(node) : families::first_range(node);
  return stored_as(type, rule && slot == 0 ? rule(node) : Range{});
}

}  // namespace

Range families::operand_range(const Node& node, size_t slot, Range if_omitted) {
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

double families::size_along(const Node& node, int64_t axis) {
  const auto& shape = node.input(0)->type.shape;
  if (!shape || shape->empty()) return infinity;
  const Dim& size = (*shape)[normal_axis(axis, std::ssize(*shape))];
  return size.is_static() ? static_cast<double>(size.value()) : infinity;
}

Range families::sum_of(const Range& term, double count, DType type) {
  const Range sum = term * Range{0, count, true};
  if (is_discrete(type) || (sum.whole && magnitude(sum) <= exact_limit(type))) return sum;
  return {sum.low >= 0 ? 0 : -infinity, sum.high <= 0 ? 0 : infinity, sum.whole};
}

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
  for (const int64_t axis : *axes) count *= families::size_along(node, axis);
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
