#include "driver/request.hpp"

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "confirm/runner.hpp"
#include "driver/defaults.hpp"
#include "driver/parse_arguments.hpp"
#include "io/files.hpp"
#include "io/onnx_file.hpp"
#include "io/test_data.hpp"
#include "target/profile_source.hpp"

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

FileModel Source::read(Strings* data_files) const { return bytes ? parse_model(*bytes) : read_model(path, data_files); }

void validate(const Request& request) {
  if (request.tolerance && !(std::isfinite(*request.tolerance) && *request.tolerance >= 0)) {
    fail("the tolerance must be a finite number, 0 or more, but is {}", *request.tolerance);
  }
  if (request.max_device_stages.value_or(1) < 1) fail("at least one device stage must be allowed");
  if (request.max_rounds.value_or(1) < 1) fail("at least one round must be allowed");
  if (!request.confirm && (request.timeout || request.max_rounds)) fail("--timeout and --max-rounds need --confirm");
  if (!request.python.empty() && request.confirm != confirm::vendor_command) fail("--python needs --confirm vendor");
}

Strings override_words(const TargetOverrides& overrides) {
  Strings words;
  for (const std::string& ops : overrides.allow) words.insert(words.end(), {"--allow", ops});
  for (const std::string& ops : overrides.deny) words.insert(words.end(), {"--deny", ops});
  if (overrides.opset) words.insert(words.end(), {"--opset", std::to_string(*overrides.opset)});
  if (overrides.max_rank) words.insert(words.end(), {"--max-rank", std::to_string(*overrides.max_rank)});
  if (overrides.host_fallback) words.emplace_back(*overrides.host_fallback ? "--host-fallback" : "--no-host-fallback");
  return words;
}

Target load_target(const std::string& spec, const TargetOverrides& overrides, const Model& model) {
  TargetOverrides parsed = overrides;
  parsed.deny = parse_operators(overrides.deny);
  parsed.allow = parse_operators(overrides.allow);
  // An empty list would allow everything.
  if (parsed.allow.empty() && !overrides.allow.empty())
    fail("--allow {} names no operator", quoted_list(overrides.allow));
  return Target::load(spec, parsed, &model);
}

FittingOptions fitting_options(const Request& request) {
  return {.approximate = request.approximate,
          .partition = {.max_device_stages = request.max_device_stages, .maximal_cut = request.maximal_cut},
          .rules = request.rules,
          .precision = request.precision};
}

Strings files_read(const Request& request) {
  Strings files;
  for (const std::string& typed : request.samples.files) files.push_back(parse_named_file(typed).path);
  for (const Strings* words : {&request.overrides.deny, &request.overrides.allow}) {
    for (const std::string& word : *words) {
      if (const std::optional<std::string> path = operator_list_path(word)) files.push_back(*path);
    }
  }
  for (const ProfileSource& profile : profile_chain(request.target)) {
    if (!profile.builtin) files.push_back(profile.path);
  }
  return files;
}

InputNames input_names(const FileModel& model) {
  InputNames names;
  for (const Value* input : model.graph->inputs()) names.required.push_back(input->name);
  for (const auto& [name, elements] : default_values(model)) names.optional.push_back(name);
  return names;
}

NamedTensors load_samples(const SampleSources& sources, const InputNames& inputs, Strings& notes) {
  SampleSet set(inputs);
  for (const auto& [name, data] : sources.arrays) set.add(name, data);
  for (const std::string& typed : sources.files) {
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
