#pragma once

namespace onnxfit {

/// Such as "0.1.0".
const char* version();

}  // namespace onnxfit
