#include "driver/fitting.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "driver/edge_faults.hpp"
#include "driver/float16.hpp"
#include "driver/quantized_forms.hpp"
#include "ir/schema.hpp"
#include "ops/opsets/export.hpp"
#include "partition/edges.hpp"
#include "partition/payoff.hpp"
#include "rewrite/legalizer.hpp"
#include "rules/float16.hpp"
#include "rules/rules.hpp"
#include "runtime/isolated_session.hpp"
#include "target/node_rules.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace {

/// Stops at `at_most`.
template <typename Fits>
size_t count_misfits(const Graph& graph, size_t at_most, const Fits& fits) {
  size_t count = 0;
  for (const Node* node : graph.nodes()) count += count < at_most && !fits(*node) ? 1 : 0;
  return count;
}

using OpsetChoice = std::pair<int, std::unique_ptr<Legalizer>>;

/// The model's own opset, unless another that the target reads lets more of it fit.
OpsetChoice opset_that_fits_most(const CanonicalModel& model, const Target& target, const Rulebook& rules, int own) {
  std::pair best = {own, std::make_unique<Legalizer>(rules, target, own, *model.graph, evaluate_on_runtime)};
  std::unordered_set<const Node*> hopeless;
  size_t fewest = count_misfits(*model.graph, SIZE_MAX, [&](const Node& node) {
    if (best.second->can_fit(node)) return true;
    if (node.bodies().empty() && best.second->is_hopeless(node)) hopeless.insert(&node);
    return false;
  });
  if (!best.second->met_opset_limits()) return best;
  // These opsets changed the most operators. An older one may suit an operator that the target has only up to there.
  std::vector<int> others = {11, 13, 18, 21};
  std::erase_if(others, [&](int opset) { return opset <= own; });
  for (const auto& [op, entry] : target.profile().rules->ops) {
    const int newest = entry.limits.max_opset.value_or(own);
    if (newest < own && std::ranges::count(others, newest) == 0) others.push_back(newest);
  }
  for (const int opset : others) {
    if (fewest == 0 || opset < target.min_opset() || opset > target.max_opset()) continue;
    auto legalizer = std::make_unique<Legalizer>(rules, target, opset, *model.graph, evaluate_on_runtime);
    const size_t misfits = count_misfits(*model.graph, fewest, [&](const Node& node) {
      return hopeless.contains(&node) ? target.check(node, opset).legal() : legalizer->can_fit(node);
    });
    if (misfits < fewest) best = {opset, std::move(legalizer)};
    fewest = std::min(fewest, misfits);
  }
  return best;
}

/// Goes on to a newer opset for a fused operator, unless some node fares worse there.
OpsetChoice choose_opset(const CanonicalModel& model, const Target& target, const Rulebook& rules, int own) {
  OpsetChoice best = opset_that_fits_most(model, target, rules, own);
  // Only a list of operators says that the target has the fused one.
  if (target.profile().allows_unlisted()) return best;
  for (const int opset : best.second->opsets_with_fused_operators(*model.graph)) {
    auto legalizer = std::make_unique<Legalizer>(rules, target, opset, *model.graph, evaluate_on_runtime);
    const bool harms = std::ranges::any_of(model.graph->all_nodes(), [&](const Node* node) {
      if (target.check(*node, opset).legal()) return false;
      return target.check(*node, best.first).legal() || (best.second->can_fit(*node) && !legalizer->can_fit(*node));
    });
    if (!harms) best = {opset, std::move(legalizer)};
  }
  return best;
}

void add_notes(Fitting& fitting, const Strings& notes) {
  for (const std::string& note : notes) {
    if (std::ranges::find(fitting.notes, note) == fitting.notes.end()) fitting.notes.push_back(note);
  }
}

/// Work that ends on the host anyway keeps its original form, which is faster there.
void keep_host_work(Fitting& fitting, const Target& target, Legalizer& legalizer, const PartitionOptions& options,
                    const Float16Fitter* float16) {
  const auto can_run = [&](const Node& node) {
    return !(float16 && float16->must_stay_on_host(node)) && legalizer.can_fit(node);
  };
  const Partition forecast = worthwhile_partition(fitting.model, target, can_run, options);
  for (const Place place : {Place::host, Place::device}) {
    for (const Stage& stage : forecast.stages) {
      for (Node* node : stage.place == place ? stage.nodes : std::vector<Node*>()) node->on_host = place == Place::host;
    }
  }
  add_notes(fitting, forecast.notes);
}

void note_quantization_changes(Fitting& fitting, const Legalizer& legalizer) {
  if (const Strings& names = legalizer.dequantized(); !names.empty()) {
    fitting.notes.push_back(fmt::format(
        "The target cannot take the quantized weights of {}, so they are stored as floats.", quoted_list(names, 3)));
  }
  if (const Strings& names = legalizer.unquantized(); !names.empty()) {
    fitting.notes.push_back(fmt::format(
        "Rewriting {} left float operators between quantized ones, with no scales of their own: quantize the "
        "fitted model again if the target needs them.",
        quoted_list(names, 3)));
  }
}

const Rulebook& usual_rulebook() {
  static const Rulebook book(all_rules(), false);
  return book;
}

