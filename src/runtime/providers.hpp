#pragma once

#include <string>
#include <string_view>

#include "onnxfit/pipeline.hpp"
#include "partition/plan.hpp"
#include "runtime/session.hpp"

namespace onnxfit {

/// What the user's provider needs for a plan: the plan's own entry if that names it, or else that of the built-in
/// profile which does.
DeviceRuntime runtime_for(const Plan& plan, const PipelineOptions& chosen);

/// For a device stage: the user's options over the target's. Throws `Error` for options without a provider.
SessionOptions device_session_options(const DeviceRuntime& runtime, const PipelineOptions& chosen);

/// "left 2 nodes to the CPU: ...", for `Placement::cpu_nodes`.
std::string left_to_cpu_text(const Strings& nodes);

}  // namespace onnxfit
