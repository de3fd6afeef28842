#pragma once

#include <functional>

#include "ir/tensor.hpp"

// Samples along a leading axis, of which only one at a time need be in memory. Not for strings.
namespace onnxfit {

/// `count` tensors with the type and shape of `first`, which `load` gives whenever they are read.
Tensor stacked(const Tensor& first, size_t count, std::function<Tensor(size_t)> load);

/// The `index`th run of elements of that shape.
Tensor sample_of(const Tensor& stack, const Ints& dims, size_t index);

/// The elements in memory, without the original keeping them.
Tensor loaded(const Tensor& tensor);

}  // namespace onnxfit
