#pragma once

#include <onnxruntime_c_api.h>

#include <cstdint>
#include <memory>
#include <string>

#include "io/arrays.hpp"
#include "runtime/session.hpp"

/// ONNX Runtime's C API, for the session's files alone.
namespace onnxfit::ort {

/// That of ONNX Runtime 1.12, the oldest that works.
inline constexpr uint32_t api_version = 12;

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// One ONNX Runtime library. It stays loaded for the life of the process.
struct Runtime {
  /// An empty path means onnxfit's own.
  static const Runtime& load(const std::string& library);

  const OrtApi* api = nullptr;
  OrtEnv* environment = nullptr;
  OrtAllocator* allocator = nullptr;
  OrtMemoryInfo* cpu_memory = nullptr;
  std::string library;
  std::string version;
  /// 22 for 1.22. `api` has no functions of a later release.
  int release = 0;
  int newest_opset = 0;
  int64_t newest_ir = 0;

  /// Throws `Unsupported`, `OutOfMemory` or `Error` for a failure.
  void check(OrtStatus* status) const;

  /// Calls a function whose last parameter receives its result.
  template <typename Result, typename Function, typename... Args>
  Result get(Function function, Args... args) const {
    Result result{};
    check(function(args..., &result));
    return result;
  }
  /// The same for a result that must be released.
  template <typename T, typename Function, typename... Args>
  Owned<T> make(void (*release)(T*), Function function, Args... args) const {
    return {get<T*>(function, args...), release};
  }
};

/// Takes "cuda" and "CUDAExecutionProvider" alike. Returns `Placement::without_chip`.
bool add_provider(const Runtime& runtime, OrtSessionOptions& settings, const SessionOptions& options);
/// `Placement::cpu_nodes`, for a session that `add_provider` gave a provider.
Strings cpu_nodes(const Runtime& runtime, const OrtSession& session);

/// A tensor as ONNX Runtime sees it. The elements are shared unless they are misaligned.
struct Feed {
  Feed(const Runtime& runtime, const Tensor& tensor);

  Bytes bytes;
  Owned<OrtValue> value{nullptr, nullptr};
};

/// Adds a result, in parts if it is no tensor (see `Session::run`). The elements are shared.
void add_result(const Runtime& runtime, const std::string& name, Owned<OrtValue> value, NamedTensors& results);

}  // namespace onnxfit::ort
