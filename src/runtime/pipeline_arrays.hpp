#pragma once

#include "io/arrays.hpp"
#include "onnxfit/array.hpp"

// Between the public arrays and the library's tensors. Elements in aligned memory are shared.
namespace onnxfit {

Array to_array(const Tensor& tensor);
const Tensor& to_tensor(const Array& array);
Arrays to_arrays(const NamedTensors& tensors);
NamedTensors to_tensors(const Arrays& arrays);

}  // namespace onnxfit
