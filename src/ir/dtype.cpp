#include "ir/dtype.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "base/fail.hpp"

namespace onnxfit {
namespace {

enum class Family : uint8_t { other, real, signed_integer, unsigned_integer };

struct Description {
  std::string_view name;
  int bits;
  Family family;
};

constexpr std::array<Description, 27> descriptions = {{
    {"undefined", 0, Family::other},
    {"float32", 32, Family::real},
    {"uint8", 8, Family::unsigned_integer},
    {"int8", 8, Family::signed_integer},
    {"uint16", 16, Family::unsigned_integer},
    {"int16", 16, Family::signed_integer},
    {"int32", 32, Family::signed_integer},
    {"int64", 64, Family::signed_integer},
    {"string", 0, Family::other},
    {"bool", 8, Family::other},
    {"float16", 16, Family::real},
    {"float64", 64, Family::real},
    {"uint32", 32, Family::unsigned_integer},
    {"uint64", 64, Family::unsigned_integer},
    {"complex64", 64, Family::other},
    {"complex128", 128, Family::other},
    {"bfloat16", 16, Family::real},
    {"float8e4m3fn", 8, Family::other},
    {"float8e4m3fnuz", 8, Family::other},
    {"float8e5m2", 8, Family::other},
    {"float8e5m2fnuz", 8, Family::other},
    {"uint4", 4, Family::other},
    {"int4", 4, Family::other},
    {"float4e2m1", 4, Family::other},
    {"float8e8m0", 8, Family::other},
    {"uint2", 2, Family::other},
    {"int2", 2, Family::other},
}};

const Description& describe(DType type) { return descriptions.at(static_cast<size_t>(type)); }

}  // namespace

DType dtype_from_onnx(int64_t number) {
  if (number < 0 || number >= std::ssize(descriptions)) fail("element type {} is not one that ONNX defines", number);
  return static_cast<DType>(number);
}

std::string_view dtype_name(DType type) { return describe(type).name; }

std::optional<DType> parse_dtype(std::string_view name) {
  if (name == "float") return DType::float32;
  if (name == "double") return DType::float64;
  for (size_t number = 1; number < descriptions.size(); ++number) {
    if (descriptions.at(number).name == name) return static_cast<DType>(number);
  }
  return std::nullopt;
}

int bit_width(DType type) { return describe(type).bits; }
bool is_float(DType type) { return describe(type).family == Family::real; }
bool is_unsigned(DType type) { return describe(type).family == Family::unsigned_integer; }
bool is_integer(DType type) { return is_unsigned(type) || describe(type).family == Family::signed_integer; }
bool is_arithmetic(DType type) { return is_float(type) || is_integer(type) || type == DType::boolean; }

double lowest_value(DType type) {
  if (is_float(type)) return -highest_value(type);
  if (is_unsigned(type) || type == DType::boolean || type == DType::uint4 || type == DType::uint2) return 0;
  return -std::ldexp(1.0, bit_width(type) - 1);
}

double highest_value(DType type) {
  switch (type) {
    case DType::boolean:
      return 1;
    case DType::float16:
      return 65504;
    case DType::bfloat16:
      return 0x1.fep127;
    case DType::float32:
      return std::numeric_limits<float>::max();
    case DType::float64:
      return std::numeric_limits<double>::max();
    default:
      return std::ldexp(1.0, bit_width(type)) + lowest_value(type) - 1;
  }
}

}  // namespace onnxfit
