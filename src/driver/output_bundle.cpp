#include "driver/output_bundle.hpp"

#include <fmt/format.h>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "driver/defaults.hpp"
#include "io/files.hpp"
#include "io/onnx_file.hpp"
#include "ops/opsets/export.hpp"
#include "partition/default_inputs.hpp"
#include "partition/layout.hpp"
#include "report/redact.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace {

Plan plan_for(const Model& model, const Partition& partition, const std::string& target, const Request& request) {
  Plan plan = make_plan(model, partition, target, request.boundary_layout);
  plan.pinned_values = request.pins.values;
  return plan;
}

bool is_lone(const Plan& plan) { return plan.stages.size() == 1 && plan.stages.front().file == plan.model; }

template <typename AnyModel>
AnyModel stage_model(const AnyModel& model, const Partition& partition, const Plan& plan, size_t index) {
  if (is_lone(plan)) return model.clone();
  AnyModel stage = extract_stage(model, partition.stages[index]);
  apply_layout(stage, plan.stages[index]);
  return stage;
}

void add_generated_files(OutputBundle& bundle, const CanonicalModel& stage, const Backend& backend,
                         const std::string& folder) {
  for (auto& [name, bytes] : backend.generate(stage)) bundle.files.emplace(folder + "/" + name, std::move(bytes));
}

void give_defaults(OutputBundle& bundle, const NamedTensors& defaults) {
  if (bundle.whole) restore_defaults(*bundle.whole, defaults);
  for (FileModel& stage : bundle.stages) restore_defaults(stage, defaults);
  record_defaults(bundle.plan, defaults);
}

}  // namespace

OutputBundle export_stages(const Fitting& fitting, const NamedTensors& defaults, const Target& target,
                           const Request& request) {
  const Partition& partition = fitting.partition;
  const Backend backend = backend_for(target);
  OutputBundle bundle{.plan = plan_for(fitting.model, partition, target.name(), request)};
  bundle.plan.approximate = fitting.approximate;
  bundle.plan.runtime = target.profile().runtime;
  if (!is_lone(bundle.plan)) bundle.whole = export_model(fitting.model);

  for (size_t i = 0; i < partition.stages.size(); ++i) {
    std::optional<CanonicalModel> part;
    const CanonicalModel& stage =
        is_lone(bundle.plan) ? fitting.model : part.emplace(stage_model(fitting.model, partition, bundle.plan, i));
    const bool on_device = partition.stages[i].place == Place::device;
    bundle.stages.push_back(on_device ? export_model(stage, fitting.device_opset) : export_model(stage));
    if (!on_device || !backend.generate) continue;
    const std::string suffix = partition.device_stage_count() > 1 ? fmt::format("-{}", i) : "";
    add_generated_files(bundle, stage, backend, target.profile().backend + suffix);
  }
  give_defaults(bundle, defaults);
  return bundle;
}

OutputBundle copy_stages(const FileModel& written, const NamedTensors& defaults, const Partition& partition,
                         const Request& request) {
  OutputBundle bundle{.plan = plan_for(written, partition, "onnx", request)};
  if (!is_lone(bundle.plan)) bundle.whole = written.clone();
  for (size_t i = 0; i < partition.stages.size(); ++i) {
    bundle.stages.push_back(stage_model(written, partition, bundle.plan, i));
  }
  give_defaults(bundle, defaults);
  return bundle;
}

Verification verify_bundle(const FileModel& original, const OutputBundle& bundle, const Backend& backend,
                           const Request& request, const NamedTensors& samples) {
  if (!request.verify) return {.summary = "verification was turned off"};
  report_progress("verifying");
  std::vector<FileModel> restored;
  for (size_t i = 0; i < bundle.stages.size() && request.boundary_layout != Layout::onnx; ++i) {
    restored.push_back(bundle.stages[i].clone());
    restore_layout(restored.back(), bundle.plan.stages[i]);
  }
  std::vector<const FileModel*> chain;
  for (const FileModel& stage : restored.empty() ? bundle.stages : restored) chain.push_back(&stage);
  VerifyOptions options{
      .samples = samples, .pins = request.pins, .tolerance = request.tolerance, .approximate = bundle.plan.approximate};
  for (const std::string& name : bundle.plan.pinned_defaults) options.samples.erase(name);
  return backend.verify ? backend.verify(original, chain, options) : verify(original, chain, options);
}

Strings input_files(const Source& source, const Strings& data_files, const Request& request) {
  Strings files = files_read(request);
  files.insert(files.begin(), data_files.begin(), data_files.end());
  files.insert(files.begin(), source.path);
  return files;
}

void write_bundle(OutputFolder& folder, const OutputBundle& bundle, const std::string& html, Report& report) {
  report_progress("writing");
  if (bundle.whole) write_model(*bundle.whole, folder.file(bundle.plan.model));
  for (size_t i = 0; i < bundle.stages.size(); ++i) {
    write_model(bundle.stages[i], folder.file(bundle.plan.stages[i].file));
  }
  Plan plan = bundle.plan;
  plan.verification = {std::string(status_name(report.verification->status)),
                       redact_paths(report.verification->summary)};
  plan.files.emplace_back("report.html");
  write_file(folder.file(plan.files.back()), html);
  for (const auto& [name, bytes] : bundle.files) {
    write_file(folder.file(name), as_text(bytes));
    plan.files.push_back(name);
  }
  for (const auto& [name, model] : bundle.reproducers) {
    write_model(model, folder.file(name));
    plan.files.push_back(name);
  }
  write_file(folder.file(plan_file_name), plan_json(plan));
  if (const std::optional<std::string> aside = folder.commit()) {
    report.notes.push_back(
        fmt::format("The earlier result has no checksums to show that it was not edited, so it was moved to {}. Delete "
                    "that if you do not need it.",
                    in_quotes(*aside)));
  }
}

}  // namespace onnxfit
