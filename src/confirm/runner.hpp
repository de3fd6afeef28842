#pragma once

#include <string>
#include <string_view>

#include "target/device_runtime.hpp"

namespace onnxfit::confirm {

/// What `--confirm` takes in place of a command, for the target's own runner.
inline constexpr std::string_view vendor_command = "vendor";
/// A runner's exit status when the vendor's software does not start, whatever the model.
inline constexpr int runner_unusable = 3;

struct Runner {
  /// As the user would write it for `--confirm`.
  std::string command;
  /// "onnxruntime-qnn 2.7.0".
  std::string software;
};

/// Writes python/onnxfit_runners.py to `folder`, so that `python` needs only the vendor's package.
/// An empty `python` means $ONNXFIT_PYTHON, or else python3. Throws `Error` if that package is missing.
Runner prepare_runner(const DeviceRuntime& runtime, std::string python, const std::string& folder);

}  // namespace onnxfit::confirm
