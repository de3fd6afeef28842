#include "rewrite/legalizer.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/progress.hpp"
#include "ops/evaluate.hpp"
#include "ops/traits.hpp"
#include "rewrite/cost.hpp"
#include "rewrite/exact_codes.hpp"
#include "rewrite/fold.hpp"
#include "rewrite/goals.hpp"
#include "rewrite/neighbourhood.hpp"
#include "rewrite/patch.hpp"
#include "rewrite/quantized_groups.hpp"
#include "rewrite/separate.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace {

/// Cleaning up after one round can expose more to rewrite.
constexpr int most_rounds = 4;
/// Plans to try for one node, when they turn out not to work.
constexpr int most_plans = 4;
constexpr size_t longest_rule_chain = 64;
/// A newer opset is a risk of its own. It is worth that if rewriting would add this many times the fused operator's
/// cost.
constexpr double most_growth_at_own_opset = 4;

double total_cost(const std::vector<Node*>& nodes) {
  double total = 0;
  for (const Node* node : nodes) total += node_cost(*node);
  return total;
}

std::optional<int> first_legal_opset(const std::vector<Node*>& nodes, const Target& target, int oldest) {
  for (int opset = oldest; opset <= target.max_opset(); ++opset) {
    if (std::ranges::all_of(nodes, [&](const Node* node) { return target.check(*node, opset).legal(); })) return opset;
  }
  return std::nullopt;
}

/// An adapter between the patch and its surroundings, whose outer side is what the target refuses.
bool faces_outward(const Node& adapter) {
  const Value& input = *adapter.input(0);
  const Value& output = *adapter.output();
  if (is_view(adapter)) return input.is_input() || output.is_output();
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

/// A node of a patch that is still to be judged.
struct Pending {
  Node* node = nullptr;
  Planner::PlanPtr plan;
  double tolerance = 0;
  size_t depth = 0;
};

/// Adds `nodes`, which replace `parent`. Tolerances come from the `originals` in the rule's own patch, as in planning.
void schedule(std::vector<Pending>& pending, const std::vector<Node*>& nodes, const std::vector<Node*>& originals,
              const Pending& parent) {
  for (size_t i = nodes.size(); i-- > 0;) {
    const double tolerance = i < originals.size() ? absolute_tolerance(*originals[i], parent.tolerance) : 0;
    pending.push_back({nodes[i], parent.plan, tolerance, parent.depth});
  }
}

}  // namespace

Legalizer::Legalizer(const Rulebook& rules, const Target& target, int opset, const Graph& graph, Evaluator evaluator)
    : rules_(&rules), planner_(rules, target, opset, graph), evaluator_(std::move(evaluator)) {}

Planner::PlanPtr Legalizer::plan_for(const Node& node, const Legality& legality, LegalizeMode mode) {
  const IllegalNode illegal{node, legality, absolute_tolerance(node)};
  const auto found = rejections_.find(&node);
  return found == rejections_.end() ? planner_.plan(illegal, mode) : planner_.plan(illegal, mode, found->second);
}

bool Legalizer::has_plan(const Node& node) {
  const Legality legality = planner_.check(node);
  return legality.legal() || plan_for(node, legality, LegalizeMode::adapters)->cost < RewritePlan::impossible;
}

bool Legalizer::can_fit(const Node& node) {
  if (const Legality legality = planner_.check(node); !legality.legal())
    return plan_for(node, legality, LegalizeMode::adapters)->cost < RewritePlan::impossible;
  return std::ranges::all_of(node.bodies(), [&](const Body& body) {
    return std::ranges::all_of(body.graph->nodes(), [&](const Node* inner) { return can_fit(*inner); });
  });
}

bool Legalizer::is_hopeless(const Node& node) {
  const Legality legality = planner_.check(node);
  return !legality.legal() && plan_for(node, legality, LegalizeMode::adapters)->hopeless;
}

