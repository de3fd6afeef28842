#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Whole numbers are held in doubles, which are exact up to 2^53 and cannot overflow.
namespace onnxfit::finn {

using Numbers = std::vector<double>;

/// Inclusive bounds.
struct Interval {
  double low = 0;
  double high = 0;

  [[nodiscard]] double width() const { return high - low; }
  [[nodiscard]] double magnitude() const;
  bool operator==(const Interval&) const = default;
};

Interval operator+(Interval a, Interval b);
Interval operator*(Interval range, double factor);
Interval operator*(Interval a, Interval b);
Interval hull(Interval a, Interval b);
Interval hull(std::span<const Interval> ranges);
Interval hull(std::span<const float> values);

/// The smallest FINN datatype that holds a range: its name, its width, and all that it holds.
std::string datatype_name(Interval range);
int datatype_bits(Interval range);
Interval datatype_range(Interval range);

/// The largest step of which all values are whole multiples, none above `most`, within a relative
/// `tolerance`. It is 1 if all are zero.
std::optional<double> common_unit(std::span<const double> values, double most, double tolerance);

/// Rounds away from zero: a threshold that lies outside the sums must stay there when it is stored.
float outward_float(double value);

bool all_equal_to(std::span<const double> values, double wanted);

}  // namespace onnxfit::finn
