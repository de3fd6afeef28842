#include "io/test_data.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/tensor_reader.hpp"

namespace onnxfit {
namespace {

std::optional<size_t> position_of(const std::string& path) {
  constexpr std::string_view prefix = "input_";
  const std::string name = lower_case(file_name_of(path));
  if (!name.starts_with(prefix) || !name.ends_with(".pb")) return std::nullopt;
  return parse_number<size_t>(name.substr(prefix.size(), name.rfind('.') - prefix.size()));
}

}  // namespace

TestInput read_test_input(const std::string& path) {
  const Bytes file = map_file(path);
  refuse_lfs_pointer(file, path);
  return naming_errors(fmt::format("cannot read {} as an ONNX tensor", in_quotes(path)), [&] {
    TensorReader::Initializer tensor = TensorReader(file, std::nullopt).read(as_text(file));
    return TestInput{std::string(tensor.name), position_of(path), std::move(tensor.elements)};
  });
}

std::vector<std::string> test_input_files(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(Path(folder), error)) {
    if (const Path path = entry.path(); position_of(path)) paths.push_back(path.text());
  }
  if (error) fail("cannot read the folder {}: {}", in_quotes(folder), error.message());
  if (paths.empty()) {
    fail("the folder {} holds no input_0.pb; name a test_data_set folder, or a .npy, .npz or .pb file",
         in_quotes(folder));
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace onnxfit
