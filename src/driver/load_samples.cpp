#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "base/numbers.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "driver/parse_arguments.hpp"
#include "driver/request.hpp"
#include "io/arrays.hpp"
#include "io/images.hpp"
#include "io/stacks.hpp"
#include "partition/default_inputs.hpp"
#include "runtime/pipeline_arrays.hpp"

namespace onnxfit {
namespace {

bool contains(const Strings& names, const std::string& name) { return std::ranges::find(names, name) != names.end(); }

/// Gathers arrays under the names of the inputs that they are for.
class SampleSet {
 public:
  SampleSet(InputNames inputs, ImageOptions images)
      : inputs_(std::move(inputs.required)),
        optional_(std::move(inputs.optional)),
        types_(std::move(inputs.types)),
        images_(std::move(images)) {}

  /// `hint` is a file's stem, which may name the input.
  void add(const std::string& name, const Tensor& data, const std::string& hint = {}) {
    const std::string input = takes(name) ? name : unnamed_input(name, hint);
    if (!samples.emplace(input, data).second) fail("data was given twice for input {}", in_quotes(input));
  }

  /// Exporters leave a test tensor's name empty or stale, and then its file's number tells the input.
  void add_test_input(const NamedFile& file) {
    const TestInput input = read_test_input(file.path);
    if (!file.name.empty()) return add(file.name, input.elements);
    if (takes(input.name)) return add(input.name, input.elements);
    if (input.position && *input.position >= inputs_.size()) {
      fail("{} is for input number {}, but the model takes {}", in_quotes(file.path), *input.position,
           count_of(inputs_.size(), "input"));
    }
    add(input.position ? inputs_[*input.position] : "", input.elements, file_stem(file.path));
  }

  void add_archive(const NamedFile& file, Strings& notes) {
    const NamedTensors arrays = read_npz(file.path);
    Strings others;
    for (const auto& [name, data] : arrays) {
      if (file.name.empty() ? takes(name) : name == file.name) {
        add(name, data);
      } else {
        others.push_back(name);
      }
    }
    if (others.size() < arrays.size()) {
      if (others.empty() || !file.name.empty()) return;
      notes.push_back(
          fmt::format("Ignored in {}, as no input has that name: {}.", file_name_of(file.path), quoted_list(others)));
    } else if (arrays.size() == 1 && (!file.name.empty() || arrays.contains("arr_0"))) {
      add(file.name, arrays.begin()->second, file_stem(file.path));
    } else {
      fail("{} holds {}, but the model takes {}", in_quotes(file.path),
           others.empty() ? "no arrays" : quoted_list(others), quoted_list(inputs_, 8));
    }
  }

  void add_path(const NamedFile& file, Strings& notes) {
    if (is_folder(file.path)) {
      add_folder(file, notes);
    } else if (lower_case(file.path).ends_with(".pb")) {
      add_test_input(file);
    } else if (lower_case(file.path).ends_with(".npz")) {
      add_archive(file, notes);
    } else if (is_image_file(file.path)) {
      const std::string input = takes(file.name) ? file.name : unnamed_input(file.name, file_stem(file.path));
      add(input, read_image(file.path, types_[input], images_));
    } else {
      add(file.name, read_npy(file.path), file_stem(file.path));
    }
  }

