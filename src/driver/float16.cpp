#include "driver/float16.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "driver/coverage.hpp"
#include "ops/traits.hpp"
#include "partition/layout.hpp"
#include "precision/conversion.hpp"
#include "precision/faults.hpp"
#include "runtime/isolated_session.hpp"
#include "target/profile.hpp"

namespace onnxfit {

struct Unconverted {
  Fitting fitting;
  /// What the conversion was chosen on, and the outputs in float32. Empty if the model could not be run.
  Feeds feeds;
  Feeds outputs;
};

namespace {

using float16::Detail;
using float16::Fault;
using float16::Observation;

/// Taking nodes out of float16 can bring other faults to light.
constexpr int most_attempts = 6;
/// More than this is not what rounding ordinarily costs.
constexpr double ordinary_error = 2e-2;

/// The run in float32, with its ranges.
std::optional<Observation> observe_exactly(Fitting& fitting, const Feeds& feeds) {
  if (feeds.empty()) return std::nullopt;
  report_progress("simulating float16");
  try {
    return float16::observe(fitting.model, {}, feeds, Detail::ranges);
  } catch (const Error& error) {
    note_unmeasured(fitting.notes, error);
    return std::nullopt;
  }
}

/// Sets `Fitting::float16`, unless the simulation fails.
std::vector<Fault> simulate(Fitting& fitting, const NodeSet& nodes, const Feeds& feeds, const Observation& exact) {
  try {
    fitting.float16 = float16::simulate(fitting.model, nodes, feeds, exact);
    if (!std::isfinite(*fitting.float16->error)) return float16::nan_faults(fitting.model, nodes, feeds, exact.ranges);
  } catch (const Error& error) {
    note_unmeasured(fitting.notes, error);
  }
  return {};
}

std::vector<Fault> find_faults(Fitting& fitting, const Target& target, const Feeds& samples) {
  const NodeSet nodes = float16::float16_nodes(fitting.partition);
  const std::optional<Observation> exact = nodes.empty() ? std::nullopt : observe_exactly(fitting, samples);
  std::vector<Fault> faults =
      float16::range_faults(*fitting.model.graph, nodes, exact ? exact->ranges : float16::Ranges());
  if (faults.empty() && exact && target.profile().exp_wraps)
    faults = float16::exp_faults(*fitting.model.graph, nodes, exact->ranges);
  return faults.empty() && exact ? simulate(fitting, nodes, samples, *exact) : faults;
}

/// Faults of one kind make one obstacle, which names the first tensor.
void add_obstacles(std::vector<Obstacle>& obstacles, const std::vector<Fault>& faults, const CanonicalModel& model) {
  for (const Fault& fault : faults) {
    auto like = std::ranges::find(obstacles, fault.need, &Obstacle::need);
    if (like == obstacles.end()) {
      like = obstacles.insert(like, {.op = fault.nodes.front()->op.name(), .need = fault.need, .found = fault.found});
    }
    for (const Node* node : fault.nodes) {
      for (const std::string& name : model.source_names(*node)) {
        if (std::ranges::count(like->nodes, name) == 0) like->nodes.push_back(name);
      }
    }
  }
}

Fitting fit_around_faults(const Target& target, const FitContext& context,
                          const std::function<Fitting(const Float16Fitter&)>& attempt) {
  std::set<uint32_t> hosted;
  std::vector<Obstacle> obstacles;
  for (int attempts = 1;; ++attempts) {
    Fitting fitting = attempt(Float16Fitter(target, context, hosted));
    const std::vector<Fault> faults =
        fitting.fits ? find_faults(fitting, target, context.samples) : std::vector<Fault>();
    add_obstacles(obstacles, faults, fitting.model);
    const size_t before = hosted.size();
    for (const Fault& fault : faults) {
      for (const Node* node : fault.nodes) hosted.insert(node->origin.nodes.begin(), node->origin.nodes.end());
    }
    if (hosted.size() > before && target.host_fallback() && attempts < most_attempts) continue;

    fitting.fits = fitting.fits && faults.empty();
    fitting.obstacles.insert(fitting.obstacles.end(), obstacles.begin(), obstacles.end());
    if (target.profile().precision != Precision::float16) {
      fitting.notes.emplace_back(
          "The stages are made safe for float16, but keep their float32 types. If the target takes its arithmetic "
          "from the file, say strongly_typed = true in its profile.");
    }
    return fitting;
  }
}

/// Those of `nodes` that the target takes in float16, less those with faults.
NodeSet nodes_to_convert(NodeSet nodes, Fitting& fitting, const Target& target, const Feeds& feeds,
                         const std::optional<Observation>& exact) {
  for (int simulations = 0; simulations < most_attempts;) {
    float16::keep_convertible(nodes, fitting.model, fitting.partition, target, fitting.device_opset);
    std::vector<Fault> faults =
        float16::range_faults(*fitting.model.graph, nodes, exact ? exact->ranges : float16::Ranges());
    if (faults.empty() && exact && !nodes.empty()) {
      faults = simulate(fitting, nodes, feeds, *exact);
      ++simulations;
    }
    if (faults.empty()) return nodes;
    if (std::ranges::none_of(fitting.notes,
                             [&](const std::string& note) { return note.ends_with(faults.front().need + "."); })) {
      fitting.notes.push_back(
          fmt::format("Some nodes stay float32, since {}, and {}.", faults.front().found, faults.front().need));
    }
    for (const Fault& fault : faults) {
      for (const Node* node : fault.nodes) nodes.erase(node);
    }
  }
  return {};
}

/// The first tensor with more than an ordinary error, or else the last. Empty unless an output has such an error.
std::string first_large_error(const std::optional<Float16Result>& result) {
  if (!result || !(result->error > ordinary_error) || result->along_graph.empty()) return "";
  return std::find_if(result->along_graph.begin(), result->along_graph.end() - 1,
                      [](const auto& point) { return point.error > ordinary_error; })
      ->tensor;
}

/// Where rounding alone costs too much, as in a difference of near values, tries float32 for ever more of the nodes
/// before that place. If it does not help, as when rounding only reorders a TopK, all stays as it was.
void spare_sensitive_nodes(NodeSet& nodes, Fitting& fitting, const Target& target, const Feeds& feeds,
                           const std::optional<Observation>& exact) {
  const std::optional<Float16Result> before = fitting.float16;
  const std::string first = first_large_error(before);
  const std::vector<Node*> all = first.empty() ? std::vector<Node*>() : fitting.model.graph->nodes();
  NodeSet fewer = nodes;
  for (const ptrdiff_t reach : {4, 16, 64, 256}) {
    const std::string tensor = first_large_error(fitting.float16);
    const auto place = std::ranges::find_if(all, [&](const Node* node) {
      return std::ranges::any_of(node->outputs(), [&](const Value* value) { return value && value->name == tensor; });
    });
    if (place == all.end()) break;
    std::for_each(place - std::min(reach - 1, place - all.begin()), place + 1, [&](Node* node) { fewer.erase(node); });
    fewer = nodes_to_convert(std::move(fewer), fitting, target, feeds, exact);
    if (fewer.empty()) break;
    if (fitting.float16->error > ordinary_error) continue;
    fitting.notes.push_back(
        fmt::format("Some nodes up to {} stay float32, since float16 there would cost an error of {:.1e}.",
                    in_quotes(tensor), *before->error));
    nodes = std::move(fewer);
    return;
  }
  fitting.float16 = before;
}

/// A node that stays float32 costs only time, so even seeded data may keep it so.
void convert(Fitting& fitting, const Target& target, const FitContext& context) {
  Feeds feeds = context.samples;
  try {
    if (feeds.empty() && context.seeded_feed) feeds = {context.seeded_feed(fitting.model)};
  } catch (const Error& error) {
    note_unmeasured(fitting.notes, error);
  }
  std::optional<Observation> exact = observe_exactly(fitting, feeds);
  NodeSet nodes = nodes_to_convert(float16::float16_nodes(fitting.partition), fitting, target, feeds, exact);
  spare_sensitive_nodes(nodes, fitting, target, feeds, exact);
  if (nodes.empty()) {
    fitting.float16.reset();
    fitting.notes.emplace_back("No node was converted to float16.");
    return;
  }
  float16::Conversion conversion = float16::converted(fitting.model, fitting.partition, nodes);
  Float16Result& result = fitting.float16 ? *fitting.float16 : fitting.float16.emplace();
  result.converted_nodes = nodes.size();
  result.casts = conversion.casts;
  fitting.notes.push_back(fmt::format("Converting {} to float16 added {}. Inputs and outputs keep their types.",
                                      count_of(nodes.size(), "node"), count_of(conversion.casts, "Cast")));
  Fitting before{.model = std::exchange(fitting.model, std::move(conversion.model)),
                 .device_opset = fitting.device_opset,
                 .partition = std::exchange(fitting.partition, std::move(conversion.partition)),
                 .approximate = fitting.approximate};
  fitting.unconverted = std::make_shared<Unconverted>(
      Unconverted{std::move(before), exact ? std::move(feeds) : Feeds(), exact ? std::move(exact->outputs) : Feeds()});
}

/// A quantizer that chooses its scale at run time turns a rounding error into a whole step. So the outputs move by as
/// much as quantization cost in the first place, wherever the quantizer itself runs.
void refuse_tipped_quantizers(Fitting& fitting, double allowed) {
  const double error = *fitting.float16->error;
  Obstacle obstacle{
      .need = fmt::format("in float16, rounding must not tip dynamic quantizers by more than {:.1e}", allowed),
      .found = fmt::format("the outputs move by {:.1e} on your samples: fit the float model that this one "
                           "was made from, or accept that with --tolerance",
                           error),
      .is_final = true};
  for (const SourceNode& node : *fitting.model.source_nodes) {
    if (!has(node.op, Trait::dynamic_quantize)) continue;
    obstacle.op = node.op.name();
    obstacle.nodes.push_back(node.display_name());
  }
  if (error <= allowed || obstacle.nodes.empty()) return;
  fitting.fits = false;
  fitting.obstacles.insert(fitting.obstacles.begin(), std::move(obstacle));
}

/// Runs the written stages. They may be as far from float32 as the simulation explains.
void verify_conversion(Verification& verification, const Fitting& fitting, OutputBundle& bundle) {
  const Unconverted& before = *fitting.unconverted;
  Feeds results = before.feeds;
  try {
    if (results.empty()) fail("the model could not be run");
    for (size_t i = 0; i < bundle.stages.size(); ++i) {
      FileModel stage = bundle.stages[i].clone();
      restore_layout(stage, bundle.plan.stages[i]);
      const IsolatedSession session(stage);
      for (NamedTensors& tensors : results) {
        for (const auto& [name, tensor] : session.run(tensors)) tensors[name] = tensor;
      }
    }
  } catch (const Error& error) {
    verification.status = Verification::Status::not_verified;
    verification.summary =
        fmt::format("the float16 stages were not run ({}); before conversion, {}", error.what(), verification.summary);
    return;
  }
  const double error = float16::output_error(before.outputs, results);
  if (std::isfinite(error) && error <= *bundle.plan.float16_tolerance) {
    verification.summary += fmt::format("; the float16 stages are within {:.1e} of that", error);
    return;
  }
  verification.status = Verification::Status::differs;
  verification.summary =
      fmt::format("the float16 stages are off by {:.1e}, of {:.1e} allowed", error, *bundle.plan.float16_tolerance);
}

/// For a model without samples, this is where the simulation runs: once, since it decides nothing.
std::string simulation_summary(Fitting& fitting, const Samples& samples) {
  const std::string advice = "ranges in float16 were not measured: pass real data for every input with --input";
  if (!fitting.float16) {
    const NodeSet nodes = float16::float16_nodes(fitting.partition);
    if (nodes.empty()) return "";
    try {
      report_progress("simulating float16");
      const Feeds feeds = {samples.seeded_feed(fitting.model)};
      fitting.float16 =
          float16::simulate(fitting.model, nodes, feeds, float16::observe(fitting.model, {}, feeds, Detail::ranges));
    } catch (const Error& error) {
      return fmt::format("; float16 could not be simulated ({}), and {}", error.what(), advice);
    }
  }
  if (!fitting.float16->error) return "; " + advice;
  const double error = *fitting.float16->error;
  if (fitting.float16->on_samples)
    return fmt::format("; in simulated float16, the error on your samples is {:.1e}", error);
  if (!std::isfinite(error)) return "; in simulated float16, seeded data gives NaN or infinity, and " + advice;
  return fmt::format("; in simulated float16, the error on seeded data is {:.1e}, but {}", error, advice);
}

}  // namespace

bool computes_in_float16(const Target& target, const Options& options) {
  if (parse_precision(options.precision).value_or(target.profile().precision) != Precision::float16) return false;
  if (!target.profile().backend.empty()) fail("{} has its own arithmetic, so float16 does not apply", target.name());
  return true;
}

Fitting fit_in_float16(const Target& target, const FitContext& context,
                       const std::function<Fitting(const Float16Fitter&)>& attempt) {
  const bool converts = target.profile().strongly_typed;
  Fitting fitting =
      converts ? attempt(Float16Fitter(target, context, {})) : fit_around_faults(target, context, attempt);
  if (converts && fitting.fits) convert(fitting, target, context);
  if (fitting.fits && fitting.float16 && fitting.float16->error && !context.samples.empty()) {
    fitting.float16->on_samples = true;
    refuse_tipped_quantizers(fitting, std::max(ordinary_error, context.request.tolerance.value_or(0)));
  }
  return fitting;
}

bool verify_in_float16(Job& job, Fitting& fitting, OutputBundle& bundle, const Target& target) {
  Report& report = job.report;
  const Request& request = job.request;
  if (fitting.unconverted) {
    // The simulation leaves out some roundings of a runtime, and has some that it leaves out.
    const double explained = 4 * fitting.float16->error.value_or(0);
    bundle.plan.float16_tolerance =
        std::max({ordinary_error, request.tolerance.value_or(0), std::isfinite(explained) ? explained : 0});
  }
  if (!request.verify) return job.verify(bundle, backend_for(target));
  // Rounding to float16 would hide a wrong rewrite, so the rewrites are verified before the conversion.
  const bool matches =
      fitting.unconverted
          ? job.verify(export_stages(fitting.unconverted->fitting, job.defaults, target, request), backend_for(target))
          : job.verify(bundle, backend_for(target));
  if (!matches) return false;
  if (fitting.unconverted) verify_conversion(*report.verification, fitting, bundle);
  if (report.verification->status == Verification::Status::differs) return false;
  if (fitting.unconverted || !target.profile().strongly_typed)
    report.verification->summary += simulation_summary(fitting, job.samples);
  report.float16 = fitting.float16;
  if (const std::string tensor = first_large_error(report.float16); !tensor.empty()) {
    report.notes.push_back(
        fmt::format("float16 costs more than {:.0f}% here, first by {}. The report plots the error along the graph.",
                    100 * ordinary_error, in_quotes(tensor)));
  }
  return true;
}

Fitting fit_in_better_type(const CanonicalModel& imported, const Target& target, const FitContext& context,
                           Fitting (*fit)(const CanonicalModel&, const Target&, const FitContext&)) {
  if (!target.profile().backend.empty() || !float16::has_float16_nodes(imported)) return fit(imported, target, context);
  FitContext keeping = context;
  keeping.expendable = nullptr;
  const auto shortfall = [&](const Fitting& fitting) {
    Strings notes;
    const Coverage coverage = coverage_after(fitting, Work(fitting.model, {}, notes), target);
    return std::tuple(!fitting.fits, coverage.multiply_adds - coverage.device_multiply_adds, coverage.partitions);
  };
  Fitting narrow = fit(imported, target, keeping);
  if (shortfall(narrow) == std::tuple(false, 0, 1)) return narrow;
  Fitting wide = fit(float16::widened(imported), target, keeping);
  if (!wide.fits || shortfall(wide) >= shortfall(narrow)) return narrow;
  ++wide.applied_rules[std::string(float16::widening_name)];
  wide.notes.emplace_back(
      "The model's float16 tensors became float32, since more of it fits that way. Inputs and outputs keep their "
      "types.");
  return wide;
}

}  // namespace onnxfit
