#pragma once

#include <map>
#include <string>

#include "ir/tensor.hpp"

namespace onnxfit {

using NamedTensors = std::map<std::string, Tensor>;

/// NumPy's files. Bad ones throw `Error`; a file is written whole or not at all.
Tensor read_npy(const std::string& path);
NamedTensors read_npz(const std::string& path);
/// The same from memory.
NamedTensors decode_npz(const Bytes& file);
void write_npy(const Tensor& tensor, const std::string& path);
void write_npz(const NamedTensors& tensors, const std::string& path);

}  // namespace onnxfit
