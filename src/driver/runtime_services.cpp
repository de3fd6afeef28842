#include <vector>

#include "ops/opsets/export.hpp"
#include "ops/opsets/import.hpp"
#include "rules/qonnx.hpp"
#include "runtime/services.hpp"
#include "target/profile.hpp"
#include "target/target.hpp"

namespace onnxfit {

FileModel expand_qonnx(const FileModel& model) { return export_model(without_qonnx(import_model(model))); }

DeviceRuntime builtin_runtime(const std::string& provider, const std::string& target) {
  std::vector<DeviceRuntime> candidates;
  for (const std::string& name : builtin_profile_names()) {
    DeviceRuntime runtime = Target::load(name).profile().runtime;
    if (runtime.provider != provider) continue;
    if (name == target) return runtime;
    candidates.push_back(std::move(runtime));
  }
  return candidates.size() == 1 ? candidates.front() : DeviceRuntime();
}

}  // namespace onnxfit
