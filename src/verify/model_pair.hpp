#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "verify/chain.hpp"
#include "verify/reference.hpp"
#include "verify/verify.hpp"

namespace onnxfit::verification {

/// The original and the fitted stages, matched up by name.
class ModelPair {
 public:
  ModelPair(const FileModel& written, Models fitted, const VerifyOptions& settings);

  const FileModel& original;
  /// The fitted model as it was given, and as it runs.
  const Models given_stages;
  Models stages;
  const VerifyOptions& options;
  /// The original, with the pins and with the sizes that the fitted model fixes.
  FileModel pinned;
  /// The pinned inputs' values.
  NamedTensors pinned_values;
  /// The defaults of the inputs that have one on both sides. `pinned` and `stages` take them as plain inputs.
  NamedTensors defaults;
  /// Why the two interfaces cannot be compared; empty if they can.
  std::string mismatch;
  Strings notes;

  /// Whether `feeds` has all inputs that have no default.
  [[nodiscard]] bool is_complete(const NamedTensors& feeds) const;
  [[nodiscard]] bool is_random() const { return is_random_; }

  /// The original for the runtime: without the sizes that its file claims for inner tensors.
  [[nodiscard]] FileModel runnable(const Reference& reference) const;
  [[nodiscard]] Chain chain(const Models& models, Taps taps, int threads) const;

  /// Whether a difference in an inner tensor is a fault by itself.
  [[nodiscard]] bool inner_tensors_decide() const;
  /// False for what depends on random numbers that the two sides do not draw alike.
  [[nodiscard]] bool is_comparable(const Reference& reference, const std::string& name) const;
  [[nodiscard]] Tolerance tolerance(const Reference& reference, const std::string& name, bool is_output,
                                    bool is_extreme) const;

  /// Inner tensors that both sides compute, in order, and within a budget. Small ones come first in that, then
  /// those that jump, then rewritten ones. One of unknown size counts as `unknown_bytes`.
  [[nodiscard]] Strings shared_tensors(const Reference& reference, double bytes, double unknown_bytes) const;
  /// Whether both sides compute a tensor with one operator, from operands of the same names.
  [[nodiscard]] bool has_same_operator(const Reference& reference, const std::string& name) const;
  /// The nodes and rules between a tensor and the nearest `trusted` ones before it.
  [[nodiscard]] Verification::Blame blame(const std::string& tensor, const Strings& trusted) const;

 private:
  struct Computed {
    const FileModel* stage;
    const Value* value;
  };
  void open_defaults();
  void match_inputs();
  void match_input(const Value& theirs, Value& own);

  /// Copies of the stages, if they had to change.
  std::vector<FileModel> own_stages_;
  std::unordered_map<std::string, Computed> computed_;
  bool same_random_numbers_;
  bool is_random_;
};

/// Whether no tensor can have both types.
bool types_conflict(const Type& a, const Type& b);
/// The least change before it can make it jump.
bool is_discontinuous(const Value& value);
/// The size of those of the named tensors that inference has one for.
double bytes_of(const Strings& names, const Reference& reference);

}  // namespace onnxfit::verification
