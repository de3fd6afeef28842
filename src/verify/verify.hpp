#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/arrays.hpp"
#include "ir/model.hpp"
#include "ops/pins.hpp"

namespace onnxfit {

struct VerifyOptions {
  /// The user's data, for some inputs or all. The rest is seeded.
  NamedTensors samples;
  /// What the fitted model assumes about the original's inputs.
  Pins pins;
  /// The relative error allowed; by default, what rounding explains.
  std::optional<double> tolerance;
  /// Approximate rules were applied.
  bool approximate = false;
  /// An inner tensor with the same name on both sides means the same thing, as in onnxfit's own
  /// results, so it must match too. Without this only the outputs decide.
  bool names_correspond = true;
};

struct Verification {
  enum class Status : uint8_t { matches, differs, not_verified };

  struct Output {
    std::string name;
    /// The worst relative error, over samples and channels.
    double error = 0;
    bool matches = true;
  };

  /// The first tensor that differs.
  struct Blame {
    std::string tensor;
    /// The user's nodes behind it, and the rules that replaced them.
    Strings nodes;
    Strings rules;
  };

  Status status = Status::not_verified;
  /// One sentence: what was compared, what differs, or why nothing could be proved.
  std::string summary;
  std::vector<Output> outputs;
  size_t samples = 0;
  size_t inner_tensors = 0;
  std::optional<Blame> blame;
  /// Weak spots of the proof, such as an output that was constant on all samples.
  Strings notes;
};

/// Compares `original`, as written, with `stages` run in order; a whole model is one stage.
/// Stages are as written too, and `lower` leaves them the origins that blame needs.
/// Throws `Error` for samples or pins that do not suit the original, and `LimitError` if a sample
/// would take too much memory.
Verification verify(const FileModel& original, const std::vector<const FileModel*>& stages,
                    const VerifyOptions& options);

}  // namespace onnxfit
