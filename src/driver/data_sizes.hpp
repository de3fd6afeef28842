#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <unordered_set>

#include "driver/fitting.hpp"
#include "report/report.hpp"

// Sizes that depend on the inputs' elements, such as the length of synthesized speech. No pinned input settles them.
namespace onnxfit {

/// The main graph's tensors that have such a size, or that hold one, as a Shape's result does.
std::unordered_set<const Value*> data_sized_values(const Graph& graph);

/// The multiply-adds of a model's nodes. It goes by names, so it serves for copies of the model too.
class Work {
 public:
  /// If some work depends on the data, the model runs on the first of `feeds`. A failure is a note.
  Work(const CanonicalModel& model, const Feeds& feeds, Strings& notes);

  [[nodiscard]] double of(const Node& node) const;
  [[nodiscard]] DataSizes sizes_of(const Node& node) const;
  /// Counts the node in a `Coverage` or a `StageSummary`.
  void add_to(auto& total, const Node& node) const {
    total.multiply_adds += of(node);
    total.data_sizes = std::max(total.data_sizes, sizes_of(node));
  }
  [[nodiscard]] bool depends_on_data() const { return !data_sized_.empty(); }
  /// Of each tensor with dynamic sizes. Empty unless the model ran.
  [[nodiscard]] const std::map<std::string, Ints>& measured_dims() const { return dims_; }

 private:
  /// Nodes go by their first output.
  std::unordered_set<std::string> data_sized_;
  std::map<std::string, double> measured_;
  std::map<std::string, Ints> dims_;
};

/// Runs the model, and gives the sizes of the main graph's tensors that have dynamic ones. Throws `Error`.
std::map<std::string, Ints> measure_dims(const CanonicalModel& model, const NamedTensors& feed);

}  // namespace onnxfit
