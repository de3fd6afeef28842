#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "ir/model.hpp"
#include "numerics/compare.hpp"
#include "ops/pins.hpp"

namespace onnxfit::verification {

/// What verification needs to know about one of the original's values.
struct ValueProperties {
  /// It depends on the elements of an input, not only on sizes and constants.
  bool varies = false;
  bool random = false;
  /// What rounding explains, from the narrowest type on the way to it. Its absolute part is for the functions that a
  /// rule of the `absolute` class may replace, so it does not hold for an output.
  Tolerance tolerance;
  /// The absolute error of ONNX Runtime's own result, where that is a probability or its logarithm.
  double runtime_error = 0;
  /// Only views, comparisons, logic and Where lie between the inputs and it, and those are defined for NaN.
  bool is_selected = true;
  /// A comparison or a Where is among them.
  bool is_guarded = false;
};

/// The original as inference sees it, at the sizes of some samples.
class Reference {
 public:
  /// Knows nothing: for a model that ONNX Runtime may run although onnxfit cannot read its meaning.
  Reference() = default;
  /// Nothing if inference refuses the model or the pins.
  static std::optional<Reference> of(const FileModel& written, const Pins& pins = {});

  [[nodiscard]] const CanonicalModel& imported() const { return imported_; }
  /// An input of the main graph or any node's result, or null.
  [[nodiscard]] const Value* find(const std::string& name) const;
  [[nodiscard]] ValueProperties properties(const std::string& name) const;
  /// Whether some value `is_guarded`.
  [[nodiscard]] bool has_guards() const;

  /// The time of one run, in multiply-adds. `allocated`, from a real run, makes up for sizes that depend on data.
  [[nodiscard]] double work(size_t allocated = 0) const;
  /// The most that one run's tensors take at a time, weights apart.
  [[nodiscard]] double peak_bytes() const { return peak_bytes_; }
  [[nodiscard]] double weight_bytes() const { return weight_bytes_; }
  [[nodiscard]] bool has_unknown_sizes() const { return unknown_sizes_ > 0 || !is_inferred_; }
  /// False if it knows nothing.
  [[nodiscard]] bool is_inferred() const { return is_inferred_; }
  /// The mean size of the tensors that inference has no size for, in a run that `allocated` this much.
  [[nodiscard]] double mean_unknown_bytes(size_t allocated) const;

 private:
  void derive_properties(const Graph& graph);
  void measure();

  CanonicalModel imported_;
  bool is_inferred_ = false;
  std::unordered_map<std::string, const Value*> values_;
  std::unordered_map<std::string, ValueProperties> properties_;
  double work_ = 0;
  double peak_bytes_ = 0;
  double weight_bytes_ = 0;
  double known_bytes_ = 0;
  size_t unknown_sizes_ = 0;
};

}  // namespace onnxfit::verification
