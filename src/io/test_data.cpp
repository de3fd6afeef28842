#include "io/test_data.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/tensor_reader.hpp"

namespace onnxfit {
namespace {

std::optional<size_t> position_of(const std::string& path) {
  constexpr std::string_view prefix = "input_";
  const std::string name = lower_case(file_name_of(path));
  if (!name.starts_with(prefix)) return std::nullopt;
  size_t position = 0;
  const auto [rest, error] = std::from_chars(name.data() + prefix.size(), name.data() + name.size(), position);
  return error == std::errc() && std::string_view(rest) == ".pb" ? std::optional(position) : std::nullopt;
}

}  // namespace

TestInput read_test_input(const std::string& path) {
  const Bytes file = map_file(path);
  refuse_lfs_pointer(file, path);
  try {
    TensorReader::Initializer tensor = TensorReader(file, std::nullopt).read(as_text(file));
    return {std::string(tensor.name), position_of(path), std::move(tensor.elements)};
  } catch (const LimitError&) {
    throw;
  } catch (const Error& error) {
    fail("cannot read {} as an ONNX tensor: {}", in_quotes(path), error.what());
  }
}

std::vector<std::string> test_input_files(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (position_of(entry.path())) paths.push_back(entry.path());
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
