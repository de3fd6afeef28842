#pragma once

#include "ir/model.hpp"
#include "numerics/compare.hpp"
#include "target/device_runtime.hpp"

namespace onnxfit::confirm {

/// The relative error that a device's arithmetic explains in the results of `model`.
double device_tolerance(const DeviceRuntime& runtime, const FileModel& model);

/// Compares a device's result with ONNX Runtime's. Quantized numbers may be a step apart, and of labels, indices and
/// Booleans the tolerance's share may differ. `quantized` says that integers are the first kind.
Difference compare_device_result(const Tensor& expected, const Tensor& actual, Tolerance tolerance, bool quantized);

/// Whether a value holds quantized numbers.
bool is_quantized(const Value& value);

}  // namespace onnxfit::confirm
