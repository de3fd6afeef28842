// load → pin shapes → simplify → legalize → partition → confirm → verify → write
#include "base/progress.hpp"
#include "driver/commands.hpp"
#include "driver/confirm.hpp"
#include "driver/coverage.hpp"
#include "driver/defaults.hpp"
#include "driver/describe.hpp"
#include "driver/fit_report.hpp"
#include "driver/float16.hpp"
#include "driver/measure.hpp"
#include "driver/output_bundle.hpp"
#include "report/html.hpp"
#include "runtime/isolated_session.hpp"

namespace onnxfit {
namespace {

/// `repairs` says whether the model may be repaired for float16, and afterwards whether it was.
Report fit_and_write(const Source& source, const Request& request, const std::string& folder, bool& repairs) {
  report_progress("reading the model");
  Strings data_files;
  const FileModel original = source.read(&data_files);
  OutputFolder output(folder, input_files(source, data_files, request));
  Target target = load_target(request.target, request.overrides, original);
  const NamedTensors defaults = default_values(original);
  const CanonicalModel imported = import_with_defaults(original, defaults, request.pins);
  Report report = start_report(source, request, target, original, imported);
  const std::string page_label = summarize(target, without_directories(request).overrides).label;
  note_pinned_defaults(report.notes, defaults, request.pins);
  const Samples samples = read_samples(request, original, imported, report.notes);

  report_progress("fitting for " + target.name());
  FittingOptions options = fitting_options(request);
  options.partition.observed_ranges =
      ranges_for(target, with_unfed_defaults(imported, defaults, samples.arrays), samples, report.notes);
  options.repairs_for_float16 = repairs;
  const bool in_float16 = computes_in_float16(target, options);
  if (in_float16) options.samples = complete_feeds(samples, defaults, imported);
  std::optional<Confirmer> confirmer;
  if (request.confirm)
    confirmer.emplace(request, target, original, samples.feeds.empty() ? NamedTensors() : samples.feeds[0]);
  const Fitting fitting =
      confirmer ? confirmer->fit(imported, target, options) : fit_keeping_defaults(imported, defaults, target, options);
  repairs = fitting.repaired_for_float16;
  // The command may have refused what the profile allowed.
  if (confirmer) (report.pinned ? report.pinned : report.as_is) = coverage_as_is(imported, original.opset(), target);
  describe_fitting(report, fitting, target);
  if (!fitting.obstacles.empty()) suggest_shapes(report, request, target, original, imported);
  if (!fitting.fits) {
    if (report.needs_shapes.empty() && !fitting.obstacles.empty()) {
      report.next = command_after_refusal(source, request, target, report, folder);
    }
    if (confirmer) report.confirmation = confirmer->keep_beside(folder);
    return report;
  }

  OutputBundle bundle = export_stages(fitting, defaults, target, request);
  bundle.plan.target = report.target.name;
  report.verification = verify_bundle(original, bundle, backend_for(target), request, samples.arrays);
  if (report.verification->status == Verification::Status::differs) {
    if (confirmer) report.confirmation = confirmer->keep_beside(folder);
    return report;
  }

  if (in_float16 && request.verify) {
    const CanonicalModel fed = with_unfed_defaults(fitting.model, defaults, samples.arrays);
    const NamedTensors given = samples.feeds.empty() ? NamedTensors() : samples.feeds.front();
    report.verification->summary += float16_summary(fitting, [&]() -> NamedTensors {
      NamedTensors feed = completed_feed(fed, given);
      feed.insert(defaults.begin(), defaults.end());
      return feed;
    });
  }

  for (const auto& [name, bytes] : bundle.files) report.generated_files.push_back(name);
  if (confirmer) report.confirmation = confirmer->keep_in(bundle, folder);
  report.stages = summarize(bundle.plan, fitting.partition);
  const Measurements measurements = measure_boundaries(
      report, with_unfed_defaults(fitting.model, defaults, samples.arrays), fitting.partition, target, samples);
  describe_cuts(report, fitting, target, options.partition, measurements);
  Report page = page_report(report, page_label, fitting.partition, target);
  write_bundle(output, bundle, report_html(std::move(page), imported, fitting.model, fitting.partition), report);
  set_folder(report, folder, fitting.partition, target);
  return report;
}

}  // namespace

Report fit_model(const Source& source, const Request& request, const std::string& folder) {
  validate(request);
  const auto worker = thread_worker();
  bool repairs = true;
  Report report = fit_and_write(source, request, folder, repairs);
  if (!repairs || !report.verification || report.verification->status != Verification::Status::differs) return report;
  // A finite mask equals the lowest float only while the scores are within float16.
  repairs = false;
  Report plain = fit_and_write(source, request, folder, repairs);
  plain.notes.push_back("The repairs for float16 were left out, because with them " + report.verification->summary);
  return plain;
}

}  // namespace onnxfit
