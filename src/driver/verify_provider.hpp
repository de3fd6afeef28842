#pragma once

#include <vector>

#include "onnxfit/pipeline.hpp"
#include "partition/plan.hpp"
#include "verify/verify.hpp"

namespace onnxfit {

/// Runs the device stages on an execution provider, and the host stages and `original` on the CPU, and compares the
/// outputs. `stages` are the plan's, in the model's layout. A node that the provider leaves to the CPU rules out a
/// match. Throws `Error` if the provider cannot be loaded, or fails on a stage.
Verification verify_on_provider(const FileModel& original, const Plan& plan,
                                const std::vector<const FileModel*>& stages, const VerifyOptions& options,
                                const PipelineOptions& chosen);

}  // namespace onnxfit
