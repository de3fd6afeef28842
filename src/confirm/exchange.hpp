#pragma once

#include <optional>
#include <string>

#include "io/arrays.hpp"
#include "ir/model.hpp"
#include "target/device_runtime.hpp"
#include "verify/reference.hpp"

namespace onnxfit::confirm {

/// The data that goes to a command, and the results that should come back.
class Exchange {
 public:
  /// `given` may hold data for some inputs, and more. The rest is seeded.
  /// An input that NumPy has no type for is left out, and then nothing is compared.
  Exchange(const FileModel& written, const NamedTensors& given);

  void write_inputs(const std::string& path) const;
  /// How `outputs` depart from ONNX Runtime's: empty if they match, and nothing if it cannot tell.
  /// A `runtime` allows for its device's arithmetic.
  [[nodiscard]] std::optional<std::string> difference(const NamedTensors& outputs, std::optional<double> tolerance,
                                                      const std::optional<DeviceRuntime>& runtime) const;

 private:
  const FileModel* model_;
  verification::Reference reference_;
  NamedTensors inputs_;
};

}  // namespace onnxfit::confirm
