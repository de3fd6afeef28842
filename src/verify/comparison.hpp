#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "verify/sample_runner.hpp"
#include "verify/test_data.hpp"

namespace onnxfit::verification {

/// Chooses the samples on which a pair is run: the user's, and seeded ones, as many as the model's weight allows.
class Comparison {
 public:
  /// A part of a model, or a model with a forced branch, is known to work only at usual sizes.
  enum class Extent : uint8_t { whole, part };

  /// Throws `Error` for a sample that does not suit the original, and `OutOfMemory`.
  Comparison(const ModelPair& pair, Extent extent);

  [[nodiscard]] Verification result() { return results_.conclude(data_text()); }
  [[nodiscard]] const Reference& reference() const { return general_; }
  [[nodiscard]] const Branches& taken_branches() const { return runner_.taken_branches(); }
  /// Those that no sample took.
  [[nodiscard]] const Branches& missed_branches() const { return runner_.missed_branches(); }
  /// Why no sample could be compared; empty if one was.
  [[nodiscard]] const std::string& obstacle() const { return obstacle_; }
  [[nodiscard]] bool lacks_memory() const { return runner_.failures.lacks_memory; }

 private:
  /// A sample before it has sizes.
  struct Order {
    Draw draw;
    Sample::Kind kind = Sample::Kind::typical;
    /// The user's data for some inputs or all.
    NamedTensors given;
    bool keeps_defaults = true;
    /// If the original refuses it, other integers are tried.
    bool may_adapt = true;
  };

  void take_given_samples();
  void take_seeded_samples();
  void seek_branches();
  void vary_sizes_in_branches();
  void take_edge_samples();
  [[nodiscard]] bool may_seed() const;
  [[nodiscard]] bool wants_more() const;
  bool search_sizes(const Order& order, SizeKind kind);
  [[nodiscard]] const Reference* reference_at(const InputShapes& shapes);
  bool try_sizes(Order order, const InputShapes& shapes, const Reference& reference);
  [[nodiscard]] NamedTensors given_integers(const InputShapes& shapes) const;
  [[nodiscard]] bool fits_in_memory(const Reference& reference, const InputShapes& shapes, bool is_given);
  [[nodiscard]] RunLimits limits_for(const Order& order, const Reference& reference) const;
  void settle_failures();
  [[nodiscard]] std::string_view data_text() const;

  const ModelPair& pair_;
  const Graph& graph_;
  Extent extent_;
  SampleResults results_;
  std::vector<NamedTensors> given_;

  /// With dynamic sizes left open, and at each set of sizes.
  Reference general_;
  std::map<InputShapes, std::optional<Reference>> references_;
  std::map<SizeKind, InputShapes> accepted_;
  SampleRunner runner_;

  size_t given_samples_ = 0;
  size_t seeded_samples_ = 0;
  /// The samples that were the first to take some branch.
  std::vector<std::pair<Draw, InputShapes>> branch_entries_;
  std::vector<Draw> refused_draws_;
  std::string given_refusal_;
  int failed_searches_ = 0;
  std::string obstacle_;
};

}  // namespace onnxfit::verification
