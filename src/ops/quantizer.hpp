#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>

#include "ir/node.hpp"

// The arithmetic of quantizers, ONNX's and QONNX's, on single numbers.
namespace onnxfit {

enum class Rounding : uint8_t { half_even, ceil, floor, up, down, half_up, half_down };
/// A QONNX node's mode; nothing if it is unknown.
std::optional<Rounding> rounding_of(const Node& node, std::string_view usual);

/// The codes of a quantizer of that many bits. A narrow one lacks the code of the largest magnitude.
Range code_range(double bits, bool is_signed, bool narrow = false);
/// Nothing unless it is an integer type.
std::optional<Range> code_range(DType type);

/// One constant scale and zero point, under which dequantizing and quantizing again gives the same codes.
struct Encoding {
  double scale = 1;
  double zero_point = 0;
  DType type = DType::undefined;

  /// The finest that holds both `reals` and 0 exactly. A symmetric one has 0 in the middle of the type's range.
  static Encoding covering(const Range& reals, DType type, bool symmetric = false);

  /// What QuantizeLinear and DequantizeLinear give.
  [[nodiscard]] double code(double real) const {
    return std::clamp(std::nearbyint(real / scale) + zero_point, lowest_value(type), highest_value(type));
  }
  [[nodiscard]] double real(double code) const { return (code - zero_point) * scale; }

  bool operator==(const Encoding&) const = default;
};

}  // namespace onnxfit
