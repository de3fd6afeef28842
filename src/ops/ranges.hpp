#pragma once

#include "ir/node.hpp"
#include "ir/range.hpp"

namespace onnxfit {

/// Sets `Facts::range` and `Facts::special_values` on the outputs of a canonical node whose types are inferred.
/// The bounds allow for rounding, for overflow to infinity and for integers that wrap.
void infer_range(Node& node);

/// All that is known of a value's elements: its inferred range, its type's limits and, for a
/// constant that is small or not of floats, the elements themselves.
Range range_of(const Value& value);

/// Reads all of an arithmetic tensor.
Range range_of_elements(const Tensor& tensor);

/// How many elements a Reduce node combines into one, if that is static.
std::optional<double> reduced_count(const Node& node);

/// Whether `type` holds every value of `range` exactly, given that they are whole.
bool holds_whole_numbers(DType type, const Range& range);

// Which values may be NaN or infinite. docs/numerics.md states what is assumed.

/// Sets `Facts::special_values` on the outputs of a canonical node whose ranges are inferred.
void infer_special_values(Node& node);

/// All that is known of them, from inference, the type, the range and a constant's elements.
SpecialValues special_values_of(const Value& value);

}  // namespace onnxfit
