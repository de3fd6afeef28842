#include "onnxfit/pipeline.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <set>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "numerics/compare.hpp"
#include "runtime/pipeline_arrays.hpp"
#include "runtime/pipeline_frame.hpp"
#include "runtime/pipeline_stage.hpp"
#include "runtime/pipeline_state.hpp"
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

Arrays outputs_of(const Frame& frame) { return to_arrays(frame.take(frame.plan().outputs)); }

}  // namespace

struct Pipeline::State {
  /// One of `stages`.
  struct Step {
    const Plan* plan;
    const PlanStage* contract;
    Strings spent;
  };

  /// One for each variant. Their stages' `inputs` include the optional ones, since a frame always has those.
  std::vector<Plan> plans;
  NamedTensors defaults;
  RecordedVerification verification;
  std::vector<TensorInfo> optional_inputs;
  std::vector<StateInfo> state;
  std::vector<VariantInfo> variants;
  std::vector<StageInfo> stages;
  std::vector<Step> steps;
  std::deque<StageRunner> runners;

  /// Held throughout a run that depends on the one before. An executor may ask for a reset.
  std::recursive_mutex carrying;
  CarriedState carried;

  void open(const std::string& folder, Plan& plan, const PipelineOptions& options) {
    if (variants.empty() || verification.matches())
      verification = {plan.verification.status, plan.verification.summary};
    VariantInfo& variant = variants.emplace_back(describe(plan.inputs), describe(plan.outputs));
    const SessionOptions device = device_session_options(runtime_for(plan, options), options);
    const SessionOptions host{.threads = options.threads, .library = options.ort_library};
    for (PlanStage& stage : plan.stages) {
      for (const Port& port : stage.inputs) {
        if (!port.type.opaque.empty())
          fail("the input {} is not a tensor, and only tensors can be fed", in_quotes(port.name));
      }
      variant.stages.push_back(stages.size());
      stages.push_back({stage.file, std::string(place_name(stage.place)), describe(stage.inputs),
                        describe(stage.outputs), describe(stage.optional_inputs)});
      const NamedTensors& own =
          runners.emplace_back(folder, stage, stage.place == Place::device ? device : host).defaults();
      defaults.insert(own.begin(), own.end());
      stage.inputs.insert(stage.inputs.end(), stage.optional_inputs.begin(), stage.optional_inputs.end());
    }
    std::vector<Strings> spent = spent_tensors(plan);
    for (size_t i = 0; i < spent.size(); ++i) steps.push_back({&plan, &plan.stages[i], std::move(spent[i])});
  }

  StageRunner& runner(size_t stage) {
    if (stage >= runners.size()) fail("there is no stage {}: the plan has stages 0 to {}", stage, runners.size() - 1);
    return runners[stage];
  }

  [[nodiscard]] const Plan& plan_for(const NamedTensors& given) const {
    Strings faults;
    for (const Plan& plan : plans) {
      const auto misfit = std::ranges::find_if(plan.inputs, [&](const Port& port) {
        return given.contains(port.name) && !types_agree(port.type, type_of(given.at(port.name)));
      });
      if (misfit == plan.inputs.end() || plans.size() == 1) return plan;
      faults.push_back(fmt::format("{} takes {} as {}, not {}", in_quotes(plan.model), in_quotes(misfit->name),
                                   printable(misfit->type.text()), type_of(given.at(misfit->name)).text()));
    }
    fail("the inputs suit none of the model's sizes: {}", join(faults, "; "));
  }

  [[nodiscard]] Frame frame_of(const Plan& plan, const NamedTensors& given) {
    if (fed_state(plan, given).size() == plan.state.size()) return {plan, defaults, given};
    const std::scoped_lock lock(carrying);
    return {plan, defaults, carried.complete(plan, given)};
  }

  void advance(size_t stage, Frame& frame) {
    const Step& step = steps[stage];
    if (frame.is_finished || step.plan != &frame.plan()) return;
    frame.give(step.contract->outputs, runners[stage].run_timed(frame.take(step.contract->inputs)));
    frame.drop(step.spent);
  }

  void finish(Frame& frame, const Strings& fed) {
    if (std::exchange(frame.is_finished, true) || frame.plan().state.empty()) return;
    const std::scoped_lock lock(carrying);
    carried.keep(frame.plan(), fed, frame.take(frame.plan().outputs));
  }

