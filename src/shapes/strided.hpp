#pragma once

#include <cstddef>

#include "graph/tensor.hpp"

namespace onnxfit {

/// Addresses elements of a buffer: element (i, j, ...) is at offset + i*strides[0] + j*strides[1] + ...
struct Layout {
  Ints strides;
  int64_t offset = 0;
};

Layout row_major(const Ints& dims);
/// Reads a tensor of shape `from` as if it were broadcast to `to`.
Layout broadcast_layout(const Ints& from, const Ints& to);

/// Copies a block of shape `dims` between two buffers of `width`-byte elements.
void copy_strided(const Ints& dims, size_t width, const std::byte* source, const Layout& from, std::byte* target,
                  const Layout& to);

}  // namespace onnxfit
