#pragma once

#include <map>
#include <optional>
#include <string>

#include "verify/branches.hpp"
#include "verify/diagnosis.hpp"
#include "verify/sample_results.hpp"

namespace onnxfit::verification {

/// In multiply-adds: about a tenth of a second on one core.
inline constexpr double work_budget = 2e9;
/// Past this, only what is indispensable is run.
inline constexpr double heavy_work = 50 * work_budget;

/// Thrown when no sample of the pair can be compared.
struct CannotRun {
  std::string cause;
};

/// "one sample takes 9 GB, over the limit ...".
std::string memory_text(std::string_view amount);

/// Runs both sides on one sample at a time, and adds what it finds to the results.
class SampleRunner {
 public:
  /// How the original has failed.
  struct Failures {
    /// The first cause.
    std::string refusal;
    std::string out_of_memory;
    int crashes = 0;
    bool hangs = false;
    bool lacks_memory = false;
  };

  /// `branches` are those to look out for. With `checks_validity`, ONNX's checker judges a pair that does not load.
  SampleRunner(const ModelPair& pair, SampleResults& results, Branches branches, bool checks_validity);

  Failures failures;

  /// Whether the original took the sample.
  bool run(Sample& sample);
  /// Frees both sides' sessions.
  void unload();

  [[nodiscard]] const Branches& taken_branches() const { return taken_; }
  [[nodiscard]] const Branches& missed_branches() const { return missed_; }
  /// So far, in multiply-adds.
  [[nodiscard]] double work() const { return work_; }
  /// The most that a run of the original has held.
  [[nodiscard]] size_t peak_bytes() const { return peak_bytes_; }

 private:
  void load(const Reference& reference);
  void refuse_if_invalid();
  std::optional<NamedTensors> run_original(Sample& sample);
  std::optional<NamedTensors> run_fitted(const Sample& sample, SampleResults& results);

  const ModelPair& pair_;
  SampleResults& results_;
  bool checks_validity_;

  std::optional<Chain> original_;
  std::optional<Chain> fitted_;
  Strings watched_;
  int threads_ = 1;

  std::map<Branch, std::string> branch_counts_;
  Branches missed_;
  Branches taken_;
  double work_ = 0;
  size_t peak_bytes_ = 0;
};

/// The first `arbitrary_result` of the original on this sample, or "". It takes one run.
std::string arbitrary_step(const ModelPair& pair, const Sample& sample);

}  // namespace onnxfit::verification
