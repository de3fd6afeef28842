// read → the passes of fitting.cpp → confirm → verify → write
#include "base/fail.hpp"
#include "base/progress.hpp"
#include "driver/assume.hpp"
#include "driver/calibration_data.hpp"
#include "driver/commands.hpp"
#include "driver/confirm.hpp"
#include "driver/coverage.hpp"
#include "driver/defaults.hpp"
#include "driver/describe.hpp"
#include "driver/float16.hpp"
#include "driver/inner_shapes.hpp"
#include "driver/job.hpp"
#include "driver/quantize.hpp"
#include "driver/several_sizes.hpp"
#include "partition/compile_command.hpp"
#include "platform/path.hpp"
#include "report/html.hpp"
#include "report/redact.hpp"
#include "runtime/isolated_session.hpp"

namespace onnxfit {
namespace {

/// Sets `needs_shapes` if static sizes would put more of the model on the device.
void suggest_shapes(Job& job, const Target& target) {
  Report& report = job.report;
  std::vector<Port> open = open_inputs(job.imported);
  if (open.empty()) return;
  bool helps = count_dynamic_nodes(report.before()) > 0;
  if (!helps && report.after->fit == Coverage::Fit::no) {
    // A rule may need sizes that the target does not.
    const auto assumption = assume_shapes(job.original, job.defaults, job.imported, job.request.pins);
    helps = assumption && fit_keeping_defaults(assumption->imported, job.defaults, target, {job.request}).fits;
  }
  if (helps) ask_for_shapes(report, std::move(open));
}

/// With their compile commands, which name files in `folder`.
std::vector<StageSummary> stages_in(const std::string& folder, const Plan& plan, const Partition& partition,
                                    const Work& work, const Target& target,
                                    const std::function<std::string(std::string_view)>& respell = {}) {
  std::vector<StageSummary> stages = summarize(plan, partition, work);
  for (size_t i = 0; i < stages.size(); ++i) {
    const std::string file = folder + (folder.ends_with('/') ? "" : "/") + stages[i].plan.file;
    stages[i].compile_command = compile_command(target, partition.stages[i], file, respell).value_or("");
  }
  return stages;
}

/// `repairs` says whether the model may be repaired for float16, and afterwards whether it was.
Report fit_and_write(const Source& source, const Request& request, const std::string& folder, Destination& destination,
                     bool& repairs) {
  report_progress("reading the model");
  Job job(Report::Command::fit, source, request, folder, destination);
  Report& report = job.report;
  Target target = load_target(request.target, request, job.original);
  if (destination.is_shared() && backend_for(target).generate)
    fail("--sizes does not go with a target that generates files");
  require_precision(target, request);
  const CalibrationData data(job);
  report.target = summarize(target, request);
  const std::string page_label = summarize(target, without_directories(request)).label;
  const bool fits_once = !request.confirm && job.defaults.empty() && open_inputs(job.imported).empty();
  if (fits_once && !request.verify) job.original = {};
  std::string drawn_before = page_graph(job.imported, {});
  const Feeds feeds = job.samples.complete_feeds(job.imported);
  const Work work_before(job.imported, feeds, report.notes);
  check_inner_shapes(request.inner_shapes, work_before.measured_dims());
  (request.pins.empty() ? report.as_is : report.pinned) =
      coverage_as_is(job.imported, work_before, report.model.opset, target);
  offer_inner_shapes(report, job.imported, work_before, request);
  report.next_with_inner_shapes = inner_shapes_command(source, request, target, report, folder);
  const std::string page_command =
      inner_shapes_command({file_name_of(source.path)}, without_directories(request), target, report);

  const bool in_float16 = computes_in_float16(target, request);
  const FitContext context{.request = request,
                           .observed_ranges = ranges_for(target, job.imported, job.samples, report.notes),
                           .samples = in_float16 ? feeds : Feeds(),
                           .seeded_feed = [&](const CanonicalModel& model) { return job.samples.seeded_feed(model); },
                           .repairs_for_float16 = repairs,
                           .expendable = fits_once ? &job.imported : nullptr,
                           .calibration = data.calibration};
  std::optional<Confirmer> confirmer;
  if (request.confirm) confirmer.emplace(request, target, job.original, job.samples.first_feed());
  Fitting fitting = confirmer ? confirmer->fit(job.imported, target, context)
                              : fit_keeping_defaults(job.imported, job.defaults, target, context);
  repairs = fitting.repaired_for_float16;
  // The command may have refused what the profile allowed.
  if (confirmer) report.before() = coverage_as_is(job.imported, work_before, report.model.opset, target);
  const Work work(fitting.model, feeds, report.notes);
  describe_fitting(report, fitting, work, target);
  if (!fitting.obstacles.empty()) suggest_shapes(job, target);
  const auto refusal = [&] {
    if (confirmer) report.confirmation = confirmer->keep_beside(folder);
    return std::move(report);
  };
  if (!fitting.fits) {
    if (report.needs_shapes.empty() && !fitting.obstacles.empty()) {
      report.next = command_after_refusal(source, request, target, report, folder);
    }
    return refusal();
  }

  job.imported = {};
  std::string drawn_after = page_graph(fitting.model, fitting.partition);
  std::vector<StageSummary> page_stages;
  const auto describe_stages = [&] {
    Plan plan = make_plan(fitting.model, fitting.partition, target.name(), parse_layout(request.boundary_layout));
    destination.name_files(plan);
    // The page moves with its folder, so it does not name it.
    page_stages = stages_in(".", plan, fitting.partition, work, target, redact_paths);
    report.stages = stages_in(folder, plan, fitting.partition, work, target);
    describe_cuts(report, fitting, target, context,
                  fitting.quantized
                      ? Measurements()
                      : measure_boundaries(report, fitting.model, fitting.partition, target, job.samples));
  };
  // Measuring depends on the verification. Without one it can come first, and the export can use up the model.
  if (!request.verify) describe_stages();
  OutputBundle bundle = export_stages(fitting, job.defaults, target, request,
                                      request.verify || fitting.quantized ? nullptr : &fitting.model);
  bundle.plan.target = report.target.name;
  const bool verified = fitting.quantized ? verify_quantized(job, bundle, fitting, target, data)
                        : in_float16      ? verify_in_float16(job, fitting, bundle, target)
                                          : job.verify(bundle, backend_for(target));
  if (!verified) return refusal();
  if (request.verify) describe_stages();

  for (const auto& [name, bytes] : bundle.files) report.generated_files.push_back(name);
  if (confirmer) report.confirmation = confirmer->keep_in(bundle, folder);
  Report page = report;
  page.target.label = page_label;
  page.folder = ".";
  page.next_with_inner_shapes = page_command;
  page.stages = std::move(page_stages);
  std::string html = report_html(std::move(page), std::exchange(drawn_before, {}), std::exchange(drawn_after, {}));
  job.write(std::move(bundle), std::move(html));
  report.folder = folder;
  return std::move(report);
}

Report fit_one_size(const Source& source, const Request& request, const std::string& folder, Destination& destination) {
  bool repairs = true;
  Report report = fit_and_write(source, request, folder, destination, repairs);
  if (!repairs || !report.verification || report.verification->status != Verification::Status::differs) return report;
  // A finite mask equals the lowest float only while the scores are within float16.
  repairs = false;
  Report plain = fit_and_write(source, request, folder, destination, repairs);
  plain.notes.push_back("The repairs for float16 were left out, because with them " + report.verification->summary);
  return plain;
}

}  // namespace

Report fit_model(const Source& source, const Request& request, const std::string& folder) {
  const auto worker = thread_worker();
  return fit_each_size(
      request, [&](const Request& sized, Destination& into) { return fit_one_size(source, sized, folder, into); });
}

}  // namespace onnxfit
