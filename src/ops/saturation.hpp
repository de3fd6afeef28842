#pragma once

#include <optional>

#include "ir/model.hpp"

// On x86 without VNNI, ONNX Runtime multiplies uint8 by int8 in pairs whose sum saturates at 16 bits. ONNX has no such
// limit, and neither do the other combinations of types.
namespace onnxfit {

/// An integer product of uint8 and int8. The node need not be inferred.
bool may_saturate(Node& node);

/// A model as written, with uint8 for both factors of such products. Nothing if it has none.
std::optional<FileModel> without_saturation(const FileModel& written);

}  // namespace onnxfit