void rewrite(Fitting& fitting, const Target& target, const FittingOptions& options, const Float16Fitter* float16) {
  Graph& graph = *fitting.model.graph;
  const Rules& built_in = float16 && options.repairs_for_float16 ? float16_rules() : all_rules();
  const Rules& rules = options.rules ? *options.rules : built_in;
  std::optional<Rulebook> special;
  const Rulebook& rulebook =
      &rules != &all_rules() || options.approximate ? special.emplace(rules, options.approximate) : usual_rulebook();
  report_progress("simplifying");
  for (Node* entry : tail_entries(fitting.model, target, options.partition)) entry->on_host = true;
  const auto is_legal = [&](const Node& node) { return target.check(node, fitting.device_opset).legal(); };
  const SimplifyOptions clean_up{.policy = {target, is_legal}, .evaluator = evaluate_on_runtime};
  simplify(graph, rulebook, clean_up, fitting.applied_rules);
  if (float16 && float16->repair_masks(fitting)) simplify(graph, rulebook, clean_up, fitting.applied_rules);

  report_progress("rewriting");
  convert_quantized_forms(fitting, target, rulebook);
  auto [opset, legalizer] = choose_opset(fitting.model, target, rulebook, fitting.device_opset);
  fitting.device_opset = opset;
  legalizer->prepare(graph, target.host_fallback());
  if (target.host_fallback()) keep_host_work(fitting, target, *legalizer, options.partition, float16);
  if (target.host_fallback()) keep_edge_quantizers_on_host(fitting, target);
  legalizer->legalize(graph);
  if (!target.host_fallback() && break_refused_groups(fitting, target, rulebook)) {
    legalizer->prepare(graph, false);
    legalizer->legalize(graph);
  }
  note_quantization_changes(fitting, *legalizer);
  if (float16) float16->repair(fitting, rulebook, legalizer);

  fitting.obstacles = legalizer->obstacles(fitting.model);
  for (const auto& [name, count] : legalizer->applied()) fitting.applied_rules[name] += count;
  fitting.approximate =
      fitting.approximate || legalizer->approximated() || std::ranges::any_of(rules, [&](const Rule& rule) {
        return rule.accuracy == Accuracy::approximate && fitting.applied_rules.contains(std::string(rule.name));
      });
}

void convert(Fitting& fitting, const Target& target, const Backend& backend, bool approximate) {
  Conversion conversion = backend.convert(fitting.model, target, approximate);
  fitting.device_opset = fitting.model.opset();
  fitting.obstacles = std::move(conversion.obstacles);
  fitting.notes = std::move(conversion.notes);
  fitting.tables = std::move(conversion.tables);
  fitting.approximate = conversion.approximate;
}

void settle_edges(Fitting& fitting, const Target& target) {
  CanonicalModel& model = fitting.model;
  if (target.host_fallback()) {
    const auto device_gives = [&](const Value& output) { return edge_fault(*model.graph, output, target).empty(); };
    adapt_stage_edges(model, target, fitting.device_opset, device_gives, fitting.partition);
  } else if (fitting.obstacles.empty()) {
    fitting.obstacles = edge_obstacles(model, target);
  }
}

void settle_opset(Fitting& fitting, const Target& target) {
  CanonicalModel& model = fitting.model;
  const int own = model.opset();
  const int whole = fitting.obstacles.empty() && fitting.partition.stages.size() == 1
                        ? fitting.device_opset
                        : writable_opset(*model.graph, fitting.device_opset);
  model.set_opset("", whole);
  if (whole != own) model.ir_version = ir_version_for(whole);
  if (whole <= target.max_opset()) model.ir_version = std::min(model.ir_version, ir_version_for(target.max_opset()));
  if (fitting.device_opset != own) {
    fitting.notes.push_back(fmt::format("The opset changed from {} to {}.", own, fitting.device_opset));
  }
}

Fitting fit_once(const CanonicalModel& imported, const Target& target, const FittingOptions& given,
                 const Float16Fitter* float16) {
  FittingOptions options = given;
  options.partition.host_fallback = target.host_fallback();
  Fitting fitting{.model = imported.clone(), .device_opset = nearest_opset(imported, target)};
  const Backend backend = backend_for(target);
  if (backend.convert) {
    convert(fitting, target, backend, options.approximate);
    options.partition.maximal_cut = true;
  } else {
    rewrite(fitting, target, options, float16);
  }

  report_progress("partitioning");
  const auto runs_on_device = [&](const Node& node) {
    if (backend.convert) return !node.on_host && fitting.obstacles.empty();
    return !node.on_host && target.check_with_bodies(node, fitting.device_opset).legal();
  };
  options.partition.tail_is_marked = true;
  fitting.partition = worthwhile_partition(fitting.model, target, runs_on_device, options.partition);
  if (!backend.convert) settle_edges(fitting, target);
  add_notes(fitting, fitting.partition.notes);
  const bool host_takes_obstacles = target.host_fallback() && !backend.convert;
  fitting.fits = (fitting.obstacles.empty() || host_takes_obstacles) && fitting.partition.device_stage_count() > 0;
  settle_opset(fitting, target);
  if (fitting.fits && !backend.convert) fitting.dequantized = quantization_loss(imported, fitting.model);
  return fitting;
}

}  // namespace

Fitting fit_to_target(const CanonicalModel& imported, const Target& target, const FittingOptions& options) {
  const auto worker = thread_worker();
  if (!computes_in_float16(target, options)) return fit_once(imported, target, options, nullptr);
  return fit_in_float16(target, options,
                        [&](const Float16Fitter& float16) { return fit_once(imported, target, options, &float16); });
}

int nearest_opset(const CanonicalModel& model, const Target& target) {
  return std::clamp(model.opset(), target.min_opset(), target.max_opset());
}

}  // namespace onnxfit
