#include "driver/verify_provider.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "confirm/device_tolerance.hpp"
#include "runtime/providers.hpp"
#include "verify/model_pair.hpp"
#include "verify/samples.hpp"
#include "verify/test_data.hpp"

namespace onnxfit {
namespace {

using namespace verification;
using Status = Verification::Status;

struct Trial {
  NamedTensors feeds;
  NamedTensors expected;
};

/// The user's samples, or else two seeded ones, with the original's results. Extreme data would only overflow float16.
std::vector<Trial> make_trials(const ModelPair& pair, const Reference& reference, std::string& obstacle) {
  const Graph& graph = *pair.pinned.graph;
  const FileModel runnable = pair.runnable(reference);
  const Chain original = pair.chain({&runnable}, {}, 1);
  std::vector<NamedTensors> given = split_samples(graph, pair.options.samples);
  const bool is_seeded = given.empty();
  if (is_seeded) given.resize(2);

  std::vector<Trial> trials;
  for (size_t i = 0; i < given.size(); ++i) {
    given[i].insert(pair.defaults.begin(), pair.defaults.end());
    const Draw draw{i % 2 == 0 ? Distribution::normal : Distribution::positive, i + 1};
    const Graph& inferred = reference.imported().graph ? *reference.imported().graph : graph;
    for (const InputShapes& shapes : candidate_shapes(graph, inferred, given[i], SizeKind::usual)) {
      try {
        NamedTensors feeds = make_sample(graph, reference, shapes, given[i], draw);
        feeds.insert(pair.pinned_values.begin(), pair.pinned_values.end());
        trials.push_back({feeds, original.run(feeds, {.seconds = 600})});
        break;
      } catch (const Error& error) {
        obstacle = error.what();
      }
    }
    if (!is_seeded && trials.size() <= i) return {};
  }
  return trials;
}

/// The stages, each loaded where its plan places it.
class PlacedStages {
 public:
  PlacedStages(const Plan& plan, const Models& stages, const SessionOptions& device)
      : plan_(&plan), provider_(in_quotes(device.provider)) {
    for (size_t i = 0; i < stages.size(); ++i) {
      report_progress("loading " + printable(plan.stages[i].file));
      at_stage(i, [&] {
        sessions_.push_back(on_device(i) ? IsolatedSession(*stages[i], device) : IsolatedSession(*stages[i]));
      });
    }
  }

  [[nodiscard]] NamedTensors run(NamedTensors tensors) const {
    for (size_t i = 0; i < sessions_.size(); ++i) {
      at_stage(i, [&] {
        for (const auto& [name, tensor] : sessions_[i].run(tensors)) tensors[name] = tensor;
      });
    }
    return tensors;
  }

  /// Why the device stages do not count as run by the provider; empty if they do.
  [[nodiscard]] std::string shortfall() const {
    bool any = false;
    for (size_t i = 0; i < sessions_.size(); ++i) {
      any = any || on_device(i);
      const Strings& left = sessions_[i].placement().cpu_nodes;
      if (!left.empty()) return fmt::format("in {}, {} {}", file(i), provider_, left_to_cpu_text(left));
    }
    return any ? "" : fmt::format("there is no device stage for {} to run", provider_);
  }

  /// What runs where.
  [[nodiscard]] Strings notes() const {
    Strings notes;
    for (size_t i = 0; i < sessions_.size(); ++i) {
      const Placement& placement = sessions_[i].placement();
      std::string note = file(i) + " is a host stage, and ran on the CPU";
      if (on_device(i)) {
        note = fmt::format("{} ran {} on {}", file(i), placement.cpu_nodes.empty() ? "whole" : "in part at most",
                           provider_);
      }
      if (placement.without_chip) note += ", which found no chip and used this machine's processor";
      if (const int opset = sessions_[i].converted_opset()) note += fmt::format(", converted to opset {}", opset);
      notes.push_back(note + ".");
    }
    return notes;
  }

 private:
  [[nodiscard]] bool on_device(size_t stage) const { return plan_->stages[stage].place == Place::device; }
  [[nodiscard]] std::string file(size_t stage) const { return in_quotes(plan_->stages[stage].file); }

