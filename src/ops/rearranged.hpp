#pragma once

#include "ops/geometry.hpp"
#include "ops/strided.hpp"

namespace onnxfit {

/// Where the elements of a Transpose's or a Slice's result lie in an operand of shape `dims`.
Strides permuted_layout(const Ints& dims, const Ints& perm);
Strides sliced_layout(const Ints& dims, const std::vector<SliceAxis>& slices);

/// The elements of `source` that `from` addresses, as a piecewise tensor of shape `dims`.
Tensor rearranged(const Tensor& source, const Ints& dims, const Strides& from);
Tensor broadcast_to(const Tensor& source, const Ints& dims);

}  // namespace onnxfit
