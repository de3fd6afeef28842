// The passes that fit a model to a target. Their lists are at the end.
#include "driver/fitting.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "driver/choose_opset.hpp"
#include "driver/edge_faults.hpp"
#include "driver/float16.hpp"
#include "driver/inner_shapes.hpp"
#include "driver/quantize.hpp"
#include "driver/quantized_edges.hpp"
#include "driver/quantized_forms.hpp"
#include "io/onnx_file.hpp"
#include "ir/schema.hpp"
#include "ops/opsets/export.hpp"
#include "ops/traits.hpp"
#include "partition/edges.hpp"
#include "partition/partition.hpp"
#include "platform/path.hpp"
#include "rewrite/quantized_groups.hpp"
#include "rewrite/rule_fault.hpp"
#include "rules/float16.hpp"
#include "rules/layout/transposes.hpp"
#include "rules/rules.hpp"
#include "runtime/isolated_session.hpp"

namespace onnxfit {
namespace {

/// One attempt at fitting.
struct State {
  /// Only for a quantized model is this sure to be more than an empty graph.
  const CanonicalModel& imported;
  const Target& target;
  const FitContext& context;
  /// Null unless the device computes in float16.
  const Float16Fitter* float16;
  Fitting fitting{.device_opset = nearest_opset(imported, target)};
  PartitionOptions partitioning = context.partitioning(target);
  /// From "prepare" until "partition".
  std::unique_ptr<Legalizer> legalizer;
  std::optional<Rulebook> special_rulebook;

