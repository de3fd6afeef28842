#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/dtype.hpp"

// Conversions between packed, possibly unaligned elements and arrays of double, float or int64_t.
// Floats saturate when they become integers, and integers wrap.
namespace onnxfit {

template <typename Number>
void decode_elements(DType dtype, const std::byte* packed, size_t count, Number* numbers);

template <typename Number>
void encode_elements(DType dtype, const Number* numbers, size_t count, std::byte* packed);

}  // namespace onnxfit