void Legalizer::prepare(Graph& graph, bool has_host) {
  has_host_ = has_host;
  bool any_illegal = false;
  for (Node* node : graph.all_nodes()) {
    checkpoint();
    if (node->is_erased() || is_legal_as_written(*node)) continue;
    any_illegal = true;
    if (planner_.check(*node).legal()) continue;
    if (const std::optional<std::vector<Tensor>> outputs = constant_outputs(*node, evaluator_)) {
      if (has(node, Trait::dequantize)) dequantized_.push_back(node->output()->name);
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
      changed |= lower(*node, planner_.check(*node), LegalizeMode::host);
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
  const auto is_dequantized = [](const Value& input) { return has(input.producer(), Trait::dequantize); };
  const bool folded = fold_if([&](const Value& input) { return !is_dequantized(input); });
  if (!folded && std::ranges::none_of(before, [&](const Value* input) { return input && is_dequantized(*input); }))
    return;
  if (has_plan(node)) return;
  if (fold_if(is_dequantized) && has_plan(node)) return dequantized_.push_back(node.output()->name);
  node.set_inputs(before);
}

double Legalizer::fitted_cost(const std::vector<Node*>& nodes, double tolerance_at_outputs) {
  double total = 0;
  for (const Node* node : nodes) {
    const Legality legality = planner_.check(*node);
    total +=
        legality.legal()
            ? node_cost(*node) * planner_.target().cost_factor(*node)
            : planner_.plan({*node, legality, absolute_tolerance(*node, tolerance_at_outputs)}, LegalizeMode::adapters)
                  ->cost;
  }
  return total;
}

bool Legalizer::is_legal_as_written(const Node& node) const {
  return planner_.target().check(node, planner_.opset()).legal();
}

bool Legalizer::is_worth_fusing(const std::vector<Node*>& parts, const std::vector<Node*>& fused, double tolerance) {
  const Node& root = *parts.front();
  if (std::ranges::all_of(parts, [&](const Node* part) { return planner_.check(*part).legal(); })) {
    // The target's own operator is better than a Reshape that keeps the parts apart.
    return !is_legal_as_written(root) &&
           std::ranges::all_of(fused, [&](const Node* node) { return is_legal_as_written(*node); });
  }
  // A plan sees no neighbours, so it cannot be counted on where they are the fault.
  const bool is_fault_of_pattern = !planner_.check(root).legal() && planner_.check(*detach(root)).legal();
  return fitted_cost(fused, tolerance) < (is_fault_of_pattern ? RewritePlan::impossible : fitted_cost(parts, 0));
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
      const double tolerance = absolute_tolerance(*node);
      if (!rules_->allows(*rule, tolerance) || !is_worth_fusing(parts, result.patch->graph.nodes(), tolerance))
        continue;
      approximated_ |= approximates(*rule, tolerance);
      commit(*result.patch, *node, rule->name);
      ++applied_[std::string(rule->name)];
      changed = true;
    }
  }
  return changed;
}

std::set<int> Legalizer::opsets_with_fused_operators(const Graph& graph) {
  const auto is_legal = [&](const Node* node) { return planner_.check(*node).legal(); };
  std::set<int> opsets;
  const std::vector<Node*> nodes = graph.all_nodes();
  if (planner_.opset() == planner_.target().max_opset() || std::ranges::all_of(nodes, is_legal)) return opsets;
  for (Node* node : nodes) {
    checkpoint();
    // Another domain's operator is a pattern by itself.
    const Rule::Kind kind = node->op.domain().empty() ? Rule::Kind::fusion : Rule::Kind::lowering;
    for (const Rule* rule : rules_->find(kind, node->op)) {
      const Attempt result = attempt(*rule, *node);
      if (!result.patch || !rules_->allows(*rule, 0)) continue;
      const std::vector<Node*> parts = replaced_nodes(*result.patch, *node);
      const std::vector<Node*> fused = result.patch->graph.nodes();
      if (std::ranges::all_of(parts, is_legal)) continue;
      const std::optional<int> opset = first_legal_opset(fused, planner_.target(), planner_.opset());
      if (!opset || opset == planner_.opset() || opsets.contains(*opset)) continue;
      const double growth = std::min(fitted_cost(parts, 0), fitted_cost(fused, 0)) - total_cost(parts);
      if (growth > most_growth_at_own_opset * total_cost(fused)) opsets.insert(*opset);
    }
  }
  return opsets;
}

