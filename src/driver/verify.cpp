#include <fmt/format.h>

#include <functional>

#include "base/text.hpp"
#include "driver/app_edges.hpp"
#include "driver/cache_length.hpp"
#include "driver/commands.hpp"
#include "driver/inner_shapes.hpp"
#include "driver/verify_provider.hpp"
#include "io/files.hpp"
#include "partition/layout.hpp"
#include "runtime/isolated_session.hpp"

namespace onnxfit {
namespace {

using StageModels = std::vector<const FileModel*>;

/// A built-in profile may bring a way to run its own operators.
Backend backend_of(const Plan& plan) {
  for (const std::string& name : builtin_profile_names()) {
    if (name == plan.target) return backend_for(Target::load(name));
  }
  return {};
}

/// The provider goes first, so that a wrong name fails at once. The CPU's closer comparison must find no fault either.
Verification verify_stages(const FileModel& original, const Plan& plan, const StageModels& chain,
                           const VerifyOptions& options, const PipelineOptions& runtime,
                           const std::function<Verification()>& on_cpu) {
  if (runtime.provider.empty() && runtime.provider_library.empty() && runtime.provider_options.empty() &&
      runtime.ort_library.empty()) {
    return on_cpu();
  }
  Verification on_provider = verify_on_provider(original, plan, chain, options, runtime);
  Verification exact = on_cpu();
  if (exact.status == Verification::Status::differs) {
    exact.summary = "even on the CPU, " + exact.summary;
    return exact;
  }
  on_provider.notes.push_back(fmt::format("On the CPU alone, {}.", exact.summary));
  return on_provider;
}

Verification verify_chain_and_whole(const FileModel& original, const Plan& plan, const StageModels& chain,
                                    const FileModel& whole, const VerifyOptions& options) {
  const auto compare = backend_of(plan).verify;
  Verification staged = compare(original, chain, options);
  const bool is_whole = plan.stages.size() == 1 && plan.stages.front().file == plan.model;
  if (is_whole || staged.status == Verification::Status::differs) return staged;

  Verification joined = compare(original, {&whole}, options);
  if (joined.status == Verification::Status::matches || joined.status == staged.status) return staged;
  joined.summary = fmt::format("for {}, unlike its stages: {}", plan.model, joined.summary);
  return joined;
}

Verification verify_plan(FileModel& original, const std::string& folder, const Plan& plan, VerifyOptions options,
                         const PipelineOptions& runtime) {
  std::vector<FileModel> stages;
  for (const PlanStage& stage : plan.stages) {
    stages.push_back(read_stage(folder, stage));
    restore_layout(stages.back(), stage);
  }
  StageModels chain;
  for (const FileModel& stage : stages) chain.push_back(&stage);
  FileModel whole = Source{stage_path(folder, {.file = plan.model})}.read();
  open_at_guards(original, stages);
  open_at_guards(original, {&whole, 1});

  options.pins.values.insert(plan.pinned_values.begin(), plan.pinned_values.end());
  options.approximate = plan.approximate;
  const auto compare_with = [&](const FileModel& reference) {
    if (plan.float16_tolerance) {
      // Stages in float16 are judged like a device: by their outputs, and without the extreme data that would overflow.
      options.tolerance = options.tolerance.value_or(*plan.float16_tolerance);
      PipelineOptions where = runtime;
      if (where.provider.empty() && where.provider_library.empty()) where.provider = "cpu";
      return verify_on_provider(reference, plan, chain, options, where);
    }
    return verify_stages(reference, plan, chain, options, runtime,
                         [&] { return verify_chain_and_whole(reference, plan, chain, whole, options); });
  };
  if (plan.cache_length == 0) return compare_with(original);
  pin_as_planned(options.pins, *original.graph, plan);
  const ModelWithFixedCaches fixed = with_fixed_caches(original, options.pins, plan.cache_length);
  return with_cache_verification(compare_with(fixed.model), verify_fixed_caches(original, fixed, options.pins));
}

Verification verify_folder(FileModel& original, const std::string& folder, const VerifyOptions& options,
                           const PipelineOptions& runtime) {
  const Plan plan = read_plan(folder);
  Verification worst = verify_plan(original, folder, plan, options, runtime);
  for (const Plan& variant : plan.variants) {
    if (worst.status == Verification::Status::differs) break;
    Verification other = verify_plan(original, folder, variant, options, runtime);
    other.summary = fmt::format("for {}, {}", printable(variant.model), other.summary);
    if (other.status == Verification::Status::matches) {
      worst.notes.push_back("Also " + other.summary + ".");
    } else {
      worst = std::move(other);
    }
  }
  return worst;
}

}  // namespace

Verification verify_model(const Source& original, const Source& fitted, const Request& request) {
  const auto worker = thread_worker();
  FileModel reference = reference_with_app_edges(original.read(), request);
  Strings notes;
  VerifyOptions options{.samples = load_samples(request, input_names(reference, request.pins), notes),
                        .pins = request.pins,
                        .tolerance = request.tolerance};
  Verification verification;
  if (!fitted.bytes && is_folder(fitted.path)) {
    verification = verify_folder(reference, fitted.path, options, request.runtime);
  } else {
    FileModel model = fitted.read();
    open_at_guards(reference, {&model, 1});
    options.names_correspond = false;
    const Plan single{
        .stages = {{.file = fitted.bytes ? "the model" : file_name_of(fitted.path), .place = Place::device}}};
    verification = verify_stages(reference, single, {&model}, options, request.runtime,
                                 [&] { return verify(reference, {&model}, options); });
  }
  verification.notes.insert(verification.notes.end(), notes.begin(), notes.end());
  return verification;
}

}  // namespace onnxfit
