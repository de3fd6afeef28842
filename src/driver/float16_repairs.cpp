#include "driver/float16_repairs.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "driver/choose_opset.hpp"
#include "ops/patterns/patterns.hpp"
#include "ops/traits.hpp"
#include "precision/simulation.hpp"
#include "rewrite/patch.hpp"
#include "rules/float16/repairs.hpp"
#include "runtime/isolated_session.hpp"
#include "target/node_rules.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace {

using float16::Detail;

void note_repair(Fitting& fitting, std::string_view rule, std::string_view hazard, const Strings& tensors) {
  if (tensors.empty()) return;
  fitting.repaired_for_float16 = true;
  fitting.applied_rules[std::string(rule)] += tensors.size();
  fitting.notes.push_back(fmt::format("In float16, {} at {}. fit repairs that.", hazard, quoted_list(tensors, 2)));
}

/// Applies a repair wherever it is `wanted` and its nodes `fit`. Returns the tensors that it gives.
template <typename Wanted, typename Fits>
Strings apply_repair(Graph& graph, const Rule& rule, const Wanted& wanted, const Fits& fits) {
  Strings repaired;
  for (Node* node : graph.nodes()) {
    checkpoint();
    if (node->is_erased() || !node->is_any(rule.roots) || !float16::computes_in_float16(*node) || !wanted(*node))
      continue;
    const Attempt result = attempt(rule, *node);
    if (!result.patch || !std::ranges::all_of(result.patch->graph.nodes(), fits)) continue;
    repaired.push_back(node->output()->name);
    commit(*result.patch, *node, rule.name);
  }
  return repaired;
}

template <typename Fits>
bool repair_masks_that_fit(Fitting& fitting, const Fits& fits) {
  const Rule& rule = float16::finite_mask_rule();
  const Strings repaired = apply_repair(*fitting.model.graph, rule, [](const Node&) { return true; }, fits);
  note_repair(fitting, rule.name, "a mask would become infinite", repaired);
  return !repaired.empty();
}

/// Replaces the norm around `root`, a Sqrt, with the target's own operator.
void fuse_norm(const Node& root, Fitting& fitting, const Target& target, const Rulebook& rules) {
  const std::vector<Pattern> patterns = patterns_around(root);
  if (patterns.empty()) return;
  Node& last = *patterns.back().last().output()->producer();
  for (const Rule* rule : rules.find(Rule::Kind::fusion, last.op)) {
    const Attempt result = attempt(*rule, last);
    if (!result.patch) continue;
    const std::vector<Node*> parts = replaced_nodes(*result.patch, last);
    if (std::ranges::count(parts, &root) == 0 || std::ranges::any_of(parts, &Node::on_host)) continue;
    const std::optional<int> opset = opset_taking(result.patch->graph.nodes(), fitting, target);
    if (!opset) continue;
    fitting.device_opset = *opset;
    commit(*result.patch, last, rule->name);
    ++fitting.applied_rules[std::string(rule->name)];
    return;
  }
}

bool is_fused_by_compiler(const Node& node, const Target& target) {
  return std::ranges::any_of(patterns_around(node), [&](const Pattern& pattern) {
    return std::ranges::count(target.profile().rules->patterns, pattern.name) > 0 && pattern.is_self_contained();
  });
}

bool quantizes_activations(const CanonicalModel& model) {
  return model.source_nodes && std::ranges::any_of(*model.source_nodes, [](const SourceNode& node) {
           return has(node.op, Trait::quantize | Trait::dynamic_quantize);
         });
}

float16::Ranges measure(Fitting& fitting, const FitContext& context) {
  if (context.samples.empty()) return {};
  report_progress("measuring ranges");
  try {
    return float16::observe(fitting.model, {}, context.samples, Detail::ranges).ranges;
  } catch (const Error& error) {
    note_unmeasured(fitting.notes, error);
    return {};
  }
}

