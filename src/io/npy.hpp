#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ir/tensor.hpp"

// NumPy's .npy format, in memory. Bad data throws `Error`.
namespace onnxfit {

/// Little-endian elements in C order stay where they are.
Tensor decode_npy(const Bytes& file);
/// The size of the whole file, from a beginning that holds its header.
uint64_t npy_size(std::string_view beginning);
inline constexpr size_t longest_npy_header = size_t{1} << 16U;

/// For a file whose elements are written by themselves.
std::string npy_header(DType dtype, const Ints& dims);

struct NpyParts {
  std::string header;
  Bytes elements;
};
/// Types that NumPy lacks, such as bfloat16, are written as float32 where they convert.
NpyParts encode_npy(const Tensor& tensor);

}  // namespace onnxfit
