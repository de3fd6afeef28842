#include "backends/finn/integers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace onnxfit::finn {

Range hull(std::span<const Range> ranges) {
  Range all = ranges.front();
  for (const Range& range : ranges) all = hull(all, range);
  return all;
}

Range hull(std::span<const float> values) {
  const auto [least, most] = std::ranges::minmax(values);
  return {least, most};
}

int datatype_bits(Range range) {
  if (range.low >= 0) return std::ilogb(std::max(range.high, 1.0)) + 1;
  return std::ilogb(std::max({range.high, -range.low - 1, 1.0})) + 2;
}

Range datatype_range(Range range) { return code_range(datatype_bits(range), range.low < 0); }

std::string datatype_name(Range range) {
  const int bits = datatype_bits(range);
  return bits == 1 ? "BINARY" : fmt::format("{}INT{}", range.low >= 0 ? "U" : "", bits);
}

std::optional<double> common_unit(std::span<const double> values, double most, double tolerance) {
  double smallest = std::numeric_limits<double>::infinity();
  double largest = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) return std::nullopt;
    if (value != 0) smallest = std::min(smallest, std::abs(value));
    largest = std::max(largest, std::abs(value));
  }
  if (largest == 0) return 1;
  for (int parts = 1; largest / smallest * parts < most + 0.5; ++parts) {
    const double unit = smallest / parts;
    const auto is_multiple = [&](double value) {
      const double count = value / unit;
      return std::abs(count - std::nearbyint(count)) <= tolerance * std::abs(count);
    };
    if (std::ranges::all_of(values, is_multiple)) return unit;
  }
  return std::nullopt;
}

float outward_float(double value) {
  const auto nearest = static_cast<float>(value);
  return std::abs(nearest) < std::abs(value) ? std::nextafter(nearest, 2 * nearest) : nearest;
}

bool all_equal_to(std::span<const double> values, double wanted) {
  return std::ranges::all_of(values, [wanted](double value) { return value == wanted; });
}

}  // namespace onnxfit::finn
