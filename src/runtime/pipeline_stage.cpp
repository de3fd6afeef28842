#include "runtime/pipeline_stage.hpp"

#include <algorithm>
#include <chrono>
#include <set>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "partition/default_inputs.hpp"
#include "partition/layout.hpp"
#include "runtime/pipeline_arrays.hpp"

namespace onnxfit {
namespace {

/// Between the ports' layout and that of a device stage's file, which is always the model's.
NamedTensors convert(NamedTensors tensors, const std::vector<Port>& ports, bool to_file) {
  std::set<std::string_view> done;
  for (const Port& port : ports) {
    if (port.layout == Layout::onnx || !done.insert(port.name).second) continue;
    Tensor& tensor = tensors.at(port.name);
    tensor =
        to_file ? change_layout(tensor, port.layout, Layout::onnx) : change_layout(tensor, Layout::onnx, port.layout);
  }
  return tensors;
}

}  // namespace

Type type_of(const Tensor& tensor) { return {tensor.dtype(), to_shape(tensor.dims())}; }

StageRunner::StageRunner(const std::string& folder, const PlanStage& contract, SessionOptions options)
    : contract_(contract), path_(stage_path(folder, contract)), options_(std::move(options)) {
  Strings paths;
  model_ = read_stage(folder, contract, &paths);
  paths.push_back(path_);
  for (const std::string& path : paths) files_.emplace(path, stamp_of(path));
  for (const Value* constant : contract.optional_inputs.empty() ? std::vector<Value*>() : model_->graph->constants()) {
    if (std::ranges::count(contract.optional_inputs, constant->name, &Port::name) == 0) continue;
    defaults_.emplace(constant->name, *constant->constant());
  }
}

/// Throws `Error` for a file that was written over, since its mapping has changed with it.
bool StageRunner::files_are_in_place() const {
  bool in_place = true;
  for (const auto& [path, opened] : files_) {
    const FileStamp now = stamp_of(path);
    if (now == opened) continue;
    if (now.identity == opened.identity) {
      fail("{} was overwritten after the pipeline was opened; open it again", in_quotes(file_name_of(path)));
    }
    in_place = false;
  }
  return in_place;
}

/// From its path if possible, where ONNX Runtime needs no copy of the weights and sees them as constants at any size.
Session StageRunner::load() const {
  if (files_are_in_place() && defaults_.empty()) {
    try {
      Session session(path_, options_);
      if (files_are_in_place()) return session;
    } catch (const Error&) {
      if (files_are_in_place()) throw;
    }
  }
  return Session(with_defaults_as_inputs(*model_, defaults_), options_);
}

void StageRunner::replace(Executor executor) {
  auto fresh = executor ? std::make_shared<Replacement>(std::move(executor)) : nullptr;
  // The old executor is destroyed after the lock is released, since that may run the user's code.
  const std::scoped_lock lock(mutex_);
  replacement_.swap(fresh);
}

std::shared_ptr<StageRunner::Replacement> StageRunner::replacement() const {
  const std::scoped_lock lock(mutex_);
  return replacement_;
}

const Session& StageRunner::session() {
  const std::scoped_lock lock(loading_);
  if (session_) return *session_;
  // ONNX Runtime's optimiser fails on some models that run well without it.
  for (const bool optimize : {true, false}) {
    try {
      options_.optimize = optimize;
      session_.emplace(load());
      break;
    } catch (const Error& error) {
      if (!optimize) fail("cannot load the stage {}: {}", in_quotes(contract_.file), error.what());
    }
  }
  model_.reset();
  return *session_;
}

NamedTensors StageRunner::run_file(const NamedTensors& inputs) {
  const Session& loaded = session();
  try {
    if (contract_.place == Place::host) return loaded.run(inputs);
    return convert(loaded.run(convert(inputs, contract_.inputs, true)), contract_.outputs, false);
  } catch (const Error& error) {
    fail("the stage {} failed: {}", in_quotes(contract_.file), error.what());
  }
}

NamedTensors StageRunner::run_executor(Replacement& replacement, const NamedTensors& inputs) const {
  const std::scoped_lock lock(replacement.busy);
  NamedTensors outputs = to_tensors(replacement.executor(to_arrays(inputs)));
  for (const Port& port : contract_.outputs) {
    const auto found = outputs.find(port.name);
    if (found == outputs.end()) {
      fail("the executor of the stage {} gave no {}", in_quotes(contract_.file), in_quotes(port.name));
    }
    const Tensor& tensor = found->second;
    if (port.type.opaque.empty() && !types_agree(port.type, type_of(tensor))) {
      fail("the executor of the stage {} gave {} as {}, but the plan needs {}{}", in_quotes(contract_.file),
           in_quotes(port.name), type_of(tensor).text(), printable(port.type.text()),
           port.layout == Layout::nhwc ? " (nhwc)" : "");
    }
  }
  return outputs;
}

NamedTensors StageRunner::run(const NamedTensors& inputs) {
  const auto replaced = replacement();
  return replaced ? run_executor(*replaced, inputs) : run_file(inputs);
}

NamedTensors StageRunner::run_timed(const NamedTensors& inputs) {
  if (!is_replaced()) session();
  const auto start = std::chrono::steady_clock::now();
  NamedTensors outputs = run(inputs);
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();

  const std::scoped_lock lock(mutex_);
  timing_.fastest_seconds = timing_.runs == 0 ? seconds : std::min(timing_.fastest_seconds, seconds);
  timing_.slowest_seconds = std::max(timing_.slowest_seconds, seconds);
  timing_.total_seconds += seconds;
  ++timing_.runs;
  return outputs;
}

StageTiming StageRunner::timing() const {
  const std::scoped_lock lock(mutex_);
  return timing_;
}

void StageRunner::reset_timing() {
  const std::scoped_lock lock(mutex_);
  timing_ = {};
}

}  // namespace onnxfit
