#pragma once

#include "graph/node.hpp"

namespace onnxfit {

/// Sets `Facts::range` on the outputs of a canonical node whose types are inferred.
/// The bounds allow for rounding, for overflow to infinity and for integers that wrap.
void infer_range(Node& node);

/// All that is known of a value's elements: its inferred range, its type's limits and, for a
/// constant that is small or not of floats, the elements themselves.
Range range_of(const Value& value);

/// Whether `type` holds every value of `range` exactly, given that they are whole.
bool holds_whole_numbers(DType type, const Range& range);

}  // namespace onnxfit
