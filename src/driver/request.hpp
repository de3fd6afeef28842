#pragma once

#include <optional>
#include <string>

#include "io/arrays.hpp"
#include "onnxfit/options.hpp"
#include "ops/pins.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// A model's file, or its bytes.
struct Source {
  std::string path;
  std::optional<Bytes> bytes;

  /// As in `read_model`.
  [[nodiscard]] FileModel read(Strings* data_files = nullptr) const;
};

/// The user's options, checked.
struct Request : Options {
  /// Throws `Error` for an option that cannot be read, is out of range or needs another.
  explicit Request(Options options = {});

  /// All that the options pin, in whichever way they give it.
  Pins pins;
  std::map<std::string, Ints> inner_shapes;
};

/// The flags that narrow the target, and all that `fit` takes, with their values and unquoted.
Strings override_words(Options options);
Strings fit_words(const Request& request);

/// The target `spec`, as in `Target::load`, narrowed by the options.
Target load_target(const std::string& spec, const Options& options, const Model& model, std::string profile_text = {});

/// The user's files, which no output may replace: the model, samples, operator lists and the chain of profiles.
Strings input_files(const Source& source, Strings data_files, const Options& options);

struct InputNames {
  Strings required;
  /// Data for these is taken only under their names.
  Strings optional;
  /// What images become.
  std::map<std::string, Type> types;
};

InputNames input_names(const FileModel& model, const Pins& pins);
/// The options' data by input name. Throws `Error` for a name that is no input's; an archive may hold
/// other arrays as well, which `notes` then mentions.
NamedTensors load_samples(const Options& options, const InputNames& inputs, Strings& notes);

}  // namespace onnxfit
