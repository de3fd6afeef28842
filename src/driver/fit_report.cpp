#include "driver/fit_report.hpp"

#include "driver/assume.hpp"
#include "driver/coverage.hpp"
#include "driver/defaults.hpp"
#include "driver/describe.hpp"
#include "partition/compile_command.hpp"
#include "partition/default_inputs.hpp"
#include "report/redact.hpp"

namespace onnxfit {

Report start_report(const Source& source, const Request& request, const Target& target, const FileModel& original,
                    const CanonicalModel& imported) {
  Report report{.command = Report::Command::fit,
                .model = summarize(source, original),
                .target = summarize(target, request.overrides)};
  (request.pins.empty() ? report.as_is : report.pinned) = coverage_as_is(imported, original.opset(), target);
  return report;
}

void suggest_shapes(Report& report, const Request& request, const Target& target, const FileModel& original,
                    const CanonicalModel& imported) {
  std::vector<Port> open = open_inputs(imported);
  if (open.empty()) return;
  bool helps = count_dynamic_nodes(report.pinned ? *report.pinned : *report.as_is) > 0;
  if (!helps && report.after->fit == Coverage::Fit::no) {
    // A rule may need sizes that the target does not.
    const NamedTensors defaults = default_values(original);
    const std::optional<Assumption> assumption =
        assume_shapes(with_defaults_as_inputs(original, defaults), imported, request.pins);
    helps = assumption && fit_keeping_defaults(assumption->imported, defaults, target, fitting_options(request)).fits;
  }
  if (helps) report.needs_shapes = std::move(open);
}

void set_folder(Report& report, const std::string& folder, const Partition& partition, const Target& target) {
  report.folder = folder;
  const std::string prefix = folder.ends_with('/') ? folder : folder + "/";
  for (size_t i = 0; i < report.stages.size(); ++i) {
    StageSummary& stage = report.stages[i];
    stage.compile_command = compile_command(target, partition.stages[i], prefix + stage.plan.file).value_or("");
  }
}

Report page_report(Report report, std::string target_label, const Partition& partition, const Target& target) {
  report.folder = ".";
  report.target.label = std::move(target_label);
  for (size_t i = 0; i < report.stages.size(); ++i) {
    const std::string file = "./" + report.stages[i].plan.file;
    report.stages[i].compile_command = compile_command(target, partition.stages[i], file, redact_paths).value_or("");
  }
  return report;
}

}  // namespace onnxfit
