#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "graph/model.hpp"
#include "shapes/pins.hpp"
#include "verify/compare.hpp"

namespace onnxfit::verification {

/// What verification needs to know about one of the original's values.
struct Traits {
  /// It depends on the elements of an input, not only on sizes and constants.
  bool varies = false;
  bool random = false;
  /// What rounding explains, from the narrowest type on the way to it.
  Tolerance tolerance;
};

/// The original as inference sees it, at the sizes of some samples.
class Survey {
 public:
  /// Knows nothing: for a model that ONNX Runtime may run although onnxfit cannot read its meaning.
  Survey() = default;
  /// Nothing if inference refuses the model or the pins.
  static std::optional<Survey> of(const Model& written, const Pins& pins = {});

  [[nodiscard]] const Model& lifted() const { return lifted_; }
  /// A value of the main graph, or null.
  [[nodiscard]] const Value* find(const std::string& name) const;
  [[nodiscard]] Traits traits(const std::string& name) const;

  /// The time of one run, in multiply-adds.
  [[nodiscard]] double work() const { return work_; }
  /// The most that one run's tensors take at a time, weights apart.
  [[nodiscard]] double peak_bytes() const { return peak_bytes_; }

 private:
  void derive_traits(const Graph& graph);
  void measure();

  Model lifted_;
  std::unordered_map<std::string, const Value*> values_;
  std::unordered_map<std::string, Traits> traits_;
  double work_ = 0;
  double peak_bytes_ = 0;
};

/// Its result is good to an absolute error only, because it is computed around a limit such as 1.
bool is_saturating(const Node& node);

}  // namespace onnxfit::verification