/// Without samples, a guard before every Exp would be the only safe choice. Seeded data spares most of them.
float16::Ranges exponent_ranges(Fitting& fitting, const FitContext& context) {
  const auto is_in_doubt = [](const Node* node) {
    return float16::computes_in_float16(*node) && float16::may_underflow_exp(*node, {});
  };
  if (!context.seeded_feed || std::ranges::none_of(fitting.model.graph->nodes(), is_in_doubt)) return {};
  try {
    return float16::observe(fitting.model, {}, Feeds{context.seeded_feed(fitting.model)}, Detail::ranges).ranges;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

bool Float16Fitter::must_stay_on_host(const Node& node) const {
  return std::ranges::any_of(node.origin.nodes, [&](uint32_t source) { return hosted_.contains(source); });
}

bool Float16Fitter::repair_masks(Fitting& fitting) const {
  for (Node* node : fitting.model.graph->nodes()) node->on_host = node->on_host || must_stay_on_host(*node);
  return context_.repairs_for_float16 && repair_masks_that_fit(fitting, [](const Node*) { return true; });
}

void Float16Fitter::repair(Fitting& fitting, const Rulebook& rules, std::unique_ptr<Legalizer>& legalizer) const {
  if (!context_.repairs_for_float16) return;
  Graph& graph = *fitting.model.graph;
  const auto fits = [&](const Node* node) { return legalizer->can_fit(*node); };
  bool changed = false;
  const auto apply = [&](const Rule& rule, std::string_view hazard, const auto& wanted) {
    const Strings repaired = apply_repair(graph, rule, wanted, fits);
    note_repair(fitting, rule.name, hazard, repaired);
    changed = changed || !repaired.empty();
  };
  // These need no ranges, and coming first saves measuring them twice.
  changed = repair_masks_that_fit(fitting, fits);
  apply(float16::finite_variance_rule(), "a variance would become infinite", [](const Node&) { return true; });
  if (std::exchange(changed, false)) legalizer->legalize(graph);
  float16::Ranges ranges = measure(fitting, context_);

  // A changed last bit can tip a quantizer, so in a quantized model only a measured hazard is worth one.
  const bool may_change_bits = !ranges.empty() || !quantizes_activations(fitting.model);
  const auto has_squares = [&](const Node& node) {
    return may_change_bits && float16::has_hazardous_squares(node, ranges);
  };
  const int opset = fitting.device_opset;
  Strings fused;
  for (const Node* node : graph.nodes()) {
    if (node->is_erased() || !float16::computes_in_float16(*node) || !has_squares(*node)) continue;
    const std::string name = node->output()->name;
    fuse_norm(*node, fitting, target_, rules);
    if (node->is_erased()) fused.push_back(name);
  }
  note_repair(fitting, "float16-fuse-norm", "a written-out norm may overflow", fused);
  if (fitting.device_opset != opset) {
    for (const auto& [name, count] : legalizer->applied()) fitting.applied_rules[name] += count;
    fitting.approximate = legalizer->approximated();
    legalizer = std::make_unique<Legalizer>(rules, target_, fitting.device_opset, graph, evaluate_on_runtime);
  }

  apply(float16::surviving_epsilon_rule(), "an epsilon would vanish",
        [&](const Node& node) { return may_change_bits && float16::has_vanishing_epsilon(node, ranges); });
  apply(float16::scaled_squares_rule(), "squares may overflow or vanish",
        [&](const Node& node) { return has_squares(node) && !is_fused_by_compiler(node, target_); });
  if (target_.profile().exp_wraps) {
    const float16::Ranges exponents = context_.samples.empty() ? exponent_ranges(fitting, context_) : ranges;
    apply(float16::clipped_exponent_rule(), "the device's Exp may wrap around below -88",
          [&](const Node& node) { return float16::may_underflow_exp(node, exponents); });
  }
  if (changed) {
    legalizer->legalize(graph);
    ranges = measure(fitting, context_);
  }

  const Strings rescaled = float16::rescale(graph, ranges);
  note_repair(fitting, float16::rescaling_name, "values come near the ends of the range", rescaled);
  if (!rescaled.empty()) legalizer->legalize(graph);
}

}  // namespace onnxfit
