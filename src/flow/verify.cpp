#include "base/fail.hpp"
#include "flow/commands.hpp"
#include "formats/files.hpp"
#include "partition/layout.hpp"

namespace onnxfit {
namespace {

using Chain = std::vector<const Model*>;

/// A built-in profile may bring a way to run its own operators.
Backend backend_of(const Plan& plan) {
  for (const std::string& name : builtin_profile_names()) {
    if (name == plan.target) return backend_for(Target::load(name));
  }
  return {};
}

/// Sizes that the fitted model fixed hold for the original too.
void adopt_shapes(Pins& pins, const Model& original, const Model& fitted) {
  if (!pins.shapes.empty() || !pins.dims.empty()) return;
  for (const Value* input : original.graph->inputs()) {
    for (const Value* twin : fitted.graph->inputs()) {
      if (twin->name != input->name || input->dims() || !twin->type.shape) continue;
      Ints& sizes = pins.shapes[input->name];
      for (const Dim& dim : *twin->type.shape) sizes.push_back(dim.is_static() ? dim.value() : -1);
    }
  }
}

Verification verify_folder(const Model& original, const std::string& folder, VerifyOptions options) {
  const Plan plan = read_plan(folder);
  std::vector<Model> stages;
  for (const PlanStage& stage : plan.stages) {
    stages.push_back(read_stage(folder, stage));
    restore_layout(stages.back(), stage);
  }
  Chain chain;
  for (const Model& stage : stages) chain.push_back(&stage);
  const Model whole = Source{stage_path(folder, {.file = plan.model})}.read();

  options.pins.values.insert(plan.pinned_values.begin(), plan.pinned_values.end());
  options.approximate = plan.approximate;
  adopt_shapes(options.pins, original, whole);
  const Backend backend = backend_of(plan);
  const auto compare = backend.verify ? backend.verify : &verify;
  const Verification staged = compare(original, chain, options);
  const bool is_whole = plan.stages.size() == 1 && plan.stages.front().file == plan.model;
  if (is_whole || staged.status != Verification::Status::matches) return staged;

  Verification joined = compare(original, {&whole}, options);
  if (joined.status == Verification::Status::matches) return staged;
  joined.summary = fmt::format("the stages match, but for {}: {}", plan.model, joined.summary);
  return joined;
}

}  // namespace

Verification verify_model(const Source& original, const Source& fitted, const Request& request) {
  validate(request);
  const Model reference = original.read();
  Strings notes;
  VerifyOptions options{.samples = load_samples(request.samples, input_names(reference), notes),
                        .pins = request.pins,
                        .tolerance = request.tolerance};
  Verification verification;
  if (!fitted.bytes && is_folder(fitted.path)) {
    verification = verify_folder(reference, fitted.path, std::move(options));
  } else {
    const Model model = fitted.read();
    adopt_shapes(options.pins, reference, model);
    verification = verify(reference, {&model}, options);
  }
  verification.notes.insert(verification.notes.end(), notes.begin(), notes.end());
  return verification;
}

}  // namespace onnxfit
