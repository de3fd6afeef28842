#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace onnxfit {

/// Element types, numbered as in ONNX's TensorProto.
enum class DType : uint8_t {
  undefined,
  float32,
  uint8,
  int8,
  uint16,
  int16,
  int32,
  int64,
  string,
  boolean,
  float16,
  float64,
  uint32,
  uint64,
  complex64,
  complex128,
  bfloat16,
  float8e4m3fn,
  float8e4m3fnuz,
  float8e5m2,
  float8e5m2fnuz,
  uint4,
  int4,
  float4e2m1,
  float8e8m0,
  uint2,
  int2,
};

/// Throws `Error` for a number that ONNX does not define.
DType dtype_from_onnx(int64_t number);
/// NumPy's spelling: "float32", "bool".
std::string_view dtype_name(DType type);
/// Also takes ONNX's "float" and "double".
std::optional<DType> parse_dtype(std::string_view name);

/// Bits per element; 0 for strings.
int bit_width(DType type);
/// float16, bfloat16, float32 or float64.
bool is_float(DType type);
/// Integers of 8 to 64 bits.
bool is_integer(DType type);
bool is_unsigned(DType type);
/// Floats, integers and bool: the types whose elements `Tensor` can convert.
bool is_arithmetic(DType type);

/// The finite extremes of an arithmetic type.
double lowest_value(DType type);
double highest_value(DType type);

}  // namespace onnxfit
