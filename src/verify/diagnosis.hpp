#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "verify/model_pair.hpp"
#include "verify/reference.hpp"

namespace onnxfit::verification {

/// An output that is further off than this is never called verified, whatever explains it.
inline constexpr double gross_error = 1e-2;
/// With fewer shared tensors, nothing shows that equal names in unrelated files mean the same.
inline constexpr size_t fewest_telling_steps = 8;

/// One run's inputs, and what is known about the original at their sizes.
struct Sample {
  enum class Kind : uint8_t {
    /// What the model is meant for, as far as we know.
    typical,
    /// Ordinary numbers at unusual sizes, or seeded data beside the user's.
    unusual,
    /// Numbers that the original may not be good for. What it turns into NaN or infinity is left out.
    extreme,
    /// It holds NaN and infinities. Only tensors that are `ValueProperties::is_guarded` count.
    non_finite,
  };

  NamedTensors feeds;
  const Reference* reference = nullptr;
  Kind kind = Kind::typical;
  RunLimits limits;
  bool is_seeded = false;
  int threads = 1;
  /// Of the original's run.
  MemoryUse memory;

  [[nodiscard]] bool counts(const std::string& name) const {
    return kind != Kind::non_finite || reference->properties(name).is_guarded;
  }
};

/// Without `blame`, the difference is rounding that the original itself amplifies: at a threshold, a tie or a
/// cancellation.
struct Diagnosis {
  /// The first tensor that is wrong, and who made it.
  std::optional<Verification::Blame> blame;
  std::string first_difference;
  std::map<std::string, std::string> wrong_outputs;

  /// The original gives other results when it runs again, as it does from reading outside a tensor.
  bool is_unrepeatable = false;
  /// The tensors that were compared with the original's own values going into each step.
  size_t steps = 0;
  /// Outputs whose indices differ, but pick equal elements.
  std::set<std::string> tied_outputs;
  /// The runs that it took.
  size_t runs = 0;
};

/// Finds out why the results of a sample differ. `outputs` is sorted. With `steps_only` it does not look for an error
/// that grows from step to step, which takes the most runs.
Diagnosis diagnose(const ModelPair& pair, const Sample& sample, const Strings& outputs, const NamedTensors& expected,
                   const NamedTensors& actual, bool steps_only);

struct Noise {
  /// Each odd one mirrors the even one before it, so between them they cross a near threshold.
  int variant = 0;
  /// Otherwise a result that ONNX Runtime itself gives only to an absolute error gets such noise too.
  bool relative_only = false;
  /// One factor for each result, which shows less but takes a tenth of the time.
  bool per_tensor = false;
};

/// The original, with seeded noise of a few roundings around each operator that rounds.
/// Its results show how much of a difference the original's own conditioning explains.
FileModel perturbed(const Reference& reference, const Noise& noise);

}  // namespace onnxfit::verification
