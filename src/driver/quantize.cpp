#include "driver/quantize.hpp"

#include <algorithm>
#include <ranges>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "calibration/accuracy.hpp"
#include "calibration/equalize.hpp"
#include "calibration/insert.hpp"
#include "calibration/quantize.hpp"
#include "driver/choose_opset.hpp"
#include "ops/opsets/export.hpp"
#include "ops/quantized.hpp"
#include "rewrite/patch.hpp"
#include "rewrite/simplifier.hpp"
#include "rules/fewer_roundings.hpp"
#include "runtime/isolated_session.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace {

/// Applies the first rule whose nodes are `wanted` in place of the old ones, and legal at some opset.
template <typename Wanted>
void apply_first(const std::vector<const Rule*>& rules, Node& node, Fitting& fitting, const Target& target,
                 const Wanted& wanted) {
  for (const Rule* rule : rules) {
    const Attempt result = attempt(*rule, node);
    if (!result.patch || approximates(*rule, 0)) continue;
    const std::vector<Node*> added = result.patch->graph.nodes();
    const std::vector<Node*> replaced = replaced_nodes(*result.patch, node);
    if (!wanted(added, replaced) || std::ranges::any_of(replaced, &Node::on_host)) continue;
    const std::optional<int> opset = opset_taking(added, fitting, target);
    if (!opset) continue;
    fitting.device_opset = *opset;
    commit(*result.patch, node, rule->name);
    ++fitting.applied_rules[std::string(rule->name)];
    return;
  }
}

NodeSet device_nodes(const Partition& partition) {
  NodeSet nodes;
  for (const Stage& stage : partition.stages) {
    if (stage.place == Place::device) nodes.insert(stage.nodes.begin(), stage.nodes.end());
  }
  return nodes;
}

}  // namespace

void count_quantizers(const Graph& graph, Quantization& summary) {
  summary.quantizers = summary.wide_quantizers = 0;
  for (const Node* node : graph.nodes()) {
    if (!is_quantize(*node)) continue;
    ++summary.quantizers;
    if (bit_width(node->output()->dtype()) > 8) ++summary.wide_quantizers;
  }
  if (summary.quantizers == 0)
    fail("there is nothing to quantize: no operator that the target has in integers computes in float32 on the device");
}

void require_precision(const Target& target, const Options& options) {
  const std::optional<Precision> wanted = parse_precision(options.precision);
  const std::vector<Precision>& own = target.profile().quantization.precisions;
  if (activation_bits(wanted) == 0 || (std::ranges::count(own, wanted) > 0 && target.profile().backend.empty())) return;
  if (!target.profile().backend.empty())
    fail("{} has its own arithmetic, so {} does not apply", target.name(), options.precision);
  fail("{} has no {}: its profile {}", target.name(), options.precision,
       own.empty() ? "lacks a [quantization] table" : fmt::format("takes only {}", precision_name(own.front())));
}

bool wants_quantization(const Options& options, const Model& model) {
  const auto holds_codes = [](const Node* node) {
    return is_quantize(*node) || is_qlinear(*node) || has(node, Trait::fake_quantize);
  };
  return activation_bits(parse_precision(options.precision)) > 0 &&
         std::ranges::none_of(model.graph->all_nodes(), holds_codes);
}

void merge_for_quantization(Fitting& fitting, const Target& target, const Options& options, const Rulebook& rules) {
  require_precision(target, options);
  using Nodes = std::vector<Node*>;
  Graph& graph = *fitting.model.graph;
  const auto is_shorter = [](const Nodes& added, const Nodes& replaced) {
    return added.size() < replaced.size() &&
           std::ranges::none_of(added, [](const Node* node) { return is_heavy(*node); });
  };
  // Backwards, so that the longest match comes first.
  for (const Nodes nodes = graph.nodes(); Node* node : std::views::reverse(nodes)) {
    checkpoint();
    if (!node->is_erased()) apply_first(rules.find(Rule::Kind::fusion, node->op), *node, fitting, target, is_shorter);
  }
  const auto is_legal = [&](const Node& node) { return target.check(node, fitting.device_opset).legal(); };
  const SimplifyOptions everywhere{{target, is_legal, CleanupPolicy::Author::rules}, evaluate_on_runtime};
  simplify(graph, rules, everywhere, fitting.applied_rules);
  if (target.profile().quantization.calibration_set || target.profile().quantization.inputs_only) return;

  // A mean and a variance in 8 bits would be far coarser than the scale and shift that they make.
  const auto is_arithmetic = [](const Nodes& added, const Nodes&) {
    return std::ranges::all_of(added, [](const Node* node) { return is_broadcasting(*node); });
  };
  for (Node* node : graph.nodes()) {
    for (const Rule& rule : fewer_roundings_rules()) {
      if (!node->is_erased() && node->is_any(rule.roots))
        apply_first({&rule}, *node, fitting, target, [](const Nodes&, const Nodes&) { return true; });
    }
    if (has(node, Trait::affine))
      apply_first(rules.find(Rule::Kind::lowering, node->op), *node, fitting, target, is_arithmetic);
  }
  simplify(graph, rules, everywhere, fitting.applied_rules);
}

void quantize_device_nodes(Fitting& fitting, const Target& target, const FitContext& context) {
  const QuantizationScheme& scheme = target.profile().quantization;
  const int bits = activation_bits(parse_precision(context.request.precision));
  const Feeds& feeds = context.calibration;
  CanonicalModel& model = fitting.model;
  NodeSet nodes = device_nodes(fitting.partition);
  for (Node* node : model.graph->nodes()) node->on_host = !nodes.contains(node);
  const auto record = [&](std::string_view rule, size_t count) {
    if (count > 0) fitting.applied_rules[std::string(rule)] += count;
  };
  if (scheme.takes(QuantizationStep::equalization))
    record(calibration::equalization_rule, calibration::equalize_channels(model, nodes, scheme, bits, feeds));
  for (const Node* node : model.graph->nodes()) {
    if (!node->on_host) nodes.insert(node);
  }

  Quantized& result = *(fitting.quantized = std::make_shared<Quantized>(Quantized{.exact = model.clone()}));
  result.summary = {context.request.precision, scheme.calibration_set.has_value(), feeds.size()};
  if (scheme.calibration_set) {
    CanonicalModel copy = model.clone();
    NodeSet copies;
    for (const Node* node : copy.graph->nodes()) {
      if (!node->on_host) copies.insert(node);
    }
    const calibration::MaskPaths masks = calibration::clamp_masks(copy, feeds);
    calibration::quantize(copy, copies, scheme, bits, masks, calibration::judged_tensors(*copy.graph), feeds,
                          result.summary);
    count_quantizers(*copy.graph, result.summary);
    result.simulated = export_model(copy, writable_opset(*copy.graph, fitting.device_opset));
  }
  const calibration::MaskPaths masks = calibration::clamp_masks(model, feeds);
  result.clamped_masks = !masks.empty();
  record(calibration::mask_rule, masks.empty() ? 0 : 1);
  if (scheme.calibration_set) return;

  for (const std::string& note : std::exchange(fitting.partition, {}).notes) add_note(fitting.notes, note);
  calibration::quantize(model, nodes, scheme, bits, masks, calibration::judged_tensors(*model.graph), feeds,
                        result.summary);
  count_quantizers(*model.graph, result.summary);
  record(calibration::quantize_rule, result.summary.quantizers);
}

}  // namespace onnxfit
