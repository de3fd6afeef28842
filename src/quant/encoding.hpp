#pragma once

#include <optional>

#include "ops/quantized.hpp"
#include "ops/quantizer.hpp"

namespace onnxfit {

/// Nothing for several scales, for parameters that are not constant, and for extreme or 16-bit float scales.
std::optional<Encoding> encoding_of(const QuantizedTensor& tensor);
/// That of a QuantizeLinear or a DequantizeLinear. Nothing for null.
std::optional<Encoding> encoding_of(const Node* quantizer);
/// That of the nearest node that gives or reads these codes, looking through nodes that only select them.
/// `origin` gets the user's nodes that have it.
std::optional<Encoding> find_encoding(const Value& codes, Origin& origin);

/// Each adds one named and inferred node before `position`, or else at the end of the value's graph.
Value& add_dequantize(Value& codes, const Encoding& encoding, const Origin& origin, Node* position = nullptr);
Value& add_quantize(Value& reals, const Encoding& encoding, const Origin& origin, Node* position = nullptr);

}  // namespace onnxfit
