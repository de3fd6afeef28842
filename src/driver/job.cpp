#include "driver/job.hpp"

#include <fmt/format.h>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "driver/app_edges.hpp"
#include "driver/assume.hpp"
#include "driver/cache_length.hpp"
#include "driver/defaults.hpp"
#include "driver/describe.hpp"
#include "driver/inner_shapes.hpp"
#include "io/files.hpp"
#include "io/onnx_file.hpp"
#include "partition/layout.hpp"
#include "report/redact.hpp"

namespace onnxfit {

Job::Job(Report::Command command, const Source& model, const Request& given, const std::string& folder,
         Destination& into)
    : request(given),
      source(model),
      original(with_app_edges(source.read(&data_files), request, edge_notes)),
      destination(into),
      output(destination.open(folder, input_files(source, data_files, request))),
      defaults(default_values(original)),
      imported(import_or_advise(original, defaults, request.pins)),
      report{.command = command, .model = summarize(source, original)} {
  report.notes = edge_notes;
  note_pinned_defaults(report.notes, defaults, request.pins);
  if (request.cache_length) {
    ModelWithFixedCaches fixed = with_fixed_caches(original, request.pins, *request.cache_length);
    if (request.verify) cache_verification = verify_fixed_caches(original, fixed, request.pins);
    report.notes.push_back(cache_note(fixed));
    state = std::move(fixed.state);
    original = std::move(fixed.model);
    imported = import_with_defaults(original, defaults, request.pins);
  }
  std::ranges::move(find_recurrent_state(*imported.graph), std::back_inserter(state));
  samples = read_samples(request, original, imported, report.notes);
}

bool Job::verify(const OutputBundle& bundle, const Backend& backend) {
  report.verification = {.summary = "verification was turned off"};
  if (!request.verify) return true;
  report_progress("verifying");
  const bool has_guards = !request.inner_shapes.empty();
  const bool needs_copies = has_guards || parse_layout(request.boundary_layout) != Layout::onnx;
  std::vector<FileModel> restored;
  for (size_t i = 0; i < bundle.stages.size() && needs_copies; ++i) {
    restored.push_back(bundle.stages[i].clone());
    restore_layout(restored.back(), bundle.plan.stages[i]);
  }
  if (has_guards) open_at_guards(original, restored);
  std::vector<const FileModel*> chain;
  for (const FileModel& stage : restored.empty() ? bundle.stages : restored) chain.push_back(&stage);
  VerifyOptions options{.samples = samples.arrays,
                        .pins = request.pins,
                        .tolerance = request.tolerance,
                        .approximate = bundle.plan.approximate};
  for (const std::string& name : bundle.plan.pinned_defaults) options.samples.erase(name);
  const FileModel unbatched = request.batch ? reference_with_app_edges(source.read(), request) : FileModel();
  report.verification = backend.verify(request.batch ? unbatched : original, chain, options);
  if (cache_verification) report.verification = with_cache_verification(*report.verification, *cache_verification);
  return report.verification->status != Verification::Status::differs;
}

void Job::write(OutputBundle bundle, std::string html) {
  report_progress("writing");
  Plan& plan = bundle.plan;
  destination.name_files(plan);
  record_state(plan, state, request.cache_length.value_or(0));
  write_file(output.file(plan.files.emplace_back(destination.name_for("report.html"))), std::exchange(html, {}));
  for (size_t i = 0; i < bundle.stages.size(); ++i) destination.write(bundle.stages[i], plan.stages[i].file);
  bundle.stages.clear();
  if (bundle.whole) destination.write(bundle.whole(), plan.model);
  plan.verification = {std::string(status_name(report.verification->status)),
                       redact_paths(report.verification->summary)};
  for (const auto& [name, bytes] : bundle.files) write_file(output.file(plan.files.emplace_back(name)), as_text(bytes));
  for (const auto& [name, model] : bundle.reproducers) write_model(model, output.file(plan.files.emplace_back(name)));
  if (bundle.write_more) std::ranges::copy(bundle.write_more(output), std::back_inserter(plan.files));
  if (!destination.add(std::move(plan))) return;
  if (const std::optional<std::string> aside = output.commit()) {
    report.notes.push_back(
        fmt::format("The earlier result has no checksums to show that it was not edited, so it was moved to {}. Delete "
                    "that if you do not need it.",
                    in_quotes(*aside)));
  }
}

}  // namespace onnxfit