  void at_stage(size_t stage, const std::function<void()>& work) const {
    try {
      work();
    } catch (const Error& error) {
      fail("cannot run {} on {}: {}", file(stage), on_device(stage) ? provider_ : "the CPU", error.what());
    }
  }

  const Plan* plan_;
  std::string provider_;
  std::vector<IsolatedSession> sessions_;
};

bool has_finite_element(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return tensor.size() > 0;
  return std::ranges::any_of(tensor.doubles(), [](double number) { return std::isfinite(number); });
}

}  // namespace

Verification verify_on_provider(const FileModel& original, const Plan& plan, const Models& stages,
                                const VerifyOptions& options, const PipelineOptions& chosen) {
  const DeviceRuntime runtime = runtime_for(plan, chosen);
  SessionOptions device = device_session_options(runtime, chosen);
  if (device.provider.empty()) fail("--ort-library needs --provider NAME");
  device.must_know_placement = true;
  const ModelPair pair(original, stages, options);
  if (!pair.mismatch.empty()) return {.status = Status::differs, .summary = pair.mismatch};

  const PlacedStages placed(plan, pair.stages, device);
  const Reference reference = Reference::of(pair.pinned).value_or(Reference());
  std::string obstacle = "its inputs' sizes are unknown";
  const std::vector<Trial> trials = make_trials(pair, reference, obstacle);
  if (trials.empty()) return {.summary = "the original cannot be run: " + obstacle};

  double allowed = 0;
  for (const FileModel* stage : stages) allowed = std::max(allowed, confirm::device_tolerance(runtime, *stage));
  std::vector<NamedTensors> results;
  for (const Trial& trial : trials) {
    report_progress(fmt::format("running sample {} of {}", results.size() + 1, trials.size()));
    results.push_back(placed.run(trial.feeds));
  }

  Verification result{.samples = trials.size(), .notes = placed.notes()};
  std::string difference;
  std::string doubt = placed.shortfall();
  double largest = 0;
  double widest = 0;
  for (const Value* output : pair.pinned.graph->outputs()) {
    const std::string& name = output->name;
    Tolerance tolerance = pair.tolerance(reference, name, true, false);
    tolerance.relative = options.tolerance.value_or(std::max(tolerance.relative, allowed));
    // A device's rounding drowns faint channels, and it may have no NaN to give where the original has one.
    tolerance.faint_channels = tolerance.same_non_finite = false;
    Verification::Output outcome{name};
    bool is_shown = false;
    for (size_t i = 0; i < trials.size() && !reference.properties(name).random; ++i) {
      const Tensor& expected = trials[i].expected.at(name);
      const Difference found =
          confirm::compare_device_result(expected, results[i].at(name), tolerance, confirm::is_quantized(*output));
      is_shown = is_shown || has_finite_element(expected);
      outcome = {name, std::max(outcome.error, found.error), outcome.matches && found.matches};
      if (!found.matches && difference.empty()) {
        difference =
            fmt::format("output {} {}, with a tolerance of {:.1e}", in_quotes(name), found.text, tolerance.relative);
      }
    }
    if (!is_shown && doubt.empty()) {
      doubt = fmt::format("output {} is random, empty or not finite on every sample; try --input", in_quotes(name));
    }
    largest = std::max(largest, outcome.error);
    widest = std::max(widest, tolerance.relative);
    result.outputs.push_back(std::move(outcome));
  }

  const std::string where = "with the device stages on " + in_quotes(device.provider);
  if (!difference.empty()) {
    result.status = Status::differs;
    result.summary = fmt::format("{}, {}", where, difference);
  } else if (!doubt.empty()) {
    result.summary = doubt;
  } else {
    result.status = Status::matches;
    result.summary = fmt::format("{}, the outputs match the original's on {} (largest error {:.1e}, of {:.1e} allowed)",
                                 where, count_of(trials.size(), "sample"), largest, widest);
  }
  return result;
}

}  // namespace onnxfit
