#pragma once

#include <map>
#include <string>
#include <vector>

#include "driver/request.hpp"
#include "io/output_folder.hpp"
#include "report/report.hpp"

namespace onnxfit {

/// All that goes into an output folder, in memory. Models are as written.
struct OutputBundle {
  Plan plan;
  /// One for each of the plan's. A lone stage is the whole model.
  std::vector<FileModel> stages;
  /// Absent beside a lone stage.
  std::optional<FileModel> whole;
  /// What the user's command refused, by file name.
  std::map<std::string, FileModel> reproducers;
  /// Other files, by their path in the folder.
  std::map<std::string, Bytes> files;
};

/// Device stages are written at the device's opset, and the rest at the model's.
OutputBundle export_stages(const Fitting& fitting, const NamedTensors& defaults, const Target& target,
                           const Request& request);
/// The same for a model that was cut as written.
OutputBundle copy_stages(const FileModel& written, const NamedTensors& defaults, const Partition& partition,
                         const Request& request);

/// Runs the chain of stages beside the original, unless the request says not to.
Verification verify_bundle(const FileModel& original, const OutputBundle& bundle, const Backend& backend,
                           const Request& request, const NamedTensors& samples);

/// The user's files, which no output may replace.
Strings input_files(const Source& source, const Strings& data_files, const Request& request);
/// All at once or not at all, with the report's verdict. The report gets a note if an earlier result was set aside.
void write_bundle(OutputFolder& folder, const OutputBundle& bundle, const std::string& html, Report& report);

}  // namespace onnxfit
