#include "rewrite/legalizer.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/progress.hpp"
#include "graph/op_traits.hpp"
#include "rewrite/commit.hpp"
#include "rewrite/cost.hpp"
#include "rewrite/fold.hpp"
#include "rewrite/quantized_groups.hpp"
#include "rewrite/separate.hpp"
#include "shapes/fold_limits.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace {

/// Cleaning up after one round can expose more to rewrite.
constexpr int most_rounds = 4;
/// Plans to try for one node, when they turn out not to work.
constexpr int most_plans = 4;
constexpr size_t longest_rule_chain = 64;

/// An adapter between the patch and its surroundings, whose outer side is what the target refuses.
bool faces_outward(const Node& adapter) {
  const Value& input = *adapter.input(0);
  const Value& output = *adapter.output();
  if (adapter.op != "Cast") return input.is_input() || output.is_output();
  return (input.is_input() && input.dtype() != DType::float32) ||
         (output.is_output() && output.dtype() != DType::float32);
}

bool is_bound_for_host(const Node& node) {
  return node.on_host || (node.graph().owner() && is_bound_for_host(*node.graph().owner()));
}

/// One of its results is an output of the model, in a type that cannot leave the device.
bool gives_host_output(const Node& node, const Target& target) {
  return std::ranges::any_of(node.outputs(), [&](const Value* output) {
    return output && output->is_output() && !target.profile().partition.may_cross(output->dtype());
  });
}

}  // namespace

Legalizer::Legalizer(const Rulebook& rules, const Target& target, int opset, Evaluator evaluator)
    : rules_(&rules), planner_(rules, target, opset), evaluator_(std::move(evaluator)) {}

bool Legalizer::has_plan(const Node& node) {
  return planner_.plan(node, planner_.judge(node), Leeway::adapters).cost < Planner::impossible;
}

bool Legalizer::can_fit(const Node& node) {
  if (!planner_.judge(node).legal()) return has_plan(node);
  return std::ranges::all_of(node.bodies(), [&](const Body& body) {
    return std::ranges::all_of(body.graph->nodes(), [&](const Node* inner) { return can_fit(*inner); });
  });
}

void Legalizer::prepare(Graph& graph, bool has_host) {
  bool any_illegal = false;
  for (Node* node : graph.all_nodes()) {
    checkpoint();
    if (node->is_erased() || planner_.judge(*node).legal()) continue;
    any_illegal = true;
    if (const std::optional<std::vector<Tensor>> outputs = constant_outputs(*node, evaluator_)) {
      if (node->op == "DequantizeLinear") dequantized_.push_back(node->output()->name);
      replace_with_constants(*node, *outputs);
    } else {
      fold_operands(*node);
    }
  }
  if (!any_illegal) return;
  graph.erase_dead_nodes();
  bool changed = fuse(graph) || !dequantized_.empty();
  for (Node* node : has_host ? graph.nodes() : std::vector<Node*>()) {
    if (!node->is_erased() && is_heavy(*node) && (!has_plan(*node) || gives_host_output(*node, planner_.target())))
      changed |= lower(*node, planner_.judge(*node), Leeway::host);
  }
  if (changed) clean_up(graph, applied_);
}

/// Folds operands that were left alone to keep the file small, if that is what the node needs.
void Legalizer::fold_operands(Node& node) {
  const std::vector<Value*> before = node.inputs();
  const auto fold_if = [&](const auto& wanted) {
    bool folded = false;
    for (size_t slot = 0; slot < before.size(); ++slot) {
      const Value* input = node.input(slot);
      if (!input || !input->producer() || !wanted(*input)) continue;
      const auto outputs = constant_outputs(*input->producer(), {});
      if (!outputs || outputs->size() != 1) continue;
      node.set_input(slot, &node.graph().add_constant(node.graph().unique_name(input->name), outputs->front()));
      folded = true;
    }
    return folded;
  };
  const auto is_dequantized = [](const Value& input) { return input.produced_by("DequantizeLinear") != nullptr; };
  const bool folded = fold_if([&](const Value& input) { return !is_dequantized(input); });
  if (!folded && std::ranges::none_of(before, [&](const Value* input) { return input && is_dequantized(*input); }))
    return;
  if (has_plan(node)) return;
  if (fold_if(is_dequantized) && has_plan(node)) return dequantized_.push_back(node.output()->name);
  node.set_inputs(before);
}