void Legalizer::legalize(Graph& graph) {
  for (int round = 0; round < most_rounds; ++round) {
    bool passed_over = false;
    // Adapters that did not cancel get their own turn once all else is done.
    const bool changed = lower_all(graph, LegalizeMode::adapters, passed_over) ||
                         (passed_over && lower_all(graph, LegalizeMode::full, passed_over));
    if (!changed) break;
    std::erase_if(rejections_, [](const auto& entry) { return entry.first->is_erased(); });
    graph.free_erased();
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
bool Legalizer::lower_all(Graph& graph, LegalizeMode mode, bool& passed_over) {
  bool changed = false;
  for (Node* node : graph.nodes()) {
    checkpoint();
    if (node->is_erased() || node->on_host) continue;
    const Legality legality = planner_.check(*node);
    if (!legality.legal()) {
      const bool is_due = is_adapter(*node, legality) == (mode == LegalizeMode::full);
      if (is_due) changed |= lower(*node, legality, mode) || lower_for_host(*node, legality);
      passed_over |= !is_due;
      continue;
    }
    for (const Body& body : node->bodies()) changed |= lower_all(*body.graph, mode, passed_over);
  }
  return changed;
}

bool Legalizer::lower(Node& node, const Legality& legality, LegalizeMode mode) {
  const bool is_fault_of_neighbours = planner_.check(*detach(node)).legal();
  if ((is_quantized(node) || (is_fault_of_neighbours && !legality.legal())) && lower_among_neighbours(node))
    return true;
  if (legality.legal()) return false;
  // Other moves would land in the same group. A plan cannot see that, and would respell the node in every round.
  if (is_quantized(node) && is_data_movement(node) && is_fault_of_neighbours) return false;
  for (int tries = 0; tries < most_plans; ++tries) {
    const Planner::PlanPtr plan = plan_for(node, legality, mode);
    const Rule* rule = plan->rule;
    if (!rule) return false;
    Record record;
    const Attempt result = attempt(*rule, node);
    std::string fault =
        result.patch ? carry_out(*result.patch, plan, absolute_tolerance(node), mode, record) : result.reason;
    if (!fault.empty()) {
      rejections_[&node].push_back({rule, std::move(fault)});
      continue;
    }
    replace(node, *result.patch, *rule, record);
    return true;
  }
  return false;
}

/// A plan may fail only as it is carried out. The device should get a layer's products all the same.
bool Legalizer::lower_for_host(Node& node, const Legality& legality) {
  if (!has_host_ || !is_heavy(node) || node.graph().owner()) return false;
  auto rejected = rejections_.extract(&node);
  if (rejected.empty()) return false;
  if (lower(node, legality, LegalizeMode::host)) return true;
  rejections_[&node] = std::move(rejected.mapped());
  return false;
}

/// Plans see no neighbours, but what a target takes may depend on them, as it does in a QDQ group. So each rule is
/// tried on a copy of them. The cheapest legal result wins, and one that stays quantized first.
bool Legalizer::lower_among_neighbours(Node& node) {
  const Rule* best = nullptr;
  std::pair<bool, double> least = {true, RewritePlan::impossible};
  const auto count_illegal = [&](const Graph& graph, const Node* except) {
    return std::ranges::count_if(graph.nodes(),
                                 [&](Node* other) { return other != except && !planner_.check(*other).legal(); });
  };
  for (const Rule* rule : rules_->find(Rule::Kind::lowering, node.op)) {
    if (!rules_->allows(*rule, absolute_tolerance(node)) || !attempt(*rule, node).patch) continue;
    const Neighbourhood trial = copy_neighbourhood(node);
    const Attempt result = attempt(*rule, *trial.node);
    if (!result.patch) continue;
    const auto illegal_before = count_illegal(*trial.graph, trial.node);
    const bool quantized = is_quantized(*trial.node);
    const std::vector<Node*> added = commit(*result.patch, *trial.node, rule->name);
    const bool leaves_floats = quantized && !keep_quantized(added);
    RuleCounts ignored;
    clean_up(*trial.graph, ignored);
    const auto is_settled = [&](const Node* made) { return made->is_erased() || planner_.check(*made).legal(); };
    if (!std::ranges::all_of(added, is_settled) || count_illegal(*trial.graph, nullptr) > illegal_before) continue;
    const std::pair price = {leaves_floats, total_cost(trial.graph->nodes())};
    if (price >= least) continue;
    best = rule;
    least = price;
  }
  if (best) replace(node, *attempt(*best, node).patch, *best, {});
  return best != nullptr;
}

/// Returns whether all the nodes that replaced a quantized one are quantized now.
bool Legalizer::keep_quantized(const std::vector<Node*>& nodes) const {
  regroup(nodes);
  for (Node* node : nodes) quantize_constants(*node, [&](const Node& made) { return is_legal_as_written(made); });
  return are_groups(nodes);
}

void Legalizer::replace(Node& node, const Patch& patch, const Rule& rule, const Record& further) {
  approximated_ |= further.approximated || approximates(rule, absolute_tolerance(node));
  rejections_.erase(&node);
  const bool quantized = is_quantized(node);
  const std::string name = node.name.empty() && node.output() ? node.output()->name : node.name;
  const std::vector<Node*> added = commit(patch, node, rule.name);
  if (quantized && !keep_quantized(added)) unquantized_.push_back(name);
  ++applied_[std::string(rule.name)];
  for (const auto& [used, count] : further.rules) applied_[used] += count;
}

/// Follows `plan` through the illegal nodes of a patch. Returns why that failed, or nothing.
std::string Legalizer::carry_out(Patch& patch, const Planner::PlanPtr& plan, double tolerance, LegalizeMode mode,
                                 Record& record) {
  std::vector<Pending> pending;
  schedule(pending, patch.graph.nodes(), patch.graph.nodes(), {.plan = plan, .tolerance = tolerance});
  bool left_illegal = false;
  while (!pending.empty()) {
    const Pending item = std::move(pending.back());
    pending.pop_back();
    Node& node = *item.node;
    if (node.is_erased()) continue;
    const Legality legality = planner_.check(node);
    if (legality.legal()) {
      for (const Body& body : node.bodies())
        schedule(pending, body.graph->nodes(), body.graph->nodes(), {.plan = item.plan, .depth = item.depth});
      continue;
    }
    const auto [rule, rest] = planner_.continue_plan(item.plan, {node, legality, item.tolerance}, mode);
    if (!rule && rest->cost < RewritePlan::impossible) {
      left_illegal = true;
      continue;
    }
    const Attempt result = rule && item.depth < longest_rule_chain ? attempt(*rule, node) : Attempt();
    if (!result.patch) return fmt::format("needs {} ({})", node.op, legality.need);
    if (patch.graph.node_count() > limits::nodes_per_rewrite) {
      return fmt::format("it would pass the limit of {} nodes for one rewrite", limits::nodes_per_rewrite);
    }
    schedule(pending, commit(*result.patch, node, rule->name), result.patch->graph.nodes(),
             {.plan = rest, .tolerance = item.tolerance, .depth = item.depth + 1});
    ++record.rules[std::string(rule->name)];
    record.approximated |= approximates(*rule, item.tolerance);
  }
  return check_remainder(patch, mode, left_illegal, record.rules);
}

/// Why what a plan left illegal in a patch is too much, or nothing.
std::string Legalizer::check_remainder(Patch& patch, LegalizeMode mode, bool left_illegal, RuleCounts& used) {
  if (mode == LegalizeMode::host) {
    const auto is_freed = [&](const Node* node) { return is_heavy(*node) && planner_.check(*node).legal(); };
    return std::ranges::any_of(patch.graph.nodes(), is_freed) ? "" : "it would leave the device none of its products";
  }
  if (!left_illegal) return {};

  clean_up(patch.graph, used, CleanupPolicy::Author::rules);
  for (const Node* node : patch.graph.all_nodes()) {
    const Legality legality = planner_.check(*node);
    if (legality.legal() || (is_adapter(*node, legality) && faces_outward(*node))) continue;
    return fmt::format("needs {} ({})", node->op, legality.need);
  }
  return {};
}

void Legalizer::clean_up(Graph& graph, RuleCounts& used, CleanupPolicy::Author author) {
  const auto is_legal = [&](const Node& node) { return planner_.check(node).legal(); };
  simplify(graph, *rules_, {.policy = {planner_.target(), is_legal, author}, .evaluator = evaluator_}, used);
}

std::vector<Obstacle> Legalizer::obstacles(const Model& model) {
  std::vector<Obstacle> found;
  for (const Node* node : model.graph->all_nodes()) {
    const Legality legality =
        is_bound_for_host(*node) ? planner_.check(*node) : planner_.target().check(*node, planner_.opset());
    if (legality.legal() || (is_bound_for_host(*node) && !is_adapter(*node, legality) && has_plan(*node))) continue;
    found.push_back(
        {.op = node->op.name(),
         .nodes = model.source_names(*node),
         .need = legality.need,
         .found = legality.found,
         .routes = plan_for(*node, legality, is_adapter(*node, legality) ? LegalizeMode::full : LegalizeMode::adapters)
                       ->routes});
    const bool fixed = std::ranges::all_of(node->inputs(), [](const Value* input) { return !input || input->known; });
    if (std::string limit = fixed ? passed_fold_limit(*node) : ""; !limit.empty()) {
      found.back().routes.insert(found.back().routes.begin(), {"folding", std::move(limit)});
    }
  }
  return found;
}

}  // namespace onnxfit
