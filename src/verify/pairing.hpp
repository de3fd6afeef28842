#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "verify/chain.hpp"
#include "verify/survey.hpp"
#include "verify/verify.hpp"

namespace onnxfit::verification {

/// The original and the fitted stages, matched up by name.
class Pairing {
 public:
  Pairing(const Model& original, Models stages, const VerifyOptions& options);

  const Models stages;
  const VerifyOptions& options;
  /// The original, with the pins and with the sizes that the fitted model fixes.
  Model pinned;
  /// The pinned inputs' values.
  NamedTensors pinned_values;
  /// Why the two interfaces cannot be compared; empty if they can.
  std::string mismatch;
  Strings notes;

  /// The original for the runtime: without the sizes that its file claims for inner tensors.
  [[nodiscard]] Model runnable(const Survey& survey) const;
  [[nodiscard]] Chain chain(const Models& models, Taps taps, int threads) const;

  /// Whether a difference in an inner tensor is a fault by itself.
  [[nodiscard]] bool inner_tensors_decide() const;
  /// False for what depends on random numbers that the two sides do not draw alike.
  [[nodiscard]] bool is_comparable(const Survey& survey, const std::string& name) const;
  [[nodiscard]] Tolerance tolerance(const Survey& survey, const std::string& name, bool is_output, bool stress) const;

  /// Inner tensors that both sides compute, in order, and within a budget. Rewritten ones come first in that.
  [[nodiscard]] Strings shared_tensors(const Survey& survey, double bytes) const;
  /// The nodes and rules between a tensor and the nearest `trusted` ones before it.
  [[nodiscard]] Verification::Blame blame(const std::string& tensor, const Strings& trusted) const;

 private:
  struct Computed {
    const Model* stage;
    const Value* value;
  };
  void match_inputs();
  void match_input(const Value& theirs, Value& own);

  const Model& original_;
  std::unordered_map<std::string, Computed> computed_;
  bool same_random_numbers_;
};

}  // namespace onnxfit::verification
