#include "onnxfit/pipeline.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <set>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "numerics/compare.hpp"
#include "runtime/pipeline_arrays.hpp"
#include "runtime/pipeline_frame.hpp"
#include "runtime/pipeline_stage.hpp"
#include "runtime/pipeline_stream.hpp"
#include "runtime/providers.hpp"

namespace onnxfit {
namespace {

std::vector<TensorInfo> describe(const std::vector<Port>& ports) {
  std::vector<TensorInfo> infos;
  for (const Port& port : ports) {
    TensorInfo info{port.name, std::string(type_name(port.type)), {}, std::string(layout_name(port.layout))};
    if (port.type.shape) {
      info.shape.emplace();
      for (const Dim& dim : *port.type.shape) info.shape->push_back(dim.is_static() ? dim.value() : -1);
    }
    infos.push_back(std::move(info));
  }
  return infos;
}

/// For each stage, the tensors that nothing needs after it.
std::vector<Strings> spent_tensors(const Plan& plan) {
  std::set<std::string_view> needed;
  for (const Port& port : plan.outputs) needed.insert(port.name);
  std::vector<Strings> spent(plan.stages.size());
  for (size_t stage = spent.size(); stage-- > 0;) {
    for (const Port& port : plan.stages[stage].inputs) {
      if (needed.insert(port.name).second) spent[stage].push_back(port.name);
    }
  }
  return spent;
}

ExecutorCheck::Output compare(const std::string& name, const Tensor& expected, const Tensor& actual, double tolerance) {
  if (expected.dims() != actual.dims() || expected.dtype() != actual.dtype()) return {name, HUGE_VAL, false};
  if (same_elements(expected, actual)) return {name, 0, true};
  if (!is_arithmetic(expected.dtype())) return {name, HUGE_VAL, false};
  const double error = deviation(expected, actual).worst_channel;
  // Narrow integers are quantized numbers. Wide ones are labels and indices, where near is wrong.
  const bool exact = is_integer(expected.dtype()) && bit_width(expected.dtype()) > 16;
  return {name, error, !exact && error <= tolerance};
}

}  // namespace

struct Pipeline::State {
  /// Its stages' `inputs` include the optional ones, since a frame always has those.
  Plan plan;
  NamedTensors defaults;
  RecordedVerification verification;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> optional_inputs;
  std::vector<TensorInfo> outputs;
  std::vector<StageInfo> stages;
  std::deque<StageRunner> runners;
  std::vector<Strings> spent;

  StageRunner& runner(size_t stage) {
    if (stage >= runners.size()) fail("there is no stage {}: the plan has stages 0 to {}", stage, runners.size() - 1);
    return runners[stage];
  }

  [[nodiscard]] Frame frame_of(const Arrays& given) const { return {plan, defaults, to_tensors(given)}; }

