#pragma once

#include "driver/data_sizes.hpp"

// From the driver's working data to the report's plain data.
namespace onnxfit {

ModelSummary summarize(const Source& source, const FileModel& written);
TargetSummary summarize(const Target& target, const Options& options);
std::vector<StageSummary> summarize(const Plan& plan, const Partition& partition, const Work& work);

/// Adds all that a fitting tells, but for its stages and boundaries.
void describe_fitting(Report& report, const Fitting& fitting, const Work& work, const Target& target);

/// `context` is the one that gave the fitting.
void describe_cuts(Report& report, const Fitting& fitting, const Target& target, const FitContext& context,
                   const Measurements& measurements);

/// The inputs that have dynamic sizes.
std::vector<Port> open_inputs(const Model& model);

/// The name of a size, if --dim can pin it and it is no expression of others.
std::optional<std::string> plain_name(const Dim& size);
/// Sets `needs_shapes`, and the shortest flags that give them.
void ask_for_shapes(Report& report, std::vector<Port> open);
/// Sets `inner_shapes`, if the target refuses dynamic sizes that no input causes.
void offer_inner_shapes(Report& report, const CanonicalModel& imported, const Work& work, const Request& request);
/// The `onnxfit fit` command that pins them; empty without any.
std::string inner_shapes_command(const Source& source, Request request, const Target& target, const Report& report,
                                 const std::string& folder = {});

/// The `onnxfit fit` command for a request, quoted for a shell. An empty `folder` gets a name.
std::string fit_command(const Source& source, const Request& request, const Target& target, std::string folder = {});
/// The `onnxfit check` command that compares all targets.
std::string overview_command(const Source& source, const Request& request);
/// What to try after a refusal; empty if nothing comes to mind.
std::string command_after_refusal(const Source& source, const Request& request, const Target& target,
                                  const Report& report, const std::string& folder = {});

/// For the page, which people pass on: files go by their names, and the samples and the compiler are left out.
Request without_directories(Request request);

}  // namespace onnxfit
