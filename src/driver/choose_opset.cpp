#include "driver/choose_opset.hpp"

#include <algorithm>
#include <unordered_set>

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

}  // namespace

// Goes on to a newer opset for a fused operator, unless some node fares worse there.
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

std::optional<int> opset_taking(const std::vector<Node*>& added, const Fitting& fitting, const Target& target) {
  const int own = fitting.device_opset;
  // Only a list of operators says that the target has a newer one.
  const int newest = target.profile().allows_unlisted() ? own : target.max_opset();
  for (int opset = own; opset <= newest; ++opset) {
    const auto is_legal = [&](const Node* node) { return target.check(*node, opset).legal(); };
    const auto is_harmed = [&](const Node* node) {
      return !node->on_host && !is_legal(node) && target.check(*node, own).legal();
    };
    if (!std::ranges::all_of(added, is_legal)) continue;
    if (opset == own || std::ranges::none_of(fitting.model.graph->all_nodes(), is_harmed)) return opset;
  }
  return std::nullopt;
}

}  // namespace onnxfit
