#pragma once

#include <functional>

#include "driver/float16_repairs.hpp"
#include "driver/job.hpp"

// Fitting for a device that computes in float16, and fitting files that are float16. See docs/float16.md.
namespace onnxfit {

/// Throws `Error` if float16 is asked of a back end, which has its own arithmetic.
bool computes_in_float16(const Target& target, const Options& options);

/// Fits until no device stage has a fault in float16. The nodes with faults go to the host, or the model does not fit.
/// For a strongly typed target they stay float32 instead, and the rest is converted.
Fitting fit_in_float16(const Target& target, const FitContext& context,
                       const std::function<Fitting(const Float16Fitter&)>& attempt);

/// `Job::verify` for such a fitting, which adds what float16 does. `bundle` holds its stages.
bool verify_in_float16(Job& job, Fitting& fitting, OutputBundle& bundle, const Target& target);

/// Runs `fit` on the model. If it computes in float16 and does not fit in one piece, its float32 form may do better.
Fitting fit_in_better_type(const CanonicalModel& imported, const Target& target, const FitContext& context,
                           Fitting (*fit)(const CanonicalModel&, const Target&, const FitContext&));

}  // namespace onnxfit