double Legalizer::fitted_cost(const std::vector<Node*>& nodes) {
  double total = 0;
  for (const Node* node : nodes) total += planner_.plan(*node, planner_.judge(*node), Leeway::adapters).cost;
  return total;
}

bool Legalizer::fuse(Graph& graph) {
  bool changed = false;
  for (Node* node : graph.all_nodes()) {
    checkpoint();
    for (const Rule* rule : rules_->find(Rule::Kind::fusion, node->op)) {
      if (node->is_erased() || is_bound_for_host(*node)) break;
      const Attempt result = attempt(*rule, *node);
      if (!result.patch) continue;
      const std::vector<Node*> parts = replaced_nodes(*result.patch, *node);
      if (std::ranges::any_of(parts, &Node::on_host)) continue;
      if (std::ranges::all_of(parts, [&](const Node* part) { return planner_.judge(*part).legal(); })) continue;
      if (fitted_cost(result.patch->graph.nodes()) >= fitted_cost(parts)) continue;
      commit(*result.patch, *node, rule->name);
      ++applied_[std::string(rule->name)];
      changed = true;
    }
  }
  return changed;
}

void Legalizer::legalize(Graph& graph) {
  for (int round = 0; round < most_rounds; ++round) {
    bool passed_over = false;
    // Adapters that did not cancel get their own turn once all else is done.
    const bool changed =
        lower_all(graph, Leeway::adapters, passed_over) || (passed_over && lower_all(graph, Leeway::none, passed_over));
    if (!changed) break;
    clean_up(graph, applied_);
    if (fuse(graph)) clean_up(graph, applied_);
  }
  for (Node* node : graph.all_nodes()) {
    checkpoint();
    if (!is_bound_for_host(*node) && separate(*node, planner_.target(), planner_.opset()))
      ++applied_[std::string(separation_name)];
  }
}

/// Sets `passed_over` if it meets an illegal node whose turn it is not.
bool Legalizer::lower_all(Graph& graph, Leeway leeway, bool& passed_over) {
  bool changed = false;
  for (Node* node : graph.nodes()) {
    checkpoint();
    if (node->is_erased() || node->on_host) continue;
    const Verdict verdict = planner_.judge(*node);
    if (!verdict.legal()) {
      const bool is_due = is_adapter(*node, verdict) == (leeway == Leeway::none);
      if (is_due) changed |= lower(*node, verdict, leeway);
      passed_over |= !is_due;
      continue;
    }
    for (const Body& body : node->bodies()) changed |= lower_all(*body.graph, leeway, passed_over);
  }
  return changed;
}

bool Legalizer::lower(Node& node, const Verdict& verdict, Leeway leeway) {
  if (is_quantized(node) && lower_quantized(node)) return true;
  for (int tries = 0; tries < most_plans; ++tries) {
    const Rule* rule = planner_.plan(node, verdict, leeway).rule;
    if (!rule) return false;
    RuleCounts used;
    const Attempt result = attempt(*rule, node);
    std::string fault = result.patch ? carry_out(*result.patch, leeway, used) : result.reason;
    if (!fault.empty()) {
      planner_.reject(node, verdict, *rule, std::move(fault));
      continue;
    }
    replace(node, *result.patch, *rule, used);
    return true;
  }
  return false;
}

/// Plans see no neighbours, but what a target takes in a QDQ group depends on them. So each rule is
/// tried on a copy of the group. The cheapest legal result wins, and one that stays quantized first.
bool Legalizer::lower_quantized(Node& node) {
  const Rule* best = nullptr;
  std::pair<bool, double> least = {true, Planner::impossible};
  for (const Rule* rule : rules_->find(Rule::Kind::lowering, node.op)) {
    const IsolatedGroup trial = isolate_group(node);
    const Attempt result = attempt(*rule, *trial.node);
    if (!result.patch) continue;
    std::pair<bool, double> price = {!regroup(commit(*result.patch, *trial.node, rule->name)), 0};
    RuleCounts ignored;
    simplify(*trial.graph, *rules_, {}, ignored);
    for (const Node* made : trial.graph->nodes())
      price.second += planner_.judge(*made).legal() ? node_cost(*made) : Planner::impossible;
    if (price.second == Planner::impossible || price >= least) continue;
    best = rule;
    least = price;
  }
  if (best) replace(node, *attempt(*best, node).patch, *best, {});
  return best != nullptr;
}

