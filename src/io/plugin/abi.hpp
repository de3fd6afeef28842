#pragma once

#include <cstddef>

/// The seam between onnxfit and libonnx. Requests and answers are serialized ModelProtos.
namespace onnxfit::plugin {

enum class Service : int {
  /// The request is text.
  parse_text,
  /// The request holds one node. The answer's graph has one output for each of the node's.
  infer_types,
  /// The request holds one node. The answer holds one function, or none.
  function_body,
  check,
  convert_version,
};

using Reply = void (*)(void* context, const char* data, size_t size);

}  // namespace onnxfit::plugin

#if defined(_WIN32) && defined(onnxfit_onnx_EXPORTS)
#define ONNXFIT_PLUGIN_EXPORT __declspec(dllexport)
#else
#define ONNXFIT_PLUGIN_EXPORT
#endif

/// Replies once: with the answer if it returns true, else with a message.
extern "C" ONNXFIT_PLUGIN_EXPORT bool onnxfit_onnx_call(onnxfit::plugin::Service service, const char* request,
                                                        size_t size, int opset, onnxfit::plugin::Reply reply,
                                                        void* context);
