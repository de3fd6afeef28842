#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "onnxfit/pipeline.hpp"

namespace onnxfit {

/// How a device holds a float tensor: real = (code - zero_point) * scale.
struct BufferEncoding {
  /// "uint8", "int8", "uint16" or "int16".
  std::string type = "uint8";
  double scale = 1;
  int32_t zero_point = 0;
};

/// An executor for `stage`, from one that takes and gives the device's own buffers for the tensors in `encodings`.
/// Those inputs are quantized as QuantizeLinear would, and those outputs dequantized. The others pass as they are.
/// Throws `Error` for an impossible encoding, or for a name that is no float tensor of the stage.
Executor with_integer_buffers(const StageInfo& stage, Executor executor,
                              const std::map<std::string, BufferEncoding>& encodings);

}  // namespace onnxfit
