#pragma once

#include <optional>
#include <string>

#include "ir/graph.hpp"

namespace onnxfit {

/// One constant scale and zero point, under which dequantizing and quantizing again gives the same codes.
struct Encoding {
  double scale = 1;
  double zero_point = 0;
  DType type = DType::undefined;
  /// The user's nodes that have these parameters.
  Origin origin;

  bool operator==(const Encoding& other) const {
    return scale == other.scale && zero_point == other.zero_point && type == other.type;
  }
};

struct QuantizedTensor;
/// Nothing for several scales, for parameters that are not constant, and for extreme or 16-bit float scales.
std::optional<Encoding> encoding_of(const QuantizedTensor& tensor);
/// That of the nearest node that gives or reads these codes, looking through nodes that only select them.
std::optional<Encoding> find_encoding(const Value& codes);

/// Each adds one named and inferred node before `position`, or else at the end of the value's graph.
Value& add_dequantize(Value& codes, const Encoding& encoding, Node* position = nullptr);
Value& add_quantize(Value& reals, const Encoding& encoding, Node* position = nullptr);

}  // namespace onnxfit
