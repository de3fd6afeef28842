#include <algorithm>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "driver/parse_arguments.hpp"
#include "driver/request.hpp"
#include "io/files.hpp"
#include "io/test_data.hpp"
#include "partition/default_inputs.hpp"
#include "runtime/pipeline_arrays.hpp"

namespace onnxfit {
namespace {

bool contains(const Strings& names, const std::string& name) { return std::ranges::find(names, name) != names.end(); }

/// Gathers arrays under the names of the inputs that they are for.
class SampleSet {
 public:
  explicit SampleSet(const InputNames& inputs) : inputs_(inputs.required), optional_(inputs.optional) {}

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

  const Strings& inputs_;
  const Strings& optional_;
};

}  // namespace

InputNames input_names(const FileModel& model) {
  InputNames names;
  for (const Value* input : model.graph->inputs()) names.required.push_back(input->name);
  for (const auto& [name, elements] : default_values(model)) names.optional.push_back(name);
  return names;
}

NamedTensors load_samples(const Options& options, const InputNames& inputs, Strings& notes) {
  SampleSet set(inputs);
  for (const auto& [name, data] : to_tensors(options.inputs)) set.add(name, data);
  for (const std::string& typed : options.input_files) {
    const NamedFile file = parse_named_file(typed);
    if (is_folder(file.path)) {
      if (!file.name.empty()) fail("the folder {} gives all inputs, so it takes no name", in_quotes(file.path));
      for (const std::string& path : test_input_files(file.path)) set.add_test_input({"", path});
    } else if (lower_case(file.path).ends_with(".pb")) {
      set.add_test_input(file);
    } else if (lower_case(file.path).ends_with(".npz")) {
      set.add_archive(file, notes);
    } else {
      set.add(file.name, read_npy(file.path), file_stem(file.path));
    }
  }
  return std::move(set.samples);
}

}  // namespace onnxfit
