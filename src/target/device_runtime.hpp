#pragma once

#include <map>
#include <string>

namespace onnxfit {

using ProviderOptions = std::map<std::string, std::string>;

/// The vendor's software that runs a target's device stages: a profile's [runtime], which plan.json repeats.
struct DeviceRuntime {
  /// ONNX Runtime's execution provider. Empty for none.
  std::string provider;
  ProviderOptions options;
  /// More options, for where the software has no chip and must be told which one to emulate.
  ProviderOptions emulator_options;
  /// One of python/onnxfit_runners.py. Empty for none.
  std::string runner;
  /// The relative error that the device's arithmetic explains, in float and with 8-bit quantizers.
  double tolerance = 1e-3;
  double quantized_tolerance = 0;
};

/// Returns `text`, or throws `Error` unless it is letters, digits, '_' and '-'. Providers load and write the files that
/// their options name, so a profile or a plan from elsewhere must not be able to name one.
std::string plain_word(const std::string& text);

}  // namespace onnxfit
