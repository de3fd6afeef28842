#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "verify/diagnosis.hpp"

namespace onnxfit::verification {

/// What the samples have shown so far, and what that amounts to.
class SampleResults {
 public:
  explicit SampleResults(const ModelPair& pair);

  /// Judges one sample's results, and looks into any difference: see `diagnose`. Returns the runs that this took, or
  /// nothing if the original does not repeat its own results.
  std::optional<size_t> add(const Sample& sample, const NamedTensors& expected, const NamedTensors& actual,
                            const Strings& watched, bool is_short_of_time);
  /// Ends the comparison with a result that needs no more samples.
  void close(Verification::Status status, std::string summary);
  void note(const std::string& text);

  [[nodiscard]] bool is_closed() const { return !result_.summary.empty(); }
  [[nodiscard]] size_t samples() const { return result_.samples; }
  /// Whether an output has not yet been seen to react to its inputs.
  [[nodiscard]] bool has_idle_output() const { return !idle_outputs().empty(); }
  /// `data` says where the samples came from.
  [[nodiscard]] Verification conclude(std::string_view data);

 private:
  struct Activity {
    Tensor first;
    /// It changed from one sample to another.
    bool reacted = false;
    bool had_contrast = false;
    size_t comparable_pairs = 0;
  };

  void observe(const std::string& name, const Tensor& expected, const ValueProperties& properties);
  void record(const Sample& sample, const Diagnosis& diagnosis, const std::map<std::string, Difference>& differences);
  [[nodiscard]] Verification::Output& output_of(const std::string& part);
  [[nodiscard]] std::string doubt(std::string_view data) const;
  void add_notes(std::string_view data);
  [[nodiscard]] Strings idle_outputs() const;

  const ModelPair* pair_;
  Verification result_;
  /// Of the outputs that depend on the inputs.
  std::map<std::string, Activity> activity_;
  std::set<std::string> matching_inner_;
  /// The first same-named inner tensor that differed, where that decides nothing.
  std::string doubtful_inner_;
  std::set<std::string> random_outputs_;
  std::set<std::string> amplified_outputs_;
  /// Outputs that rounding alone moves by a gross error, on typical data and on other data.
  std::set<std::string> unstable_outputs_;
  std::set<std::string> fragile_outputs_;
  size_t fragile_samples_ = 0;
  bool same_bits_ = true;
  size_t steps_ = 0;
};

/// Over the outputs.
double largest_error(const Verification& verification);

}  // namespace onnxfit::verification
