#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/tensor.hpp"

// The test data of ONNX and its model zoo: folders such as test_data_set_0, with input_0.pb and so on.
namespace onnxfit {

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
