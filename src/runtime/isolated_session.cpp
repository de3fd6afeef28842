#include "runtime/isolated_session.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "io/model_encoder.hpp"
#include "ops/opsets/export.hpp"
#include "platform/library.hpp"
#include "platform/process.hpp"
#include "runtime/services.hpp"
#include "runtime/worker/protocol.hpp"

namespace onnxfit {

using worker::Channel;
using worker::Reply;
using worker::Request;

class Worker {
 public:
  /// Counts the starts, so that a session can tell whether the process still has it. 0 while none runs.
  [[nodiscard]] uint64_t generation() const { return process_ ? starts_ : 0; }
  uint64_t new_session_id() { return ++sessions_; }

  /// Sends a request, and calls `read` if it is done. Otherwise throws what the worker reports.
  void call(const std::function<void(Channel&)>& send, const std::function<void(Channel&)>& read) {
    if (!process_) start();
    exchange(send, read);
  }

  /// Frees the session's memory before the next request.
  void release(uint64_t session) { released_.push_back(session); }

 private:
  void start() {
    try {
      auto [ours, theirs] = Pipe::open(true);
      process_ = std::make_unique<Process>(Strings{beside_library("onnxfit-worker").text()}, std::move(theirs), Pipe());
      channel_.emplace(std::move(ours));
      ++starts_;
      released_.clear();
      exchange([](Channel&) {}, [](Channel&) {});
    } catch (const Error& error) {
      stop();
      // No model is to blame, so this must not pass for one that cannot be run.
      throw LimitError(fmt::format("cannot start ONNX Runtime: {}", error.what()));
    }
  }

  void stop() {
    process_.reset();
    channel_.reset();
  }

  void exchange(const std::function<void(Channel&)>& send, const std::function<void(Channel&)>& read) {
    Reply reply = Reply::done;
    std::string message;
    try {
      Channel& channel = *channel_;
      channel.deadline.reset();
      for (const uint64_t session : std::exchange(released_, {})) channel.write(Request::release, session);
      send(channel);
      reply = channel.read<Reply>();
      channel.deadline.reset();
      if (reply == Reply::done) return read(channel);
      message = channel.read<std::string>();
    } catch (const Pipe::Closed&) {
      report_death();
    } catch (const Pipe::TimedOut&) {
      stop();
      throw RunAborted("the run did not end", true);
    } catch (...) {
      // A message was left half sent or half read.
      stop();
      throw;
    }
    if (reply == Reply::unsupported) throw Unsupported(message);
    if (reply == Reply::over_memory_limit) throw OverMemoryLimit("the run takes too much memory");
    if (reply == Reply::out_of_memory) throw OutOfMemory(message);
    throw Error(message);
  }

  [[noreturn]] void report_death() {
    const std::unique_ptr<Process> dead = std::move(process_);
    stop();
    const Ending ending = dead->ending(true).value_or(Ending());
    if (ending.was_killed()) throw OutOfMemory("ONNX Runtime's process was killed, as happens when out of memory");
    if (ending.kind == Ending::Kind::exited && ending.code == worker::out_of_memory_status) {
      throw OutOfMemory("out of memory in ONNX Runtime");
    }
    throw RunAborted(fmt::format("ONNX Runtime crashed: {}", ending.text()), false);
  }

  std::optional<Channel> channel_;
  std::unique_ptr<Process> process_;
  uint64_t starts_ = 0;
  uint64_t sessions_ = 0;
  std::vector<uint64_t> released_;
};

std::shared_ptr<Worker> thread_worker() {
  thread_local std::weak_ptr<Worker> current;
  std::shared_ptr<Worker> worker = current.lock();
  if (!worker) current = worker = std::make_shared<Worker>();
  return worker;
}

struct IsolatedSession::State {
  State(const FileModel& model, SessionOptions settings) : options(std::move(settings)) {
    for (const Value* input : model.graph->inputs()) input_names.push_back(input->name);
    // The worker gets no weights in the model, so what needs their elements is done here.
    holds_qonnx(model) ? encode(expand_qonnx(model)) : encode(model);
  }

