#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "ir/node.hpp"
#include "ir/range.hpp"

// What float16 can hold, and where a device uses it. See docs/float16.md.
namespace onnxfit::float16 {

inline constexpr double largest = 65504;
inline constexpr double smallest_normal = 0x1p-14;
inline constexpr double smallest_subnormal = 0x1p-24;
/// Every whole number up to here is exact.
inline constexpr double largest_whole = 2048;
/// Other data may give values this many times those of the samples.
inline constexpr double headroom = 4;

/// Measured ranges, by tensor name.
using Ranges = std::unordered_map<std::string, Range>;

/// An infinity is the same in float16.
Range finite_part(const Range& range);
std::optional<Range> measured(const Ranges& ranges, const Value& value);

/// Whether this operand is float32 data. The device's compiler reads parameters, such as Resize's scales, unrounded.
bool is_rounded_operand(const Node& node, size_t slot);

/// Whether an infinity in place of this operand's large values changes nothing: Tanh saturates, and Exp(-inf) is 0.
bool saturates(const Use& use, const Range& operand);
/// Whether a constant operand of the lowest or highest float, a bound or a filler, means infinity.
bool takes_as_infinity(const Node& node);

}  // namespace onnxfit::float16