  [[nodiscard]] Graph& graph() const { return *fitting.model.graph; }
  [[nodiscard]] const Rules& rules() const {
    if (context.rules) return *context.rules;
    return float16 && context.repairs_for_float16 ? float16_rules() : all_rules();
  }
  const Rulebook& rulebook() {
    if (&rules() != &all_rules() || context.request.approximate) {
      return special_rulebook ? *special_rulebook : special_rulebook.emplace(rules(), context.request.approximate);
    }
    static const Rulebook usual(all_rules(), false);
    return usual;
  }
};

void clean_up(State& s) {
  const auto is_legal = [&](const Node& node) { return s.target.check(node, s.fitting.device_opset).legal(); };
  const SimplifyOptions options{.policy = {s.target, is_legal}, .evaluator = evaluate_on_runtime};
  simplify(s.graph(), s.rulebook(), options, s.fitting.applied_rules);
}

void inner_shapes_pass(State& s) {
  if (!s.target.host_fallback()) fail("--inner-shape needs the host to check the size: add --host-fallback");
  pin_inner_shapes(s.fitting.model, s.context.request.inner_shapes);
}

void simplify_pass(State& s) {
  for (Node* entry : host_tail(s.fitting.model, s.target, s.partitioning).entries) {
    entry->on_host = true;
  }
  clean_up(s);
}

bool remove_transposes(State& s) {
  const auto is_legal = [&](const Node& node) { return s.target.check(node, s.fitting.device_opset).legal(); };
  if (!move_transposes(s.graph(), is_legal, s.fitting.applied_rules)) return false;
  clean_up(s);
  return true;
}

void float16_masks_pass(State& s) {
  if (s.float16->repair_masks(s.fitting)) clean_up(s);
}

void prepare_pass(State& s) {
  std::tie(s.fitting.device_opset, s.legalizer) =
      choose_opset(s.fitting.model, s.target, s.rulebook(), s.fitting.device_opset);
  s.legalizer->prepare(s.graph(), s.target.host_fallback());
}

/// If most returns to the host are for quantizers that choose their scale at run time, one device stage is kept.
Partition choose_stages(State& s, const RunsOnDevice& runs_on_device) {
  const CanonicalModel& model = s.fitting.model;
  PartitionOptions& options = s.partitioning;
  Partition stages = worthwhile_partition(model, s.target, runs_on_device, options);
  const auto is_dynamic = [&](uint32_t origin) {
    return has(model.source_nodes->at(origin).op, Trait::dynamic_quantize);
  };
  const auto quantizes = [&](const Stage& stage) {
    return stage.place == Place::host && std::ranges::any_of(stage.nodes, [&](const Node* node) {
             return std::ranges::any_of(node->origin.nodes, is_dynamic);
           });
  };
  const auto count = static_cast<ptrdiff_t>(stages.device_stage_count());
  const bool was_asked_for = options.maximal_cut || options.max_device_stages;
  if (was_asked_for || count <= 2 || 2 * std::ranges::count_if(stages.stages, quantizes) < count) return stages;

  s.fitting.notes.insert(
      s.fitting.notes.begin(),
      fmt::format(
          "The model is dynamically quantized, and the device cannot run its quantizers. Start from the float model "
          "instead. This one would take {} device stages, so only the busiest is kept; --maximal-cut keeps all.",
          count));
  options.max_device_stages = 1;
  options.maximal_cut = true;
  return partition(model, s.target, runs_on_device, options);
}

/// Work that ends on the host anyway keeps its original form, which is faster there.
void place_pass(State& s) {
  // This is the only search for the tail that counts: what rules write later may look like one.
  const HostTail tail = s.fitting.quantized ? HostTail() : host_tail(s.fitting.model, s.target, s.partitioning);
  const auto can_run = [&](const Node& node) {
    return !node.on_host && !(s.float16 && s.float16->must_stay_on_host(node)) && s.legalizer->can_fit(node) &&
           !tail.nodes.contains(&node);
  };
  const Partition forecast = choose_stages(s, can_run);
  for (const Place place : {Place::host, Place::device}) {
    for (const Stage& stage : forecast.stages) {
      for (Node* node : stage.place == place ? stage.nodes : std::vector<Node*>()) node->on_host = place == Place::host;
    }
  }
  if (!tail.nodes.empty()) add_note(s.fitting.notes, tail.note);
  for (const std::string& note : forecast.notes) add_note(s.fitting.notes, note);
  keep_edge_quantizers_on_host(s.fitting, s.target);
}

void legalize_pass(State& s) {
  s.legalizer->legalize(s.graph());
  // Rules put Transposes around single nodes, and those of neighbours may cancel.
  if (remove_transposes(s)) s.legalizer->legalize(s.graph());
  if (!s.target.host_fallback() && break_refused_groups(s.fitting, s.target, s.rulebook())) {
    s.legalizer->prepare(s.graph(), false);
    s.legalizer->legalize(s.graph());
  }
  if (const Strings& names = s.legalizer->dequantized(); !names.empty()) {
    s.fitting.notes.push_back(fmt::format(
        "The target cannot take the quantized weights of {}, so they are stored as floats.", quoted_list(names, 3)));
  }
  if (const Strings& names = s.legalizer->unquantized(); !names.empty()) {
    s.fitting.notes.push_back(fmt::format(
        "Rewriting {} left float operators between quantized ones, with no scales of their own: quantize the "
        "fitted model again if the target needs them.",
        quoted_list(names, 3)));
  }
}

void partition_pass(State& s) {
  Fitting& fitting = s.fitting;
  fitting.obstacles = s.legalizer->obstacles(fitting.model);
  for (const auto& [name, count] : s.legalizer->applied()) fitting.applied_rules[name] += count;
  fitting.approximate =
      fitting.approximate || s.legalizer->approximated() || std::ranges::any_of(s.rules(), [&](const Rule& rule) {
        return rule.accuracy == Accuracy::approximate && fitting.applied_rules.contains(std::string(rule.name));
      });
  s.legalizer.reset();
  s.graph().free_erased();
  quantize_unread_results(s.graph());
  const auto runs_on_device = [&](const Node& node) {
    return !node.on_host && s.target.check_with_bodies(node, fitting.device_opset).legal();
  };
  do {
    fitting.partition = choose_stages(s, runs_on_device);
  } while (s.target.host_fallback() &&
           (host_refused_readers(fitting.model, s.target, fitting.device_opset, fitting.partition, fitting.notes) ||
            host_refused_nodes(s.target, fitting.device_opset, fitting.partition, fitting.notes)));
}

void edges_pass(State& s) {
  Fitting& fitting = s.fitting;
  if (s.target.host_fallback()) {
    const auto device_gives = [&](const Value& output) { return edge_fault(s.graph(), output, s.target).empty(); };
    adapt_stage_edges(fitting.model, s.target, fitting.device_opset, device_gives, fitting.partition);
  } else if (fitting.obstacles.empty()) {
    fitting.obstacles = edge_obstacles(fitting.model, s.target);
  }
  fitting.fits = (fitting.obstacles.empty() || s.target.host_fallback()) && fitting.partition.device_stage_count() > 0;
  if (fitting.fits) fitting.dequantized = quantization_loss(s.imported, fitting.model);
}

/// The back end decides what the device runs, and refuses the model as a whole.
void convert_pass(State& s) {
  Fitting& fitting = s.fitting;
  Conversion conversion = backend_for(s.target).convert(fitting.model, s.target, s.context.request.approximate);
  fitting.device_opset = fitting.model.opset();
  fitting.obstacles = std::move(conversion.obstacles);
  for (Obstacle& obstacle : fitting.obstacles) obstacle.is_final = true;
  fitting.notes = std::move(conversion.notes);
  fitting.tables = std::move(conversion.tables);
  fitting.approximate = conversion.approximate;
  fitting.device_part = "the part that the back end converts";

  PartitionOptions options = s.partitioning;
  options.maximal_cut = true;
  const auto runs_on_device = [&](const Node& node) { return !node.on_host && fitting.obstacles.empty(); };
  fitting.partition = partition(fitting.model, s.target, runs_on_device, options);
  fitting.fits = fitting.obstacles.empty() && fitting.partition.device_stage_count() > 0;
}

void opset_pass(State& s) {
  Fitting& fitting = s.fitting;
  for (const std::string& note : fitting.partition.notes) add_note(fitting.notes, note);
  CanonicalModel& model = fitting.model;
  const int own = model.opset();
  const int whole = fitting.obstacles.empty() && fitting.partition.stages.size() == 1
                        ? fitting.device_opset
                        : writable_opset(*model.graph, fitting.device_opset);
  model.set_opset("", whole);
  if (whole != own) model.ir_version = ir_version_for(whole);
  const int newest = s.target.max_opset();
  if (whole <= newest) model.ir_version = std::min(model.ir_version, ir_version_for(newest));
  if (fitting.device_opset != own) {
    fitting.notes.push_back(fmt::format("The opset changed from {} to {}.", own, fitting.device_opset));
  }
}

bool always(const State& /*state*/) { return true; }
bool has_host(const State& s) { return s.target.host_fallback(); }
bool has_inner_shapes(const State& s) { return !s.context.request.inner_shapes.empty(); }
bool in_float16(const State& s) { return s.float16 != nullptr; }
bool in_integers(const State& s) { return wants_quantization(s.context.request, s.fitting.model); }
bool calibrates(const State& s) {
  const bool fits = (s.fitting.obstacles.empty() || has_host(s)) && s.fitting.partition.device_stage_count() > 0;
  return fits && !s.context.calibration.empty();
}
bool has_new_groups(const State& s) { return s.fitting.quantized && !s.fitting.quantized->simulated; }

/// The target may refuse an operator in a QDQ group that it took in float.
void fit_groups_pass(State& s) {
  convert_quantized_forms(s.fitting, s.target, s.rulebook());
  prepare_pass(s);
  if (has_host(s)) place_pass(s);
  legalize_pass(s);
  partition_pass(s);
  count_quantizers(s.graph(), s.fitting.quantized->summary);
}

struct Pass {
  std::string_view name;
  void (*run)(State&);
  bool (*applies)(const State&) = always;
};

constexpr Pass rewriting_passes[] = {
    {"inner-shapes", inner_shapes_pass, has_inner_shapes},
    {"simplify", simplify_pass},
    {"transposes", [](State& s) { remove_transposes(s); }},
    {"float16-masks", float16_masks_pass, in_float16},
    {"merge", [](State& s) { merge_for_quantization(s.fitting, s.target, s.context.request, s.rulebook()); },
     in_integers},
    {"quantized-forms", [](State& s) { convert_quantized_forms(s.fitting, s.target, s.rulebook()); }},
    {"prepare", prepare_pass},
    {"place", place_pass, has_host},
    {"legalize", legalize_pass},
    {"float16-repair", [](State& s) { s.float16->repair(s.fitting, s.rulebook(), s.legalizer); }, in_float16},
    {"partition", partition_pass},
    {"quantize", [](State& s) { quantize_device_nodes(s.fitting, s.target, s.context); }, calibrates},
    {"fit-groups", fit_groups_pass, has_new_groups},
    {"quantized-edges", [](State& s) { dequantize_edges(s.fitting); },
     [](const State& s) { return !s.target.profile().partition.quantized_edges; }},
    {"edges", edges_pass},
    {"opset", opset_pass},
};

constexpr Pass converting_passes[] = {
    {"inner-shapes", inner_shapes_pass, has_inner_shapes},
    {"convert", convert_pass},
    {"opset", opset_pass},
};

/// Numbers the files on from those in the folder, since the passes may run several times. None is replaced.
void dump(const State& s, std::string_view pass) {
  const Path folder = s.context.request.dump_passes;
  if (folder.empty()) return;
  std::error_code error;
  fs::create_directories(folder, error);
  const fs::directory_iterator files(folder, error);
  if (error) fail("cannot dump the passes to {}: {}", in_quotes(folder.text()), error.message());
  auto number = std::distance(begin(files), end(files));
  const auto file = [&] { return folder / fmt::format("{:02}-{}.onnx", number, pass); };
  while (path_exists(file())) ++number;
  write_model(export_model(s.fitting.model), file());
}

Fitting run_passes(State state) {
  // Float16 may take further attempts, and the loss of quantization is found by comparison.
  const bool is_needed = state.float16 || std::ranges::any_of(state.imported.graph->all_nodes(), [](const Node* node) {
                           using enum Trait;
                           return has(node, quantize | dequantize | fake_quantize | dynamic_quantize | quantized);
                         });
  CanonicalModel* expendable = is_needed ? nullptr : state.context.expendable;
  state.fitting.model = expendable ? std::exchange(*expendable, {}) : state.imported.clone();
  dump(state, "import");
  using Passes = std::span<const Pass>;
  for (const Pass& pass : backend_for(state.target).convert ? Passes(converting_passes) : Passes(rewriting_passes)) {
    if (!pass.applies(state)) continue;
    report_progress(fmt::format("fitting for {}: {}", state.target.name(), pass.name));
    try {
      pass.run(state);
    } catch (const RuleFault& fault) {
      fault.blame_invalid_node(evaluate_on_runtime);
      throw;
    }
    dump(state, pass.name);
  }
  return std::move(state.fitting);
}

Fitting fit_in_own_type(const CanonicalModel& imported, const Target& target, const FitContext& context) {
  if (!computes_in_float16(target, context.request)) return run_passes({imported, target, context, nullptr});
  return fit_in_float16(
      target, context, [&](const Float16Fitter& float16) { return run_passes({imported, target, context, &float16}); });
}

}  // namespace

PartitionOptions FitContext::partitioning(const Target& target) const {
  return {target.host_fallback(), request.max_device_stages, request.maximal_cut, observed_ranges};
}

Fitting fit_to_target(const CanonicalModel& imported, const Target& target, const FitContext& context) {
  const auto worker = thread_worker();
  return fit_in_better_type(imported, target, context, fit_in_own_type);
}

int nearest_opset(const CanonicalModel& model, const Target& target) {
  return std::clamp(model.opset(), target.min_opset(), target.max_opset());
}

void add_note(Strings& notes, std::string note) {
  if (std::ranges::count(notes, note) == 0) notes.push_back(std::move(note));
}

}  // namespace onnxfit
