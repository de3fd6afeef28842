#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/node.hpp"
#include "rewrite/rulebook.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// A node that only wraps a value in a rank, size or type that the target refuses: a view or a Cast.
bool is_adapter(const Node& node, const Legality& legality);

/// An illegal node, with all that its plan depends on.
struct IllegalNode {
  const Node& node;
  const Legality& legality;
  /// See `absolute_tolerance`.
  double tolerance = 0;

  /// Equal for nodes that rules cannot tell apart. It does not cover bodies.
  [[nodiscard]] std::string exact_key() const;
  /// Equal for nodes of one *shape class*, which differ only in sizes and constants.
  [[nodiscard]] std::string coarse_key() const;
};

/// A copy of a node in a patch of its own, which the pointer keeps alive.
std::shared_ptr<const Node> detach(const Node& node);

struct Goal;

/// What one rule makes of a goal.
struct Step {
  const Rule* rule = nullptr;
  /// False if the rule declined.
  bool applies = false;
  std::string reason;
  /// Of the legal nodes that it makes.
  double legal_cost = 0;
  /// The illegal nodes that it makes, and how many of each.
  std::vector<std::pair<Goal*, double>> parts;
  /// What it took to build, in nodes. A table of indices counts as the nodes that take as much time and memory.
  size_t work = 0;
};

/// All the illegal nodes of one exact key.
struct Goal {
  /// Empty for a node with bodies, which is a goal by itself.
  std::string key;
  std::shared_ptr<const Node> representative;
  Legality legality;
  double tolerance = 0;
  double own_cost = 0;
  /// Why no rule is worth trying; empty for most.
  std::string dead_end;
  /// What each rule that is tried on it costs, for the constants that it may read, and the share of tables of indices.
  size_t work_to_read = 0;
  size_t table_work = 0;
  /// The rules that were tried so far, by any search.
  std::vector<std::unique_ptr<Step>> steps;

  [[nodiscard]] IllegalNode illegal() const { return {*representative, legality, tolerance}; }
};

/// The AND-OR graph of goals and steps, built on demand. It holds only what rules gave, and nothing that a search
/// concluded. So searches can share it, and forgetting it changes no plan.
class Goals {
 public:
  Goals(const Rulebook& rules, Target target, int opset);

  /// A node that only needs separating from its neighbours counts as legal, since that is done last.
  [[nodiscard]] Legality check(const Node& node) const;
  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] int opset() const { return opset_; }

  /// `home` is the patch that holds the node, if the goal may keep that.
  Goal& find(const IllegalNode& illegal, const std::shared_ptr<const Patch>& home = {});
  /// The lowering rules that are worth trying.
  [[nodiscard]] std::vector<const Rule*> rules_for(const Goal& goal) const;
  const Step& step(Goal& goal, const Rule& rule);
  /// Forgets all goals if they take much memory. Not during a search.
  void trim();

 private:
  [[nodiscard]] std::string dead_end(const Node& node, const Legality& legality) const;
  void add_parts(Step& step, const std::shared_ptr<const Patch>& patch, const Goal& whole);

  const Rulebook* rules_;
  Target target_;
  int opset_;
  std::optional<int> first_static_axis_;
  std::deque<Goal> goals_;
  std::unordered_map<std::string_view, Goal*> by_key_;
  size_t work_held_ = 0;
};

// Keys by which the planner tells illegal nodes apart. A plan is checked when it is carried out,
// so a key that overlooks a difference can cost a rewrite, but never make a wrong one.

/// What a lowering rule may read, except for the elements of weights and the exact bounds of floats.
std::string signature(const Node& node, const Legality& legality);
/// The same without sizes above 1, bounds and float constants. One chain of rules tends to suit all such nodes.
std::string coarse_key_of(const Node& node, const Legality& legality);

/// The absolute error in a node's result that does no more harm than a small relative one: 0 for most nodes.
/// It is positive where the result stays away from 0, or where all its readers hide small values, as 1 + x and
/// Exp(x) do. It takes few values, so that equal nodes still share plans.
///
/// For a node in a patch, `at_outputs` is the tolerance of the node that the patch replaces.
double absolute_tolerance(const Node& node, double at_outputs = 0);

}  // namespace onnxfit