  /// It holds one run's inputs, as a test_data_set or as files with their names, or else one sample in each entry.
  void add_folder(const NamedFile& folder, Strings& notes) {
    const Strings paths = sample_files(folder.path);
    if (is_test_input_file(paths.front()) && !folder.name.empty())
      fail("the folder {} gives all inputs, so it takes no name", in_quotes(folder.path));
    const auto is_one_input = [&](const std::string& path) {
      return is_test_input_file(path) || (folder.name.empty() && takes(file_stem(path)));
    };
    if (paths.size() == 1 || std::ranges::all_of(paths, is_one_input)) {
      for (const std::string& path : paths) add_path({folder.name, path}, notes);
      return;
    }
    const auto load = [empty = SampleSet({inputs_, optional_, types_}, images_), paths, name = folder.name](size_t i) {
      SampleSet one = empty;
      Strings unheard;
      one.add_path({name, paths[i]}, unheard);
      return one.samples;
    };
    const auto describe = [](const NamedTensors& sample) {
      Strings parts;
      for (const auto& [name, data] : sample)
        parts.push_back(fmt::format("{} as {}{}", in_quotes(name), dtype_name(data.dtype()), list_text(data.dims())));
      return join(parts, ", ");
    };
    // All are read once now, so that a bad one is named before the work begins.
    const NamedTensors first = load(0);
    for (size_t i = 1; i < paths.size(); ++i) {
      report_progress(fmt::format("checking sample {} of {}", i + 1, paths.size()));
      if (const std::string own = describe(load(i)); own != describe(first))
        fail("{} gives {}, but {} gives {}", in_quotes(paths[i]), own, in_quotes(paths.front()), describe(first));
    }
    for (const auto& [name, data] : first) {
      if (data.dtype() == DType::string || data.size() == 0)
        fail("a folder cannot give strings or empty arrays, as for {}; use one array", in_quotes(name));
      add(name, stacked(data, paths.size(), [load, name](size_t i) { return load(i).at(name); }));
    }
  }

  NamedTensors samples;

 private:
  [[nodiscard]] bool takes(const std::string& name) const {
    return contains(inputs_, name) || contains(optional_, name);
  }

  [[nodiscard]] std::string unnamed_input(const std::string& name, const std::string& hint) const {
    if (name.empty() && contains(optional_, hint)) return hint;
    if (inputs_.empty()) fail("data was given, but the model has no inputs");
    if (!name.empty()) {
      fail("data was given for {}, but the model takes {}{}", in_quotes(name), quoted_list(inputs_, 8),
           did_you_mean(name, inputs_));
    }
    if (inputs_.size() == 1) return inputs_.front();
    if (contains(inputs_, hint)) return hint;
    fail("the model takes {}: say which of them the data is for, as in --input {}", quoted_list(inputs_, 8),
         printable(shell_word(inputs_.front() + "=data.npy")));
  }

  Strings inputs_;
  Strings optional_;
  std::map<std::string, Type> types_;
  ImageOptions images_;
};

std::vector<double> image_numbers(const std::string& text, std::string_view flag) {
  std::vector<double> numbers;
  for (const std::string& word : split_text(text, ", ")) {
    const std::optional<double> number = parse_number<double>(word);
    if (!number || !std::isfinite(*number)) fail("{} takes numbers between commas, not {}", flag, in_quotes(text));
    numbers.push_back(*number);
  }
  return numbers;
}

ImageOptions image_options(const Options& options) {
  ImageOptions images{options.image_resize, image_numbers(options.image_mean, "--image-mean"),
                      image_numbers(options.image_scale, "--image-scale"), options.image_bgr};
  if (!contains({"", "stretch", "crop", "letterbox"}, images.resize))
    fail("--image-resize is stretch, crop or letterbox, not {}", in_quotes(images.resize));
  if (std::ranges::count(images.scale, 0) > 0) fail("pixels are divided by --image-scale, so it cannot be 0");
  return images;
}

}  // namespace

InputNames input_names(const FileModel& model, const Pins& pins) {
  InputNames names;
  for (const Value* input : model.graph->inputs()) {
    names.required.push_back(input->name);
    Type& type = names.types[input->name] = input->type;
    const auto sizes = pins.shapes.find(pins.shapes.contains("") ? "" : input->name);
    for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
      Dim& size = (*type.shape)[axis];
      if (pins.dims.contains(size.text())) size = pins.dims.at(size.text());
      if (sizes != pins.shapes.end() && axis < sizes->second.size() && sizes->second[axis] >= 0)
        size = sizes->second[axis];
    }
  }
  for (const auto& [name, elements] : default_values(model)) names.optional.push_back(name);
  return names;
}

NamedTensors load_samples(const Options& options, const InputNames& inputs, Strings& notes) {
  SampleSet set(inputs, image_options(options));
  for (const auto& [name, data] : to_tensors(options.inputs)) set.add(name, data);
  for (const std::string& typed : options.input_files) set.add_path(parse_named_file(typed), notes);
  return std::move(set.samples);
}

}  // namespace onnxfit