  Frame run(const NamedTensors& given) {
    const Plan& plan = plan_for(given);
    const Strings fed = fed_state(plan, given);
    std::unique_lock turn(carrying, std::defer_lock);
    if (fed.size() < plan.state.size()) turn.lock();
    Frame frame = frame_of(plan, given);
    for (size_t stage = 0; stage < steps.size(); ++stage) {
      checkpoint();
      advance(stage, frame);
    }
    finish(frame, fed);
    return frame;
  }
};

Pipeline::Pipeline(const std::string& folder, const PipelineOptions& options) : state_(std::make_shared<State>()) {
  if (options.threads < 0) fail("the number of threads cannot be {}", options.threads);
  const std::string plan_path = folder + "/" + plan_file_name;
  const FileStamp opened = stamp_of(plan_path);
  Plan first = read_plan(folder);
  state_->optional_inputs = describe(first.optional_inputs);
  for (const StateTensor& each : first.state) state_->state.push_back({each.input, each.output});
  state_->plans = std::exchange(first.variants, {});
  state_->plans.insert(state_->plans.begin(), std::move(first));
  for (Plan& plan : state_->plans) state_->open(folder, plan, options);
  if (stamp_of(plan_path) != opened)
    fail("{} was replaced while it was being opened; open it again", in_quotes(folder));
}

const std::vector<TensorInfo>& Pipeline::inputs() const { return state_->variants.front().inputs; }
const std::vector<TensorInfo>& Pipeline::optional_inputs() const { return state_->optional_inputs; }
const RecordedVerification& Pipeline::verification() const { return state_->verification; }
const std::vector<TensorInfo>& Pipeline::outputs() const { return state_->variants.front().outputs; }
const std::vector<StageInfo>& Pipeline::stages() const { return state_->stages; }
const std::vector<StateInfo>& Pipeline::state() const { return state_->state; }
const std::vector<VariantInfo>& Pipeline::variants() const { return state_->variants; }

Arrays Pipeline::run(const Arrays& inputs) const { return outputs_of(state_->run(to_tensors(inputs))); }

void Pipeline::reset_state() {
  const std::scoped_lock lock(state_->carrying);
  state_->carried.reset();
}

Stream Pipeline::stream(FrameSource source, size_t queue_size) const {
  if (!source) fail("a stream needs a source of frames");
  if (queue_size == 0) fail("a stream's queues must hold at least one frame");
  Stream::State::Steps steps;
  steps.first = [state = state_, source = std::move(source), is_first = true,
                 overlaps = false]() mutable -> std::optional<Frame> {
    const std::optional<Arrays> inputs = source();
    if (!inputs) return std::nullopt;
    const NamedTensors given = to_tensors(*inputs);
    const Plan& plan = state->plan_for(given);
    const bool omits_state = fed_state(plan, given).size() < plan.state.size();
    if (omits_state && overlaps) fail("a stream's frames must go on feeding the state, once any but the first has");
    // The next frame may depend on the first, even if that feeds the state.
    if (!plan.state.empty() && (std::exchange(is_first, false) || omits_state)) return state->run(given);
    overlaps = true;
    return state->frame_of(plan, given);
  };
  for (size_t stage = 0; stage < state_->runners.size(); ++stage) {
    steps.stages.emplace_back([state = state_, stage](Frame& frame) { state->advance(stage, frame); });
  }
  steps.last = [state = state_](Frame& frame) {
    Strings all;
    for (const StateTensor& each : frame.plan().state) all.push_back(each.input);
    state->finish(frame, all);
    return outputs_of(frame);
  };
  auto running = std::make_unique<Stream::State>(std::move(steps));
  running->start(queue_size);
  return Stream(std::move(running));
}

Strings Pipeline::cpu_nodes(size_t stage) const { return state_->runner(stage).session().placement().cpu_nodes; }

void Pipeline::replace(size_t stage, Executor executor) { state_->runner(stage).replace(std::move(executor)); }

ExecutorCheck Pipeline::check(size_t stage, const Arrays& inputs, double tolerance) const {
  StageRunner& runner = state_->runner(stage);
  if (!runner.is_replaced()) fail("stage {} has no executor to check; replace it first", stage);
  const State::Step& checked = state_->steps[stage];
  Frame frame = state_->frame_of(*checked.plan, to_tensors(inputs));
  for (size_t i = 0; i < stage; ++i) {
    const State::Step& step = state_->steps[i];
    if (step.plan != checked.plan) continue;
    frame.give(step.contract->outputs, state_->runners[i].run_file(frame.take(step.contract->inputs)));
  }
  const NamedTensors given = frame.take(checked.contract->inputs);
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
