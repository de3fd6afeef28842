#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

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

// The test data of ONNX and its model zoo: folders such as test_data_set_0, with input_0.pb and so on.

struct TestInput {
  /// The TensorProto's own; often empty.
  std::string name;
  /// The N of input_N.pb: the input's position in the model.
  std::optional<size_t> position;
  Tensor elements;
};

/// Reads one TensorProto. Throws `Error`.
TestInput read_test_input(const std::string& path);
bool is_test_input_file(const std::string& path);
/// Sorted. A folder's input_N.pb files if it has any. Otherwise its arrays, images and test_data_set folders, also in
/// subfolders. Throws `Error` if it has none.
std::vector<std::string> sample_files(const std::string& folder);

}  // namespace onnxfit
