#pragma once

#include <cstddef>

#include "ir/tensor.hpp"
#include "ops/geometry.hpp"

namespace onnxfit {

/// Addresses elements of a buffer: element (i, j, ...) is at offset + i*strides[0] + j*strides[1] + ...
struct Strides {
  Ints strides;
  int64_t offset = 0;
};

Strides row_major(const Ints& dims);
/// Reads a tensor of shape `from` as if it were broadcast to `to`.
Strides broadcast_layout(const Ints& from, const Ints& to);

/// Copies a block of shape `dims` between two buffers of `width`-byte elements.
void copy_strided(const Ints& dims, size_t width, const std::byte* source, const Strides& from, std::byte* target,
                  const Strides& to);

/// Where the elements of a Transpose's or a Slice's result lie in an operand of shape `dims`.
Strides permuted_layout(const Ints& dims, const Ints& perm);
Strides sliced_layout(const Ints& dims, const std::vector<SliceAxis>& slices);

/// The elements of `source` that `from` addresses, as a piecewise tensor of shape `dims`.
Tensor rearranged(const Tensor& source, const Ints& dims, const Strides& from);
Tensor broadcast_to(const Tensor& source, const Ints& dims);

}  // namespace onnxfit
