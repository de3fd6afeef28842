// Adds an execution provider to a session, and asks which nodes it took.
#include <algorithm>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "platform/library.hpp"
#include "runtime/session_api.hpp"

namespace onnxfit {

std::string short_provider_name(std::string_view name) {
  const std::string lower = lower_case(name);
  return lower.substr(0, lower.find("executionprovider"));
}

bool is_cpu_provider(std::string_view name) { return name.empty() || short_provider_name(name) == "cpu"; }

namespace ort {
namespace {

using Devices = std::vector<const OrtEpDevice*>;

// The releases that brought each.
constexpr int with_fallback_switch = 16;
constexpr int with_plugins = 22;
constexpr int with_assignments = 24;

/// Options as the C API takes them. An empty value stands for none.
struct OptionLists {
  explicit OptionLists(const ProviderOptions& options) {
    for (const auto& [key, value] : options) {
      if (value.empty()) continue;
      keys.push_back(key.c_str());
      values.push_back(value.c_str());
    }
  }

  std::vector<const char*> keys;
  std::vector<const char*> values;
};

Strings built_in_providers(const Runtime& runtime) {
  char** names = nullptr;
  int count = 0;
  runtime.check(runtime.api->GetAvailableProviders(&names, &count));
  Strings providers(names, names + count);
  runtime.check(runtime.api->ReleaseAvailableProviders(names, count));
  return providers;
}

Devices all_devices(const Runtime& runtime) {
  const OrtEpDevice* const* devices = nullptr;
  size_t count = 0;
  runtime.check(runtime.api->GetEpDevices(runtime.environment, &devices, &count));
  return {devices, devices + count};
}

/// The devices that a plugin adds. It is registered once, and stays.
Devices plugin_devices(const Runtime& runtime, const std::string& name, const std::string& library) {
  if (runtime.release < with_plugins) {
    fail("a plugin provider needs ONNX Runtime 1.{} or newer, and this is {}", with_plugins, runtime.version);
  }
  // ONNX Runtime would seek a relative path beside itself.
  std::error_code error;
  const Path path = fs::canonical(Path(library), error);
  if (error) fail("cannot load {}: {}", in_quotes(library), error.message());

  static std::mutex mutex;
  static std::map<std::pair<const OrtEnv*, std::string>, Devices> registered;
  const std::scoped_lock lock(mutex);
  const std::pair key(runtime.environment, path.text());
  if (const auto known = registered.find(key); known != registered.end()) return known->second;
  const Devices before = all_devices(runtime);
  try {
    runtime.check(runtime.api->RegisterExecutionProviderLibrary(runtime.environment, name.c_str(), path.c_str()));
  } catch (const Error& refusal) {
    fail("cannot load {} as a plugin provider: {}", in_quotes(library), refusal.what());
  }
  Devices added = all_devices(runtime);
  std::erase_if(added, [&](const OrtEpDevice* device) { return std::ranges::count(before, device) > 0; });
  return registered[key] = added;
}

/// Returns whether it runs on the CPU, for want of a chip.
bool add_plugin(const Runtime& runtime, OrtSessionOptions& settings, const SessionOptions& options,
                const std::string& library) {
  const OrtApi& api = *runtime.api;
  const Devices devices = plugin_devices(runtime, options.provider, library);
  if (devices.empty()) fail("the provider in {} finds no device to run on", in_quotes(library));
  const auto type_of = [&](const OrtEpDevice* device) { return api.HardwareDevice_Type(api.EpDevice_Device(device)); };
  // A plugin may hold several providers. Types rise from CPU over GPU to NPU.
  const OrtEpDevice* device = *std::ranges::max_element(devices, {}, [&](const OrtEpDevice* each) {
    return std::pair(short_provider_name(api.EpDevice_EpName(each)) == short_provider_name(options.provider),
                     type_of(each));
  });
  const bool on_cpu = type_of(device) == OrtHardwareDeviceType_CPU;
  ProviderOptions all = options.provider_options;
  if (on_cpu) all.insert(options.emulator_options.begin(), options.emulator_options.end());
  const OptionLists lists(all);
  runtime.check(api.SessionOptionsAppendExecutionProvider_V2(
      &settings, runtime.environment, &device, 1, lists.keys.data(), lists.values.data(), lists.keys.size()));
  return on_cpu;
}

/// NNAPI has a function of its own, which takes its options as bits.
void add_nnapi(const Runtime& runtime, OrtSessionOptions& settings, const ProviderOptions& options) {
  const Strings bits = {"use_fp16", "use_nchw", "cpu_disabled", "cpu_only"};
  uint32_t flags = 0;
  for (const auto& [key, value] : options) {
    const auto bit = std::ranges::find(bits, key);
    if (bit == bits.end()) fail("NNAPI has no option {}; it has {}", in_quotes(key), quoted_list(bits));
    if (!value.empty() && value != "0" && value != "1") fail("NNAPI's {} is 0 or 1, not {}", key, in_quotes(value));
    if (value == "1") flags |= 1U << static_cast<unsigned>(bit - bits.begin());
  }
  using Append = OrtStatus* (*)(OrtSessionOptions*, uint32_t);
  void* append = load_symbol(runtime.library, "OrtSessionOptionsAppendExecutionProvider_Nnapi");
  runtime.check(reinterpret_cast<Append>(append)(&settings, flags));
}

void add_built_in(const Runtime& runtime, OrtSessionOptions& settings, const std::string& full_name,
                  const ProviderOptions& options) {
  const OrtApi& api = *runtime.api;
  const std::string name = short_provider_name(full_name);
  const OptionLists lists(options);
  const auto with_lists = [&](auto function, auto... first) {
    runtime.check(function(first..., lists.keys.data(), lists.values.data(), lists.keys.size()));
  };
  if (name == "nnapi") {
    add_nnapi(runtime, settings, options);
  } else if (name == "cuda") {
    const auto own = runtime.make(api.ReleaseCUDAProviderOptions, api.CreateCUDAProviderOptions);
    if (!lists.keys.empty()) with_lists(api.UpdateCUDAProviderOptions, own.get());
    runtime.check(api.SessionOptionsAppendExecutionProvider_CUDA_V2(&settings, own.get()));
  } else if (name == "tensorrt") {
    const auto own = runtime.make(api.ReleaseTensorRTProviderOptions, api.CreateTensorRTProviderOptions);
    if (!lists.keys.empty()) with_lists(api.UpdateTensorRTProviderOptions, own.get());
    runtime.check(api.SessionOptionsAppendExecutionProvider_TensorRT_V2(&settings, own.get()));
  } else {
    // The table's keys are the providers' names, but some are in capitals.
    const std::map<std::string, std::string> capitals = {{"azure", "AZURE"}, {"dml", "DML"}, {"xnnpack", "XNNPACK"}};
    const std::string key = capitals.contains(name) ? capitals.at(name) : full_name.substr(0, name.size());
    with_lists(api.SessionOptionsAppendExecutionProvider, &settings, key.c_str());
  }
}

}  // namespace

bool add_provider(const Runtime& runtime, OrtSessionOptions& settings, const SessionOptions& options) {
  if (is_cpu_provider(options.provider)) return false;
  const auto turn_on = [&](const char* key) { runtime.check(runtime.api->AddSessionConfigEntry(&settings, key, "1")); };
  if (runtime.release >= with_assignments) {
    turn_on("session.record_ep_graph_assignment_info");
  } else if (options.must_know_placement) {
    if (runtime.release < with_fallback_switch) {
      fail("ONNX Runtime {} cannot tell what a provider leaves to the CPU; 1.{} can", runtime.version,
           with_fallback_switch);
    }
    turn_on("session.disable_cpu_ep_fallback");
  }

  if (!options.provider_library.empty()) return add_plugin(runtime, settings, options, options.provider_library);
  const std::string name = short_provider_name(options.provider);
  const Strings providers = built_in_providers(runtime);
  if (const auto found = std::ranges::find(providers, name, short_provider_name); found != providers.end()) {
    add_built_in(runtime, settings, *found, options.provider_options);
    return false;
  }
  // Where pip puts a plugin, as seen from site-packages/onnxfit/lib.
  const Path installed =
      beside_library("../../onnxruntime_" + name) / library_file_name("onnxruntime_providers_" + name);
  if (path_exists(installed)) return add_plugin(runtime, settings, options, installed);
  fail(
      "this build of ONNX Runtime has no execution provider {}; it has {}. Name a plugin with --provider-library, or "
      "another build with --ort-library",
      in_quotes(options.provider), quoted_list(providers, providers.size()));
}

Strings cpu_nodes(const Runtime& runtime, const OrtSession& session) {
  if (runtime.release < with_assignments) return {};
  const OrtApi& api = *runtime.api;
  const OrtEpAssignedSubgraph* const* parts = nullptr;
  size_t part_count = 0;
  runtime.check(api.Session_GetEpGraphAssignmentInfo(&session, &parts, &part_count));
  Strings found;
  for (const OrtEpAssignedSubgraph* part : std::span(parts, part_count)) {
    if (!is_cpu_provider(runtime.get<const char*>(api.EpAssignedSubgraph_GetEpName, part))) continue;
    const OrtEpAssignedNode* const* nodes = nullptr;
    size_t count = 0;
    runtime.check(api.EpAssignedSubgraph_GetNodes(part, &nodes, &count));
    for (const OrtEpAssignedNode* node : std::span(nodes, count)) {
      const std::string op = printable(runtime.get<const char*>(api.EpAssignedNode_GetOperatorType, node));
      const std::string name = runtime.get<const char*>(api.EpAssignedNode_GetName, node);
      found.push_back(name.empty() ? op : op + " " + in_quotes(name));
    }
  }
  return found;
}

}  // namespace ort
}  // namespace onnxfit
