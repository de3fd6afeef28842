#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/range.hpp"
#include "ops/quantizer.hpp"

// Whole numbers are held in doubles, which are exact up to 2^53 and cannot overflow.
namespace onnxfit::finn {

using Numbers = std::vector<double>;

inline double width_of(const Range& range) { return range.high - range.low; }
inline Range operator*(const Range& range, double factor) { return range * Range{factor, factor}; }
Range hull(std::span<const Range> ranges);
Range hull(std::span<const float> values);

/// The smallest FINN datatype that holds a range: its name, its width, and all that it holds.
std::string datatype_name(Range range);
int datatype_bits(Range range);
Range datatype_range(Range range);

/// The largest step of which all values are whole multiples, none above `most`, within a relative
/// `tolerance`. It is 1 if all are zero.
std::optional<double> common_unit(std::span<const double> values, double most, double tolerance);

/// Rounds away from zero: a threshold that lies outside the sums must stay there when it is stored.
float outward_float(double value);

bool all_equal_to(std::span<const double> values, double wanted);

}  // namespace onnxfit::finn
