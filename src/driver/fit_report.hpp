#pragma once

#include "driver/request.hpp"
#include "report/report.hpp"

// What `fit` finds out along the way, for its report.
namespace onnxfit {

/// With the verdict on the model before any rewrite.
Report start_report(const Source& source, const Request& request, const Target& target, const FileModel& original,
                    const CanonicalModel& imported);

/// Sets `needs_shapes` if static sizes would put more of the model on the device.
void suggest_shapes(Report& report, const Request& request, const Target& target, const FileModel& original,
                    const CanonicalModel& imported);

/// Also gives the report's stages their compile commands, which name files in the folder.
void set_folder(Report& report, const std::string& folder, const Partition& partition, const Target& target);

/// The report for report.html. The page moves with its folder, so it does not name it.
Report page_report(Report report, std::string target_label, const Partition& partition, const Target& target);

}  // namespace onnxfit
