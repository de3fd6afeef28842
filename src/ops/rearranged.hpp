#pragma once

#include "ops/strided.hpp"

namespace onnxfit {

/// The elements of `source` that `from` addresses, as a piecewise tensor of shape `dims`.
Tensor rearranged(const Tensor& source, const Ints& dims, const Strides& from);
Tensor broadcast_to(const Tensor& source, const Ints& dims);

}  // namespace onnxfit
