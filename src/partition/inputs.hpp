#pragma once

#include "partition/partition.hpp"

namespace onnxfit {

/// A tensor that would enter a device stage in one of the profile's `denied_input_ranks` gets leading
/// axes of size 1 on the host, and loses them on the device.
void reshape_device_inputs(Model& model, const Target& target, Partition& partition);

}  // namespace onnxfit
