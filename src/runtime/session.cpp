#include "runtime/session.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <set>
#include <utility>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "io/model_encoder.hpp"
#include "io/onnx_file.hpp"
#include "ir/schema.hpp"
#include "ops/opsets/export.hpp"
#include "ops/opsets/import.hpp"
#include "ops/saturation.hpp"
#include "platform/path.hpp"
#include "runtime/services.hpp"
#include "runtime/session_api.hpp"

namespace onnxfit {
namespace {

/// ONNX Runtime reads newer opsets before it has all their kernels. These two are well covered.
constexpr int settled_opsets[] = {21, 18};

std::atomic<int> runs_under_way = 0;

ort::Owned<OrtSessionOptions> make_settings(const ort::Runtime& runtime, const SessionOptions& options) {
  const OrtApi& api = *runtime.api;
  auto settings = runtime.make(api.ReleaseSessionOptions, api.CreateSessionOptions);
  runtime.check(api.SetSessionLogSeverityLevel(settings.get(), ORT_LOGGING_LEVEL_FATAL));
  runtime.check(api.SetIntraOpNumThreads(settings.get(), options.threads));
  // Threads that spin on after a run would slow the next session down.
  runtime.check(api.AddSessionConfigEntry(settings.get(), "session.force_spinning_stop", "1"));
  if (!options.optimize) {
    runtime.check(api.SetSessionGraphOptimizationLevel(settings.get(), ORT_DISABLE_ALL));
    runtime.check(api.DisableMemPattern(settings.get()));
    runtime.check(api.AddSessionConfigEntry(settings.get(), "session.intra_op.allow_spinning", "0"));
    // The worker process registers one.
    runtime.check(api.AddSessionConfigEntry(settings.get(), "session.use_env_allocators", "1"));
  }
  return settings;
}

}  // namespace

struct Session::State {
  State(const FileModel& model, const SessionOptions& options)
      : runtime(ort::Runtime::load(options.library)),
        optimize(options.optimize),
        settings(make_settings(runtime, options)),
        has_provider(!is_cpu_provider(options.provider)),
        without_chip(ort::add_provider(runtime, *settings, options)) {
    for (const Value* input : model.graph->inputs()) input_names.push_back(input->name);
    for (const Value* output : model.graph->outputs()) output_names.push_back(output->name);
    std::set<std::string_view> seen;
    for (const std::string& name : output_names) {
      if (seen.insert(name).second) fetched.push_back(name.c_str());
    }
  }

  void load(const FileModel& model) {
    if (holds_qonnx(model)) {
      load_standard(expand_qonnx(model));
    } else {
      const std::optional<FileModel> exact = optimize ? std::nullopt : without_saturation(model);
      load_standard(exact ? *exact : model);
    }
    if (converted_opset == model.opset()) converted_opset = 0;
  }

  /// Tries the model's own opset, then others that the runtime may have the kernels for.
  void load_standard(const FileModel& model) {
    std::exception_ptr refusal;
    const auto loads = [&](const FileModel& written) {
      try {
        load_written(written);
      } catch (const Unsupported&) {
        if (!refusal) refusal = std::current_exception();
      }
      return session != nullptr;
    };
    const int own = model.opset();
    const bool readable = own <= runtime.newest_opset && (own >= oldest_opset || own == 0);
    if (readable && loads(model)) return;

    std::set<int> tried{own};
    try {
      const CanonicalModel canonical = import_model(model);
      for (const int preferred : {std::max(own, oldest_opset), settled_opsets[0], settled_opsets[1]}) {
        converted_opset = writable_opset(*canonical.graph, std::min(preferred, runtime.newest_opset));
        if (converted_opset > runtime.newest_opset || !tried.insert(converted_opset).second) continue;
        if (loads(export_model(canonical, converted_opset))) return;
      }
    } catch (const Error&) {
      if (!refusal) throw;
    }
    if (refusal) std::rethrow_exception(refusal);
    throw Unsupported(fmt::format("ONNX Runtime {} reads opsets up to {}, and the model needs {}", runtime.version,
                                  runtime.newest_opset, converted_opset));
  }

