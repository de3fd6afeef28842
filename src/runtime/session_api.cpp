#include "runtime/session_api.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <mutex>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "platform/library.hpp"
#include "platform/process.hpp"
#include "runtime/session.hpp"

namespace onnxfit::ort {
namespace {

/// From ONNX Runtime's compatibility table. A release that is not listed counts as the one before.
struct Release {
  int minor;
  int opset;
  int64_t ir;
};
constexpr std::array<Release, 10> releases{{{12, 17, 8},
                                            {14, 18, 8},
                                            {15, 19, 9},
                                            {17, 20, 9},
                                            {18, 21, 10},
                                            {21, 22, 10},
                                            {23, 23, 11},
                                            {24, 25, 13},
                                            {25, 26, 13},
                                            {32, 28, 14}}};

int minor_of(std::string_view version) {
  int minor = releases.back().minor;
  if (version.starts_with("1.")) std::from_chars(version.data() + 2, version.data() + version.size(), minor);
  return minor;
}

Release release_of(int minor) {
  Release found = releases.front();
  for (const Release& release : releases) {
    if (release.minor <= minor) found = release;
  }
  return found;
}

Runtime open(const std::string& library) {
  // Newer builds report their own start, before the API can forbid it.
  turn_on_variable("ORT_DISABLE_TELEMETRY");
  const OrtApiBase* base = reinterpret_cast<decltype(&OrtGetApiBase)>(load_symbol(library, "OrtGetApiBase"))();
  Runtime runtime{.library = library, .version = printable(base->GetVersionString())};
  runtime.release = minor_of(runtime.version);
  runtime.api = base->GetApi(std::clamp<uint32_t>(runtime.release, api_version, ORT_API_VERSION));
  if (!runtime.api) fail("{} is ONNX Runtime {}; onnxfit needs 1.12 or newer", in_quotes(library), runtime.version);
  const OrtApi& api = *runtime.api;
  runtime.environment = runtime.get<OrtEnv*>(api.CreateEnv, ORT_LOGGING_LEVEL_FATAL, "onnxfit");
  runtime.check(api.DisableTelemetryEvents(runtime.environment));
  runtime.allocator = runtime.get<OrtAllocator*>(api.GetAllocatorWithDefaultOptions);
  runtime.cpu_memory = runtime.get<OrtMemoryInfo*>(api.CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault);
  runtime.newest_opset = release_of(runtime.release).opset;
  runtime.newest_ir = release_of(runtime.release).ir;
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

}  // namespace

const Runtime& Runtime::load(const std::string& library) {
  static std::mutex mutex;
  // Never destroyed: results and sessions may outlive any order of static destructors.
  static auto& loaded = *new std::map<std::string, Runtime>();
  const std::string path = library.empty() ? library_file_name("onnxruntime", 1) : library;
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

}  // namespace onnxfit::ort
