#pragma once

#include <algorithm>
#include <string>

#include "ir/model.hpp"
#include "ops/qonnx.hpp"
#include "target/device_runtime.hpp"

// What running a plan may ask of the rest of onnxfit. The full library defines these in driver/runtime_services.cpp,
// and onnxfit_runtime in runtime/standalone.cpp.
namespace onnxfit {

inline bool holds_qonnx(const Model& model) {
  return std::ranges::any_of(model.graph->all_nodes(), [](const Node* node) { return !qonnx_op(*node).empty(); });
}
/// The model with its QONNX operators as standard ones. Throws `Error`.
FileModel expand_qonnx(const FileModel& model);

/// The [runtime] of the built-in profile that names `provider`: `target`'s, or else the only one. Empty if none.
DeviceRuntime builtin_runtime(const std::string& provider, const std::string& target);

}  // namespace onnxfit
