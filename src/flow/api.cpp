#include "onnxfit/version.hpp"

namespace onnxfit {

const char* version() { return ONNXFIT_VERSION; }

}  // namespace onnxfit
