#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "driver/fitting.hpp"
#include "io/output_folder.hpp"
#include "partition/plan.hpp"

namespace onnxfit {

/// All that goes into an output folder, in memory.
struct OutputBundle {
  Plan plan;
  /// One for each of the plan's. A single stage is the whole model.
  std::vector<FileModel> stages;
  /// Makes the whole model, once the stages are out of memory. Empty beside a single stage.
  std::function<FileModel()> whole;
  /// What the user's command refused, by file name.
  std::map<std::string, FileModel> reproducers;
  /// Other files, by their path in the folder.
  std::map<std::string, Bytes> files;
  /// Writes files that are too large for that, and gives their paths. May be empty.
  std::function<Strings(const OutputFolder&)> write_more;
};

/// Device stages are written at the device's opset, and the rest at the model's. `fitting` must outlive the result.
/// `expendable` is its model, if a single stage may take that over.
OutputBundle export_stages(const Fitting& fitting, const NamedTensors& defaults, const Target& target,
                           const Request& request, CanonicalModel* expendable = nullptr);
/// The same for a model that was cut as written.
OutputBundle copy_stages(const FileModel& written, const NamedTensors& defaults, const Partition& partition,
                         const Request& request);

}  // namespace onnxfit
