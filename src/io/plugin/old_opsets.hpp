#pragma once

#include <onnx/onnx_pb.h>

namespace onnxfit::plugin {

/// Brings a model from before opset 7 to `opset`.
onnx::ModelProto convert_old_model(onnx::ModelProto model, int opset);

}  // namespace onnxfit::plugin