void Legalizer::replace(Node& node, const Patch& patch, const Rule& rule, const RuleCounts& further_rules) {
  const bool quantized = is_quantized(node);
  const std::string name = node.name.empty() && node.output() ? node.output()->name : node.name;
  const std::vector<Node*> added = commit(patch, node, rule.name);
  if (quantized && !regroup(added)) unquantized_.push_back(name);
  ++applied_[std::string(rule.name)];
  for (const auto& [further, count] : further_rules) applied_[further] += count;
}

/// Follows the plans for the illegal nodes of a patch. Returns why that failed, or nothing.
std::string Legalizer::carry_out(Patch& patch, Leeway leeway, RuleCounts& used) {
  std::vector<std::pair<Node*, size_t>> pending;
  const auto schedule = [&](const std::vector<Node*>& nodes, size_t depth) {
    for (size_t i = nodes.size(); i-- > 0;) pending.emplace_back(nodes[i], depth);
  };
  schedule(patch.graph.nodes(), 0);
  bool hopeful = false;
  while (!pending.empty()) {
    const auto [node, depth] = pending.back();
    pending.pop_back();
    if (node->is_erased()) continue;
    const Verdict verdict = planner_.judge(*node);
    if (verdict.legal()) {
      for (const Body& body : node->bodies()) schedule(body.graph->nodes(), depth);
      continue;
    }
    const Planner::Plan plan = planner_.plan(*node, verdict, leeway);
    if (!plan.rule && plan.cost < Planner::impossible) {
      hopeful = true;
      continue;
    }
    const Attempt result = plan.rule && depth < longest_rule_chain ? attempt(*plan.rule, *node) : Attempt();
    if (!result.patch) return fmt::format("needs {} ({})", node->op, verdict.need);
    if (patch.graph.node_count() > limits::nodes_per_rewrite) {
      return fmt::format("it would pass the limit of {} nodes for one rewrite", limits::nodes_per_rewrite);
    }
    schedule(commit(*result.patch, *node, plan.rule->name), depth + 1);
    ++used[std::string(plan.rule->name)];
  }
  if (leeway == Leeway::host) {
    const auto is_freed = [&](const Node* node) { return is_heavy(*node) && planner_.judge(*node).legal(); };
    return std::ranges::any_of(patch.graph.nodes(), is_freed) ? "" : "it would leave the device none of its products";
  }
  if (!hopeful) return {};

  clean_up(patch.graph, used);
  for (const Node* node : patch.graph.all_nodes()) {
    const Verdict verdict = planner_.judge(*node);
    if (verdict.legal() || (is_adapter(*node, verdict) && faces_outward(*node))) continue;
    return fmt::format("needs {} ({})", node->op, verdict.need);
  }
  return {};
}

void Legalizer::clean_up(Graph& graph, RuleCounts& used) {
  const auto is_legal = [&](const Node& node) { return planner_.judge(node).legal(); };
  simplify(graph, *rules_, {.is_legal = is_legal, .evaluator = evaluator_}, used);
}

std::vector<Obstacle> Legalizer::obstacles(const Model& model) {
  std::vector<Obstacle> found;
  for (const Node* node : model.graph->all_nodes()) {
    const Verdict verdict =
        is_bound_for_host(*node) ? planner_.judge(*node) : planner_.target().judge(*node, planner_.opset());
    if (verdict.legal() || (is_bound_for_host(*node) && !is_adapter(*node, verdict) && has_plan(*node))) continue;
    found.push_back({.op = node->op,
                     .nodes = model.source_names(*node),
                     .need = verdict.need,
                     .found = verdict.found,
                     .routes = planner_.routes(*node, verdict)});
    const bool fixed = std::ranges::all_of(node->inputs(), [](const Value* input) { return !input || input->known; });
    if (std::string limit = fixed ? passed_fold_limit(*node) : ""; !limit.empty()) {
      found.back().routes.insert(found.back().routes.begin(), {"folding", std::move(limit)});
    }
  }
  return found;
}

}  // namespace onnxfit
