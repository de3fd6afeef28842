#pragma once

#include "driver/job.hpp"

// What `fit` does around the passes of driver/quantize.hpp: it divides the samples, and judges the result.
namespace onnxfit {

/// The user's samples, in two parts. Both are empty unless the model is to be quantized.
struct CalibrationData {
  /// Leaves the job a few of the test samples. Throws `Error` if the samples are missing, too few or not finite.
  explicit CalibrationData(Job& job);

  Feeds calibration;
  /// Calibration never sees these.
  Feeds test;
};

/// Verifies the float rewrites, and measures the quantized error. False if either is wrong.
/// For a target that quantizes by itself, the bundle gets the calibration sets. `fitting` and `data` must outlive it.
bool verify_quantized(Job& job, OutputBundle& bundle, const Fitting& fitting, const Target& target,
                      const CalibrationData& data);

}  // namespace onnxfit
