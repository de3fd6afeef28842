#pragma once

#include <map>
#include <optional>
#include <string>

#include "verify/pairing.hpp"

namespace onnxfit::verification {

/// One run's inputs, and what is known about the original at their sizes.
struct Sample {
  NamedTensors feeds;
  const Survey* survey = nullptr;
  bool stress = false;
};

struct Finding {
  enum class Verdict : uint8_t {
    /// Rounding, amplified by the original itself: at a threshold, a tie or a cancellation.
    rounding,
    fault,
    /// The original breaks down on this stress sample, so it shows nothing.
    void_sample,
    /// The difference starts where ONNX Runtime is known to depart from the specification.
    runtime_departs,
  };
  Verdict verdict = Verdict::rounding;
  /// For a fault: the outputs that are wrong, how the first tensor differs, and who made it.
  std::map<std::string, std::string> wrong_outputs;
  std::string first_difference;
  std::optional<Verification::Blame> blame;
  /// The tensors that were compared with the original's own values going into each step.
  size_t steps = 0;
};

/// Finds out why a sample's results differ. It takes about ten more runs.
Finding inquire(const Pairing& pairing, const Sample& sample, const Strings& outputs, int threads);

}  // namespace onnxfit::verification