  void advance(size_t stage, Frame& frame) {
    const PlanStage& contract = plan.stages[stage];
    frame.give(contract.outputs, runners[stage].run_timed(frame.take(contract.inputs)));
    frame.drop(spent[stage]);
  }
};

Pipeline::Pipeline(const std::string& folder, const PipelineOptions& options) : state_(std::make_shared<State>()) {
  if (options.threads < 0) fail("the number of threads cannot be {}", options.threads);
  const std::string plan_path = folder + "/" + plan_file_name;
  const FileStamp opened = stamp_of(plan_path);
  Plan& plan = state_->plan = read_plan(folder);
  state_->verification = {plan.verification.status, plan.verification.summary};
  state_->optional_inputs = describe(plan.optional_inputs);
  state_->inputs = describe(plan.inputs);
  state_->outputs = describe(plan.outputs);
  const SessionOptions device = device_session_options(runtime_for(plan, options), options);
  const SessionOptions host{.threads = options.threads, .library = options.ort_library};
  for (PlanStage& stage : plan.stages) {
    for (const Port& port : stage.inputs) {
      if (!port.type.opaque.empty())
        fail("the input {} is not a tensor, and only tensors can be fed", in_quotes(port.name));
    }
    state_->stages.push_back({stage.file, std::string(place_name(stage.place)), describe(stage.inputs),
                              describe(stage.outputs), describe(stage.optional_inputs)});
    const SessionOptions& session = stage.place == Place::device ? device : host;
    const NamedTensors& defaults = state_->runners.emplace_back(folder, stage, session).defaults();
    state_->defaults.insert(defaults.begin(), defaults.end());
    stage.inputs.insert(stage.inputs.end(), stage.optional_inputs.begin(), stage.optional_inputs.end());
  }
  state_->spent = spent_tensors(plan);
  if (stamp_of(plan_path) != opened)
    fail("{} was replaced while it was being opened; open it again", in_quotes(folder));
}

const std::vector<TensorInfo>& Pipeline::inputs() const { return state_->inputs; }
const std::vector<TensorInfo>& Pipeline::optional_inputs() const { return state_->optional_inputs; }
const RecordedVerification& Pipeline::verification() const { return state_->verification; }
const std::vector<TensorInfo>& Pipeline::outputs() const { return state_->outputs; }
const std::vector<StageInfo>& Pipeline::stages() const { return state_->stages; }

Arrays Pipeline::run(const Arrays& inputs) const {
  Frame frame = state_->frame_of(inputs);
  for (size_t stage = 0; stage < state_->runners.size(); ++stage) {
    checkpoint();
    state_->advance(stage, frame);
  }
  return to_arrays(frame.take(state_->plan.outputs));
}

Stream Pipeline::stream(FrameSource source, size_t queue_size) const {
  if (!source) fail("a stream needs a source of frames");
  if (queue_size == 0) fail("a stream's queues must hold at least one frame");
  Stream::State::Steps steps;
  steps.first = [state = state_, source = std::move(source)]() -> std::optional<Frame> {
    const std::optional<Arrays> inputs = source();
    if (!inputs) return std::nullopt;
    return state->frame_of(*inputs);
  };
  for (size_t stage = 0; stage < state_->runners.size(); ++stage) {
    steps.stages.emplace_back([state = state_, stage](Frame& frame) { state->advance(stage, frame); });
  }
  steps.last = [state = state_](const Frame& frame) { return to_arrays(frame.take(state->plan.outputs)); };
  auto running = std::make_unique<Stream::State>(std::move(steps));
  running->start(queue_size);
  return Stream(std::move(running));
}

Strings Pipeline::cpu_nodes(size_t stage) const { return state_->runner(stage).session().placement().cpu_nodes; }

void Pipeline::replace(size_t stage, Executor executor) { state_->runner(stage).replace(std::move(executor)); }

ExecutorCheck Pipeline::check(size_t stage, const Arrays& inputs, double tolerance) const {
  StageRunner& runner = state_->runner(stage);
  if (!runner.is_replaced()) fail("stage {} has no executor to check; replace it first", stage);
  const std::vector<PlanStage>& contracts = state_->plan.stages;
  Frame frame = state_->frame_of(inputs);
  for (size_t i = 0; i < stage; ++i) {
    frame.give(contracts[i].outputs, state_->runners[i].run_file(frame.take(contracts[i].inputs)));
  }
  const NamedTensors given = frame.take(contracts[stage].inputs);
  const NamedTensors expected = runner.run_file(given);
  const NamedTensors actual = runner.run(given);

  ExecutorCheck result;
  for (const auto& [name, tensor] : expected) {
    const auto found = actual.find(name);
    result.outputs.push_back(found == actual.end() ? ExecutorCheck::Output{name, HUGE_VAL, false}
                                                   : compare(name, tensor, found->second, tolerance));
    result.matches &= result.outputs.back().matches;
  }
  return result;
}

std::vector<StageTiming> Pipeline::timings() const {
  std::vector<StageTiming> all;
  for (const StageRunner& runner : state_->runners) all.push_back(runner.timing());
  return all;
}

void Pipeline::reset_timings() {
  for (StageRunner& runner : state_->runners) runner.reset_timing();
}

}  // namespace onnxfit
