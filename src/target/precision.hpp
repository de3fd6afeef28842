#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace onnxfit {

/// The arithmetic in which a device computes a float32 model.
enum class Precision : uint8_t { float32, float16, int8, int16 };

/// The width of a quantized activation; 0 for floats.
int activation_bits(std::optional<Precision> precision);

std::string_view precision_name(Precision precision);
/// Nothing for an empty name. Throws `Error` for an unknown one.
std::optional<Precision> parse_precision(std::string_view name);

}  // namespace onnxfit
