#include "rewrite/planner.hpp"

#include <tuple>
#include <utility>

#include "base/progress.hpp"
#include "rewrite/cost.hpp"
#include "rewrite/goals.hpp"

namespace onnxfit {
namespace {

/// How much more than its model a plan may cost, for the node's size, and still be taken without a search.
constexpr double most_excess = 1.2;

}  // namespace

Planner::Planner(const Rulebook& rules, Target target, int opset, const Graph& graph)
    : goals_(rules, std::move(target), opset) {
  for (const Node* node : graph.all_nodes()) {
    checkpoint();
    const Legality legality = check(*node);
    if (legality.legal() || !node->bodies().empty()) continue;
    const IllegalNode illegal{*node, legality, absolute_tolerance(*node)};
    const double cost = node_cost(*node);
    Representative& best = representatives_[illegal.coarse_key()];
    if (best.node && cost > best.cost) continue;
    std::string key = illegal.exact_key();
    if (best.node && std::tie(cost, key) >= std::tie(best.cost, best.exact_key)) continue;
    best = {detach(*node), legality, illegal.tolerance, cost, std::move(key)};
  }
}

Planner::PlanPtr Planner::plan(const IllegalNode& illegal, LegalizeMode mode, std::span<const Rejection> rejections) {
  // No key covers a body.
  if (!illegal.node.bodies().empty()) return std::make_shared<RewritePlan>(make_plan(illegal, mode, rejections));
  std::string key = illegal.exact_key() + static_cast<char>(mode);
  for (const Rejection& rejection : rejections) key.append(rejection.rule->name).append(rejection.reason);
  PlanPtr& known = plans_[std::move(key)];
  if (!known) known = std::make_shared<RewritePlan>(make_plan(illegal, mode, rejections));
  return known;
}

RewritePlan Planner::make_plan(const IllegalNode& illegal, LegalizeMode mode, std::span<const Rejection> rejections) {
  goals_.trim();
  const auto found = rejections.empty() ? representatives_.find(illegal.coarse_key()) : representatives_.end();
  if (found != representatives_.end() && found->second.exact_key != illegal.exact_key()) {
    const Representative& other = found->second;
    const PlanPtr model = plan({*other.node, other.legality, other.tolerance}, mode);
    if (model->rule) {
      Goal& goal = goals_.find(illegal);
      RewritePlan followed = follow_plan(goals_, goal, mode, *model);
      if (followed.rule && followed.cost / goal.own_cost <= most_excess * model->cost / other.cost) return followed;
    }
  }
  RewritePlan searched = search_plan(goals_, goals_.find(illegal), mode, rejections);
  met_opset_limits_ |= searched.met_opset_limits;
  return searched;
}

Planner::Continuation Planner::continue_plan(const PlanPtr& plan, const IllegalNode& illegal, LegalizeMode mode) {
  if (const auto found = plan->by_exact_key.find(illegal.exact_key()); found != plan->by_exact_key.end())
    return {found->second, plan};
  // Another of its shape class stood for it, or it has a body or a table that was built anew.
  goals_.trim();
  PlanPtr own = std::make_shared<RewritePlan>(follow_plan(goals_, goals_.find(illegal), mode, *plan));
  if (!own->rule || own->cost > most_excess * plan->cost) own = this->plan(illegal, mode);
  return {own->rule, own};
}

}  // namespace onnxfit
