#include "flow/product.hpp"

#include <fmt/format.h>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "flow/defaults.hpp"
#include "formats/files.hpp"
#include "formats/onnx_file.hpp"
#include "opsets/lower.hpp"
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

/// In the form of `model`.
Model stage_model(const Model& model, const Partition& partition, const Plan& plan, size_t index) {
  if (is_lone(plan)) return model.clone();
  Model stage = extract_stage(model, partition.stages[index]);
  apply_layout(stage, plan.stages[index]);
  return stage;
}

void add_generated_files(Product& product, const Model& stage, const Backend& backend, const std::string& folder) {
  for (auto& [name, bytes] : backend.generate(stage)) product.files.emplace(folder + "/" + name, std::move(bytes));
}

void give_defaults(Product& product, const NamedTensors& defaults) {
  if (product.whole) restore_defaults(*product.whole, defaults);
  for (Model& stage : product.stages) restore_defaults(stage, defaults);
  record_defaults(product.plan, defaults);
}

}  // namespace

Product lower_stages(const Fitting& fitting, const NamedTensors& defaults, const Target& target,
                     const Request& request) {
  const Partition& partition = fitting.partition;
  const Backend backend = backend_for(target);
  Product product{.plan = plan_for(fitting.model, partition, target.name(), request)};
  product.plan.approximate = fitting.approximate;
  product.plan.runtime = target.profile().runtime;
  if (!is_lone(product.plan)) product.whole = lower(fitting.model);

  for (size_t i = 0; i < partition.stages.size(); ++i) {
    std::optional<Model> part;
    const Model& stage =
        is_lone(product.plan) ? fitting.model : part.emplace(stage_model(fitting.model, partition, product.plan, i));
    const bool on_device = partition.stages[i].place == Place::device;
    product.stages.push_back(on_device ? lower(stage, fitting.device_opset) : lower(stage));
    if (!on_device || !backend.generate) continue;
    const std::string suffix = partition.device_stage_count() > 1 ? fmt::format("-{}", i) : "";
    add_generated_files(product, stage, backend, target.profile().backend + suffix);
  }
  give_defaults(product, defaults);
  return product;
}

Product copy_stages(const Model& written, const NamedTensors& defaults, const Partition& partition,
                    const Request& request) {
  Product product{.plan = plan_for(written, partition, "onnx", request)};
  if (!is_lone(product.plan)) product.whole = written.clone();
  for (size_t i = 0; i < partition.stages.size(); ++i) {
    product.stages.push_back(stage_model(written, partition, product.plan, i));
  }
  give_defaults(product, defaults);
  return product;
}

Verification verify_product(const Model& original, const Product& product, const Backend& backend,
                            const Request& request, const NamedTensors& samples) {
  if (!request.verify) return {.summary = "verification was turned off"};
  report_progress("verifying");
  std::vector<Model> restored;
  for (size_t i = 0; i < product.stages.size() && request.boundary_layout != Layout::onnx; ++i) {
    restored.push_back(product.stages[i].clone());
    restore_layout(restored.back(), product.plan.stages[i]);
  }
  std::vector<const Model*> chain;
  for (const Model& stage : restored.empty() ? product.stages : restored) chain.push_back(&stage);
  VerifyOptions options{.samples = samples,
                        .pins = request.pins,
                        .tolerance = request.tolerance,
                        .approximate = product.plan.approximate};
  for (const std::string& name : product.plan.pinned_defaults) options.samples.erase(name);
  return backend.verify ? backend.verify(original, chain, options) : verify(original, chain, options);
}

Strings input_files(const Source& source, const Strings& data_files, const Request& request) {
  Strings files = files_read(request);
  files.insert(files.begin(), data_files.begin(), data_files.end());
  files.insert(files.begin(), source.path);
  return files;
}

void write_product(OutputFolder& folder, const Product& product, const std::string& html, Report& report) {
  report_progress("writing");
  if (product.whole) write_model(*product.whole, folder.file(product.plan.model));
  for (size_t i = 0; i < product.stages.size(); ++i) {
    write_model(product.stages[i], folder.file(product.plan.stages[i].file));
  }
  Plan plan = product.plan;
  plan.verification = {std::string(status_name(report.verification->status)),
                       redact_paths(report.verification->summary)};
  plan.files.emplace_back("report.html");
  write_file(folder.file(plan.files.back()), html);
  for (const auto& [name, bytes] : product.files) {
    write_file(folder.file(name), as_text(bytes));
    plan.files.push_back(name);
  }
  for (const auto& [name, model] : product.reproducers) {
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
