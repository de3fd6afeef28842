// Only in onnxfit_runtime, which has neither rules nor profiles.
#include "base/fail.hpp"
#include "runtime/services.hpp"

namespace onnxfit {

FileModel expand_qonnx(const FileModel& /*model*/) {
  fail("it holds QONNX operators, which onnxfit_runtime cannot run; link onnxfit::onnxfit, or replace the stage");
}

DeviceRuntime builtin_runtime(const std::string& /*provider*/, const std::string& /*target*/) { return {}; }

}  // namespace onnxfit
