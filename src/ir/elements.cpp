#include "ir/elements.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "base/fail.hpp"

namespace onnxfit {
namespace {

static_assert(std::endian::native == std::endian::little, "mapped weights are read in place");

#ifdef __aarch64__
// There, GCC has _Float16 for C++ only from version 13 on.
using Float16 = __fp16;
#else
using Float16 = _Float16;
#endif
struct BFloat16 {
  uint16_t bits;
};
struct Bool {
  uint8_t byte;
};

template <typename To, typename From>
To convert(From value) {
  if constexpr (std::is_same_v<From, BFloat16>) {
    return convert<To>(std::bit_cast<float>(uint32_t{value.bits} << 16U));
  } else if constexpr (std::is_same_v<From, Float16>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<From, Bool>) {
    return value.byte != 0 ? 1 : 0;
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {value != 0};
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
    if (std::isnan(static_cast<float>(value))) return {0x7fc0};
    return {static_cast<uint16_t>((bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U)};
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(value);
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here.
  }
}

/// Calls `visit` with a value of the C++ type that stores `dtype`.
template <typename Visitor>
void with_storage_type(DType dtype, const Visitor& visit) {
  // clang-format off
  switch (dtype) {
    case DType::float32: return visit(float{});
    case DType::float64: return visit(double{});
    case DType::float16: return visit(Float16{});
    case DType::bfloat16: return visit(BFloat16{});
    case DType::boolean: return visit(Bool{});
    case DType::int8: return visit(int8_t{});
    case DType::int16: return visit(int16_t{});
    case DType::int32: return visit(int32_t{});
    case DType::int64: return visit(int64_t{});
    case DType::uint8: return visit(uint8_t{});
    case DType::uint16: return visit(uint16_t{});
    case DType::uint32: return visit(uint32_t{});
    case DType::uint64: return visit(uint64_t{});
    default: fail("onnxfit cannot compute with {} elements", dtype_name(dtype));
  }
  // clang-format on
}

}  // namespace

template <typename Number>
void decode_elements(DType dtype, const std::byte* packed, size_t count, Number* numbers) {
  if (dtype == DType::int4 || dtype == DType::uint4) {
    for (size_t i = 0; i < count; ++i) {
      const int nibble = std::to_integer<int>((packed[i / 2] >> (i % 2 * 4)) & std::byte{15});
      numbers[i] = static_cast<Number>(dtype == DType::int4 && nibble > 7 ? nibble - 16 : nibble);
    }
    return;
  }
  with_storage_type(dtype, [&](auto element) {
    for (size_t i = 0; i < count; ++i) {
      std::memcpy(&element, packed + (i * sizeof element), sizeof element);
      numbers[i] = convert<Number>(element);
    }
  });
}

template <typename Number>
void encode_elements(DType dtype, const Number* numbers, size_t count, std::byte* packed) {
  with_storage_type(dtype, [&](auto element) {
    for (size_t i = 0; i < count; ++i) {
      element = convert<decltype(element)>(numbers[i]);
      std::memcpy(packed + (i * sizeof element), &element, sizeof element);
    }
  });
}

template void decode_elements(DType, const std::byte*, size_t, double*);
template void decode_elements(DType, const std::byte*, size_t, float*);
template void decode_elements(DType, const std::byte*, size_t, int64_t*);
template void encode_elements(DType, const double*, size_t, std::byte*);
template void encode_elements(DType, const float*, size_t, std::byte*);
template void encode_elements(DType, const int64_t*, size_t, std::byte*);

}  // namespace onnxfit
