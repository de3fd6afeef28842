#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "io/files.hpp"
#include "io/output_folder.hpp"
#include "partition/plan.hpp"

namespace onnxfit {

/// The output folder, for one result or for one at each size of --sizes. Those share a file of weights.
class Destination {
 public:
  Destination() = default;
  explicit Destination(Ints sizes) : sizes_(std::move(sizes)) {}

  /// As in `OutputFolder`. Later calls give the same folder.
  OutputFolder& open(const std::string& folder, Strings inputs);

  [[nodiscard]] bool is_shared() const { return !sizes_.empty(); }
  /// The name of one of the current result's files: "model.onnx", or "model-1.onnx" for a further size of 1.
  [[nodiscard]] std::string name_for(const std::string& file) const;
  void name_files(Plan& plan) const;
  void write(const FileModel& model, const std::string& file);
  /// Ends the current result. After the last, it writes plan.json and returns true.
  bool add(Plan plan);

 private:
  uint64_t store(const Tensor& tensor);

  Ints sizes_;
  std::optional<OutputFolder> folder_;
  std::vector<Plan> plans_;
  std::optional<NewFile> weights_;
  /// With their offsets, by a hash of their size and first bytes.
  std::unordered_multimap<size_t, std::pair<Tensor, uint64_t>> stored_;
};

}  // namespace onnxfit
