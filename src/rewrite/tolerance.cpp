#include "rewrite/goals.hpp"

#include <algorithm>
#include <cmath>

#include "ir/graph.hpp"
#include "ops/ranges.hpp"
#include "ops/traits.hpp"

namespace onnxfit {
namespace {

/// What counts as a small relative error in float32. In other types it scales as the rules' errors do.
constexpr double relative = 0x1p-17;
/// No rule needs more than the one, or is content with less than the other.
constexpr double largest_tolerance = 0x1p-19;
constexpr double smallest_tolerance = 0x1p-22;
/// Readers further away, or more of them, tolerate nothing.
constexpr int farthest_reader = 6;
constexpr size_t most_readers = 4;

double least_magnitude(const Value& value) {
  const Range range = range_of(value);
  return std::max({range.low, -range.high, 0.0});
}

double of_value(const Value& value, double at_outputs, int distance);

double of_use(const Use& use, double at_outputs, int distance) {
  const Node& reader = *use.node;
  if (reader.is_return()) return reader.graph().owner() ? 0 : at_outputs;
  const auto of_result = [&] { return reader.output() ? of_value(*reader.output(), at_outputs, distance + 1) : 0; };
  const Value* other = is_broadcasting(reader) && reader.inputs().size() == 2 ? reader.input(1 - use.slot) : nullptr;

  // Of x and x + c, one is at least |c| / 2 in size, so the error is a relative one of that.
  if (other && has(reader, Trait::additive)) return std::max(relative * least_magnitude(*other) / 2, of_result());
  if (other && has(reader, Trait::bilinear)) {
    const double factor = magnitude(range_of(*other));
    return factor > 0 && std::isfinite(factor) ? of_result() / factor : 0;
  }
  const bool keeps_elements = has(reader, Trait::unary | Trait::broadcasting | Trait::movement) && !reader.output(1);
  if (keeps_elements && has(reader, Trait::non_expansive) && !has(reader, Trait::cast)) return of_result();
  if (use.slot != 0) return 0;
  if (other && has(reader, Trait::multiplicative)) return std::min(least_magnitude(*other), 1 / relative) * of_result();
  if (has(reader, Trait::exponential)) return relative / 2;
  // A relative error is as large as this halfway along the 256 steps.
  if (has(reader, Trait::quantize) && reader.input(0)->dtype() == DType::float32) {
    return relative * 128 * least_magnitude(*reader.input(1));
  }
  return 0;
}

double of_value(const Value& value, double at_outputs, int distance) {
  const double own = relative * least_magnitude(value);
  if (distance >= farthest_reader || value.uses().empty() || value.uses().size() > most_readers) return own;
  double least = 1;
  for (const Use& use : value.uses()) {
    if (least > own) least = std::min(least, of_use(use, at_outputs, distance));
  }
  return std::max(own, least);
}

}  // namespace

double absolute_tolerance(const Node& node, double at_outputs) {
  const Value* result = node.output();
  if (!result || !is_float(result->dtype()) || has(node, Trait::cast)) return 0;
  // Only these have absolute rules, or become nodes that have.
  if (!is_unary_elementwise(node) && !has_all(node, Trait::extremum | Trait::broadcasting)) return 0;
  const double tolerance = std::min(of_value(*result, at_outputs, 0), largest_tolerance);
  return tolerance < smallest_tolerance ? 0 : std::ldexp(1.0, std::ilogb(tolerance));
}

}  // namespace onnxfit
