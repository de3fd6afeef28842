#pragma once

#include <memory>
#include <span>
#include <string>
#include <unordered_map>

#include "rewrite/goals.hpp"
#include "rewrite/search.hpp"

namespace onnxfit {

/// Finds the cheapest chain of lowering rules from an illegal node to legal ones.
///
/// A plan depends on the node and on the representative of its shape class, never on the order of the questions.
/// Most nodes need no search, since the representative's rules suit them too. The others get a search of their own.
class Planner {
 public:
  using PlanPtr = std::shared_ptr<const RewritePlan>;

  /// The representatives are the cheapest illegal nodes of `graph`.
  Planner(const Rulebook& rules, Target target, int opset, const Graph& graph);

  [[nodiscard]] Legality check(const Node& node) const { return goals_.check(node); }
  [[nodiscard]] const Target& target() const { return goals_.target(); }
  [[nodiscard]] int opset() const { return goals_.opset(); }
  /// Whether any search did.
  [[nodiscard]] bool met_opset_limits() const { return met_opset_limits_; }

  PlanPtr plan(const IllegalNode& illegal, LegalizeMode mode, std::span<const Rejection> rejections = {});

  struct Continuation {
    /// Null if the node is to stay as it is, or the plan is impossible.
    const Rule* rule = nullptr;
    /// For the nodes that the rule makes.
    PlanPtr plan;
  };
  /// The next step for a node that came up while `plan` was carried out.
  Continuation continue_plan(const PlanPtr& plan, const IllegalNode& illegal, LegalizeMode mode);

 private:
  struct Representative {
    std::shared_ptr<const Node> node;
    Legality legality;
    double tolerance = 0;
    double cost = 0;
    std::string exact_key;
  };

  RewritePlan make_plan(const IllegalNode& illegal, LegalizeMode mode, std::span<const Rejection> rejections);

  Goals goals_;
  /// By coarse key.
  std::unordered_map<std::string, Representative> representatives_;
  /// By all that they depend on.
  std::unordered_map<std::string, PlanPtr> plans_;
  bool met_opset_limits_ = false;
};

}  // namespace onnxfit
