#include "io/arrays.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/images.hpp"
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

bool is_test_input_file(const std::string& path) { return position_of(path).has_value(); }

std::vector<std::string> sample_files(const std::string& folder) {
  std::vector<std::string> paths;
  std::vector<std::string> inputs;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(Path(folder), error); !error && entry != end(entry);
       entry.increment(error)) {
    const Path path = entry->path();
    const std::string name = lower_case(file_name_of(path));
    const bool is_set = is_folder(path) && path_exists(path / "input_0.pb");
    if (is_set || name.starts_with('.')) entry.disable_recursion_pending();
    const bool is_array =
        name.ends_with(".npy") || name.ends_with(".npz") || (name.ends_with(".pb") && !name.starts_with("output_"));
    if (name.starts_with('.') || !(is_set || is_array || is_image_file(name))) continue;
    (entry.depth() == 0 && position_of(path) ? inputs : paths).push_back(path);
  }
  if (error) fail("cannot read the folder {}: {}", in_quotes(folder), error.message());
  if (!inputs.empty()) paths = inputs;
  if (paths.empty())
    fail("the folder {} holds no input_0.pb, and no .npy, .npz, .pb, .jpg or .png files", in_quotes(folder));
  std::ranges::sort(paths);
  return paths;
}

}  // namespace onnxfit