  /// Weights that are fed as inputs are neither copied nor bound by protobuf's 2 GB. But the
  /// optimiser cannot see them, so a session that optimises gets them inside the model if it can.
  void load_written(const FileModel& model) {
    weights.clear();
    weight_names.clear();
    wire::Encoder message;
    if (optimize) message = encode_model(model, {}, runtime.newest_ir);
    if (!optimize || message.size() > largest_message) {
      const auto feed = [&](const std::string& name, const Tensor& elements) {
        weight_names.push_back(name);
        weights.emplace_back(runtime, elements);
        return true;
      };
      message = encode_model(model, {.feed = feed}, runtime.newest_ir);
    }
    if (message.size() > largest_message) throw Unsupported("the weights inside the model's subgraphs pass 2 GB");
    const std::string bytes = message.filled();
    session = runtime.make(runtime.api->ReleaseSession, runtime.api->CreateSessionFromArray, runtime.environment,
                           bytes.data(), bytes.size(), settings.get());
  }

  const ort::Runtime& runtime;
  bool optimize;
  ort::Owned<OrtSessionOptions> settings;
  bool has_provider;
  bool without_chip;
  ort::Owned<OrtSession> session{nullptr, nullptr};
  int converted_opset = 0;
  Strings input_names;
  Strings output_names;
  /// `output_names` without repeats.
  std::vector<const char*> fetched;
  Strings weight_names;
  std::vector<ort::Feed> weights;
};

Session::Session(const FileModel& model, const SessionOptions& options)
    : state_(std::make_unique<State>(model, options)) {
  state_->load(model);
}

Session::Session(const std::string& path, const SessionOptions& options) {
  // Reading it first also confines its external data to its folder.
  const FileModel model = read_model(path);
  state_ = std::make_unique<State>(model, options);
  const ort::Runtime& runtime = state_->runtime;
  try {
    state_->session = runtime.make(runtime.api->ReleaseSession, runtime.api->CreateSession, runtime.environment,
                                   Path(path).c_str(), state_->settings.get());
  } catch (const Error&) {
    state_->load(model);
  }
}

Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

const Strings& Session::input_names() const { return state_->input_names; }
const Strings& Session::output_names() const { return state_->output_names; }
int Session::converted_opset() const { return state_->converted_opset; }

Placement Session::placement() const {
  if (!state_->has_provider) return {};
  return {ort::cpu_nodes(state_->runtime, *state_->session), state_->without_chip};
}

NamedTensors Session::run(const NamedTensors& tensors) const {
  const State& state = *state_;
  const ort::Runtime& runtime = state.runtime;
  std::vector<ort::Feed> inputs;
  std::vector<const char*> names;
  std::vector<const OrtValue*> values;
  for (const std::string& name : state.input_names) {
    const auto found = tensors.find(name);
    if (found == tensors.end()) fail("there is no data for the input {}", in_quotes(name));
    names.push_back(name.c_str());
    values.push_back(inputs.emplace_back(runtime, found->second).value.get());
  }
  for (size_t i = 0; i < state.weights.size(); ++i) {
    names.push_back(state.weight_names[i].c_str());
    values.push_back(state.weights[i].value.get());
  }

  std::vector<OrtValue*> raw(state.fetched.size());
  ++runs_under_way;
  OrtStatus* status = runtime.api->Run(state.session.get(), nullptr, names.data(), values.data(), values.size(),
                                       state.fetched.data(), raw.size(), raw.data());
  --runs_under_way;
  std::vector<ort::Owned<OrtValue>> outputs;
  for (OrtValue* output : raw) outputs.emplace_back(output, runtime.api->ReleaseValue);
  runtime.check(status);

  NamedTensors results;
  for (size_t i = 0; i < outputs.size(); ++i)
    ort::add_result(runtime, state.fetched[i], std::move(outputs[i]), results);
  // An input that is also an output comes back as a view that does not own its elements.
  for (size_t i = 0; i < names.size(); ++i) {
    const auto result = results.find(names[i]);
    if (result == results.end() || result->second.dtype() == DType::string) continue;
    const ort::Feed& feed = i < inputs.size() ? inputs[i] : state.weights[i - inputs.size()];
    result->second = Tensor(result->second.dtype(), result->second.dims(), feed.bytes);
  }
  return results;
}

bool is_runtime_running() { return runs_under_way > 0; }

}  // namespace onnxfit
