#pragma once

#include <optional>
#include <string>

#include "driver/fitting.hpp"
#include "io/arrays.hpp"
#include "onnxfit/pipeline.hpp"
#include "ops/pins.hpp"
#include "partition/plan.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// A model's file, or its bytes.
struct Source {
  std::string path;
  std::optional<Bytes> bytes;

  /// As in `read_model`.
  [[nodiscard]] FileModel read(Strings* data_files = nullptr) const;
};

/// The user's data. The name "" means the only input.
struct SampleSources {
  /// As typed: "x=x.npy", "x.npy", "data.npz", "x=input_0.pb" or "test_data_set_0".
  Strings files;
  NamedTensors arrays;
};

/// What the user asks for, from the command line, Python or C++.
struct Request {
  /// As in `Target::load`.
  std::string target;
  /// Its operator lists are as typed: see `parse_operators`.
  TargetOverrides overrides;
  Pins pins;
  SampleSources samples;

  bool approximate = false;
  bool maximal_cut = false;
  std::optional<int> max_device_stages;
  Layout boundary_layout = Layout::onnx;
  /// Overrides the profile's.
  std::optional<Precision> precision;

  /// A command that must accept each device stage, with its time limit in seconds and a cap on refits.
  std::optional<std::string> confirm;
  std::optional<double> timeout;
  std::optional<int> max_rounds;

  bool verify = true;
  std::optional<double> tolerance;
  /// Null for the built-in rules.
  const Rules* rules = nullptr;
  /// The interpreter for `confirm = "vendor"`, as in `prepare_runner`.
  std::string python;
  /// For `verify`: the provider that runs the device stages.
  PipelineOptions runtime;
};

/// Throws `Error` for a number that is out of range.
void validate(const Request& request);

/// The overrides as flags and their values, unquoted.
Strings override_words(const TargetOverrides& overrides);
Target load_target(const std::string& spec, const TargetOverrides& overrides, const Model& model);
FittingOptions fitting_options(const Request& request);

/// Every file that the request makes a command read: samples, operator lists and the chain of profiles.
Strings files_read(const Request& request);

struct InputNames {
  Strings required;
  /// Data for these is taken only under their names.
  Strings optional;
};

InputNames input_names(const FileModel& model);
/// The data by input name. Throws `Error` for a name that is no input's; an archive may hold
/// other arrays as well, which `notes` then mentions.
NamedTensors load_samples(const SampleSources& sources, const InputNames& inputs, Strings& notes);

}  // namespace onnxfit
