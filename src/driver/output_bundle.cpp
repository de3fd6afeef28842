#include "driver/output_bundle.hpp"

#include <fmt/format.h>

#include "driver/defaults.hpp"
#include "ops/opsets/export.hpp"
#include "partition/layout.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace {

FileModel whole_file(const CanonicalModel& model) { return export_model(model); }
FileModel whole_file(const FileModel& model) { return model.clone(); }

/// `to_file` gets each stage with its index.
template <typename AnyModel, typename ToFile>
OutputBundle make_bundle(const AnyModel& model, const NamedTensors& defaults, const Partition& partition,
                         const std::string& target, const Request& request, ToFile to_file,
                         AnyModel* expendable = nullptr) {
  OutputBundle bundle{.plan = make_plan(model, partition, target, parse_layout(request.boundary_layout))};
  Plan& plan = bundle.plan;
  plan.pinned_values = request.pins.values;
  const bool single = plan.stages.size() == 1 && plan.stages.front().file == plan.model;
  for (size_t i = 0; i < partition.stages.size(); ++i) {
    AnyModel stage = !single      ? extract_stage(model, partition.stages[i])
                     : expendable ? std::move(*expendable)
                                  : model.clone();
    if (!single) apply_layout(stage, plan.stages[i]);
    restore_defaults(bundle.stages.emplace_back(to_file(std::move(stage), i)), defaults);
  }
  record_defaults(plan, defaults);
  if (single) return bundle;
  bundle.whole = [&model, defaults] {
    FileModel whole = whole_file(model);
    restore_defaults(whole, defaults);
    return whole;
  };
  return bundle;
}

}  // namespace

OutputBundle export_stages(const Fitting& fitting, const NamedTensors& defaults, const Target& target,
                           const Request& request, CanonicalModel* expendable) {
  const Partition& partition = fitting.partition;
  const Backend backend = backend_for(target);
  std::map<std::string, Bytes> files;
  const auto to_file = [&](CanonicalModel model, size_t index) {
    if (partition.stages[index].place == Place::host) return export_model(std::move(model));
    if (backend.generate) {
      const std::string suffix = partition.device_stage_count() > 1 ? fmt::format("-{}", index) : "";
      for (auto& [name, bytes] : backend.generate(model)) {
        files.emplace(fmt::format("{}{}/{}", target.profile().backend, suffix, name), std::move(bytes));
      }
    }
    return export_model(std::move(model), fitting.device_opset);
  };
  OutputBundle bundle = make_bundle(fitting.model, defaults, partition, target.name(), request, to_file, expendable);
  bundle.files = std::move(files);
  bundle.plan.approximate = fitting.approximate;
  bundle.plan.runtime = target.profile().runtime;
  return bundle;
}

OutputBundle copy_stages(const FileModel& written, const NamedTensors& defaults, const Partition& partition,
                         const Request& request) {
  const auto as_it_is = [](FileModel model, size_t /*index*/) { return model; };
  return make_bundle(written, defaults, partition, "onnx", request, as_it_is);
}

}  // namespace onnxfit
