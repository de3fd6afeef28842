#include "ops/quantizer.hpp"

#include <array>

#include "base/text.hpp"

namespace onnxfit {

std::optional<Rounding> rounding_of(const Node& node, std::string_view usual) {
  constexpr std::array<std::string_view, 7> names{"half_even", "ceil", "floor", "up", "down", "half_up", "half_down"};
  const std::string mode = lower_case(node.string_attr("rounding_mode", usual));
  const auto found = mode == "round" ? names.begin() : std::ranges::find(names, mode);
  return found == names.end() ? std::nullopt : std::optional(static_cast<Rounding>(found - names.begin()));
}

Range code_range(double bits, bool is_signed, bool narrow) {
  const double count = std::exp2(bits);
  return is_signed ? Range{narrow - (count / 2), (count / 2) - 1} : Range{0, count - 1 - narrow};
}

std::optional<Range> code_range(DType type) {
  if (type == DType::int4 || type == DType::uint4) return code_range(4, type == DType::int4);
  return is_integer(type) ? std::optional(Range{lowest_value(type), highest_value(type)}) : std::nullopt;
}

Encoding Encoding::covering(const Range& reals, DType type, bool symmetric) {
  const double low = std::min(reals.low, 0.0);
  const double high = std::max(reals.high, 0.0);
  const double steps = highest_value(type) - lowest_value(type);
  double scale = symmetric ? std::max(-low, high) / std::floor(steps / 2) : (high - low) / steps;
  if (scale == 0) scale = 1 / steps;
  return {scale, lowest_value(type) + (symmetric ? std::ceil(steps / 2) : std::nearbyint(-low / scale)), type};
}

}  // namespace onnxfit