  ~State() {
    if (is_loaded()) worker->release(id);
  }

  State(const State&) = delete;
  State& operator=(const State&) = delete;

  void encode(const FileModel& written) {
    const auto feed = [&](const std::string& name, const Tensor& elements) {
      weights.emplace_back(name, elements);
      return true;
    };
    // The optimiser and providers need the weights as constants.
    const wire::Encoder message = options.optimize ? encode_model(written, {}) : encode_model(written, {.feed = feed});
    if (message.size() > largest_message) {
      throw Unsupported(
          fmt::format("the weights inside the model{} pass 2 GB", options.optimize ? "" : "'s subgraphs"));
    }
    bytes = message.filled();
  }

  [[nodiscard]] bool is_loaded() const { return generation != 0 && generation == worker->generation(); }

  void load() {
    const auto send = [&](Channel& channel) {
      channel.write(Request::load, id, options, bytes, weights.size());
      for (const auto& [name, elements] : weights) channel.write(name, elements.key());
      for (const int64_t position : channel.read<Ints>()) channel.write(weights.at(position).second);
    };
    worker->call(send, [&](Channel& channel) {
      converted_opset = channel.read<int>();
      placement = channel.read<Placement>();
    });
    generation = worker->generation();
  }

  std::shared_ptr<Worker> worker = thread_worker();
  uint64_t id = worker->new_session_id();
  uint64_t generation = 0;
  SessionOptions options;
  Placement placement;
  int converted_opset = 0;
  Strings input_names;
  /// Kept to load the model again after a crash.
  std::string bytes;
  std::vector<std::pair<std::string, Tensor>> weights;
};

IsolatedSession::IsolatedSession(const FileModel& model, int threads)
    : IsolatedSession(model, SessionOptions{.threads = threads}) {}

IsolatedSession::IsolatedSession(const FileModel& model, const SessionOptions& options)
    : state_(std::make_unique<State>(model, options)) {
  state_->load();
}

IsolatedSession::IsolatedSession(IsolatedSession&& other) noexcept = default;
IsolatedSession& IsolatedSession::operator=(IsolatedSession&& other) noexcept = default;
IsolatedSession::~IsolatedSession() = default;

int IsolatedSession::converted_opset() const { return state_->converted_opset; }
const Placement& IsolatedSession::placement() const { return state_->placement; }

NamedTensors IsolatedSession::run(const NamedTensors& tensors, const RunLimits& limits, MemoryUse* use) const {
  NamedTensors inputs;
  for (const std::string& name : state_->input_names) {
    const auto found = tensors.find(name);
    if (found == tensors.end()) fail("there is no data for the input {}", in_quotes(name));
    inputs.insert(*found);
  }
  if (!state_->is_loaded()) state_->load();

  NamedTensors outputs;
  const auto send = [&](Channel& channel) {
    channel.write(Request::run, state_->id, limits.bytes, inputs);
    if (limits.seconds) {
      channel.deadline = Pipe::Clock::now() + std::chrono::milliseconds(static_cast<int64_t>(*limits.seconds * 1e3));
    }
  };
  state_->worker->call(send, [&](Channel& channel) {
    outputs = channel.read<NamedTensors>();
    const auto allocated = channel.read<size_t>();
    const auto peak = channel.read<size_t>();
    if (use) *use = {use->allocated + allocated, std::max(use->peak, peak)};
  });
  return outputs;
}

std::optional<std::vector<Tensor>> evaluate_on_runtime(const CanonicalModel& model) {
  const auto is_tensor = [](const Value* value) { return value->type.opaque.empty(); };
  if (!std::ranges::all_of(model.graph->outputs(), is_tensor)) return std::nullopt;
  try {
    const NamedTensors results = IsolatedSession(export_model(model)).run({}, {.bytes = 2 * limits::folded_bytes});
    std::vector<Tensor> outputs;
    for (const Value* output : model.graph->outputs()) outputs.push_back(results.at(output->name));
    return outputs;
  } catch (const LimitError&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace onnxfit
