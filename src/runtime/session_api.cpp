#include "runtime/session_api.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <mutex>
#include <vector>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "platform/library.hpp"
#include "runtime/session.hpp"

namespace onnxfit::ort {
namespace {

#ifdef __APPLE__
constexpr const char* own_library = "libonnxruntime.1.dylib";
#else
constexpr const char* own_library = "libonnxruntime.so.1";
#endif

/// From ONNX Runtime's compatibility table. A release that is not listed counts as the one before.
struct Release {
  int minor;
  int opset;
  int64_t ir;
};
constexpr std::array<Release, 8> releases{
    {{12, 17, 8}, {14, 18, 8}, {15, 19, 9}, {17, 20, 9}, {18, 21, 10}, {21, 22, 10}, {23, 23, 11}, {24, 25, 13}}};

Release release_of(std::string_view version) {
  int minor = releases.back().minor;
  if (version.starts_with("1.")) std::from_chars(version.begin() + 2, version.end(), minor);
  Release found = releases.front();
  for (const Release& release : releases) {
    if (release.minor <= minor) found = release;
  }
  return found;
}

Runtime open(const std::string& library) {
  const OrtApiBase* base = reinterpret_cast<decltype(&OrtGetApiBase)>(load_symbol(library, "OrtGetApiBase"))();
  Runtime runtime{.api = base->GetApi(api_version), .version = printable(base->GetVersionString())};
  if (!runtime.api) fail("{} is ONNX Runtime {}; onnxfit needs 1.12 or newer", in_quotes(library), runtime.version);
  const OrtApi& api = *runtime.api;
  runtime.environment = runtime.get<OrtEnv*>(api.CreateEnv, ORT_LOGGING_LEVEL_FATAL, "onnxfit");
  runtime.check(api.DisableTelemetryEvents(runtime.environment));
  runtime.allocator = runtime.get<OrtAllocator*>(api.GetAllocatorWithDefaultOptions);
  runtime.cpu_memory = runtime.get<OrtMemoryInfo*>(api.CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault);
  runtime.newest_opset = release_of(runtime.version).opset;
  runtime.newest_ir = release_of(runtime.version).ir;
  return runtime;
}

/// Drops "/path/file.cc:12 void function(arguments) const [with T = float] ", which precedes many causes.
std::string without_source_location(std::string message) {
  const size_t mark = std::min(message.find(".cc:"), message.find(".h:"));
  if (mark == std::string::npos) return message;
  const size_t start = message.rfind(' ', mark) + 1;
  size_t end = message.find(") ", mark);
  if (end == std::string::npos || message.find('(', mark) > end) return message;
  end += 2;
  if (message.compare(end, 6, "const ") == 0) end += 6;
  if (const size_t close = message.find("] ", end); message[end] == '[' && close != std::string::npos) end = close + 2;
  return message.erase(start, end - start);
}

std::string short_provider_name(std::string_view name) {
  std::string lower = lower_case(name);
  return lower.substr(0, lower.find("executionprovider"));
}

std::vector<std::string> available_providers(const Runtime& runtime) {
  char** names = nullptr;
  int count = 0;
  runtime.check(runtime.api->GetAvailableProviders(&names, &count));
  std::vector<std::string> providers(names, names + count);
  runtime.check(runtime.api->ReleaseAvailableProviders(names, count));
  return providers;
}

}  // namespace

const Runtime& Runtime::load(const std::string& library) {
  static std::mutex mutex;
  // Never destroyed: results and sessions may outlive any order of static destructors.
  static auto& loaded = *new std::map<std::string, Runtime>();
  const std::string path = library.empty() ? own_library : library;
  const std::scoped_lock lock(mutex);
  const auto known = loaded.find(path);
  return (known != loaded.end() ? known : loaded.emplace(path, open(path)).first)->second;
}

void Runtime::check(OrtStatus* status) const {
  if (!status) return;
  const Owned<OrtStatus> owned(status, api->ReleaseStatus);
  const std::string cause = without_source_location(join(split_text(api->GetErrorMessage(status), " \n"), " "));
  const std::string message = "ONNX Runtime: " + printable(cause.substr(0, 600));
  const auto mentions = [&](std::string_view words) { return cause.find(words) != std::string::npos; };
  if (api->GetErrorCode(status) == ORT_NOT_IMPLEMENTED || mentions("is not a registered function/op") ||
      mentions("official support for domain") || mentions("Failed to find kernel")) {
    throw Unsupported(message);
  }
  if (mentions("Failed to allocate memory") || mentions("bad_alloc") || mentions("pthread_create failed")) {
    throw OutOfMemory("out of memory in " + message);
  }
  throw Error(message);
}

void Runtime::add_provider(OrtSessionOptions& options, const std::string& name) const {
  const std::string wanted = short_provider_name(name);
  if (wanted.empty() || wanted == "cpu") return;
  const std::vector<std::string> providers = available_providers(*this);
  const auto found = std::ranges::find(providers, wanted, short_provider_name);
  if (found == providers.end()) {
    fail("this build of ONNX Runtime has no execution provider {}; it has {}", in_quotes(name),
         quoted_list(providers, providers.size()));
  }
  if (wanted == "cuda") {
    const auto settings = make(api->ReleaseCUDAProviderOptions, api->CreateCUDAProviderOptions);
    check(api->SessionOptionsAppendExecutionProvider_CUDA_V2(&options, settings.get()));
  } else if (wanted == "tensorrt") {
    const auto settings = make(api->ReleaseTensorRTProviderOptions, api->CreateTensorRTProviderOptions);
    check(api->SessionOptionsAppendExecutionProvider_TensorRT_V2(&options, settings.get()));
  } else {
    const std::string key = wanted == "xnnpack" ? "XNNPACK" : found->substr(0, wanted.size());
    check(api->SessionOptionsAppendExecutionProvider(&options, key.c_str(), nullptr, nullptr, 0));
  }
}

}  // namespace onnxfit::ort
