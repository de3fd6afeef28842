#pragma once

#include <array>
#include <deque>
#include <limits>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "rewrite/obstacle.hpp"
#include "rewrite/rulebook.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// What a plan may leave illegal.
enum class Leeway : uint8_t {
  none,
  /// Adapters, in the hope that they cancel against their neighbours'.
  adapters,
  /// Those, and a few light nodes for the host.
  host,
};

/// A node that only wraps a value in a rank, size or type that the target refuses: a view or a Cast.
bool is_adapter(const Node& node, const Verdict& verdict);

/// Finds the cheapest chain of lowering rules from an illegal node to legal ones.
///
/// Illegal nodes that rules cannot tell apart share one *form*. A rule leads from a form to some
/// legal nodes and some further forms, which makes an AND-OR graph. Costs are relaxed over it until
/// stable, so a cycle of rules stays infinite unless some route leaves it. The graph is unfolded
/// best first (AO*), within a budget, since rules that change attributes never run out of forms.
/// Most forms need no search: the rules that suited their kin suit them too.
class Planner {
 public:
  static constexpr double impossible = std::numeric_limits<double>::infinity();

  Planner(const Rulebook& rules, Target target, int opset);

  /// A node that only needs separating from its neighbours counts as legal, since that is done last.
  [[nodiscard]] Verdict judge(const Node& node) const;
  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] int opset() const { return opset_; }

  struct Plan {
    double cost = impossible;
    /// The first step; null if the node is to stay as it is.
    const Rule* rule = nullptr;
  };
  /// For a legal node too.
  Plan plan(const Node& node, const Verdict& verdict, Leeway leeway);
  /// Rules out a first step that did not work as planned.
  void reject(const Node& node, const Verdict& verdict, const Rule& rule, std::string reason);

  /// Each rule that was tried on a node without a plan, and what blocked it.
  std::vector<Obstacle::Route> routes(const Node& node, const Verdict& verdict);
  /// Whether any form was refused for the opset alone, so that another opset may do better.
  [[nodiscard]] bool met_opset_limits() const { return met_opset_limits_; }

 private:
  struct Form;
  struct Step {
    const Rule* rule = nullptr;
    std::string declined;
    double legal_cost = 0;
    /// The illegal nodes that it makes, and how many of each.
    std::vector<std::pair<Form*, double>> forms;
  };
  /// What searches found for forms of one `kinship`, by leeway.
  struct Kin {
    struct Lesson {
      const Rule* rule = nullptr;
      /// The plan's cost, relative to the node's own.
      double growth = 0;
      size_t failures = 0;
    };
    std::array<Lesson, 3> lessons;
  };
  struct Form {
    /// One such node, which keeps its patch alive, until the form is unfolded.
    std::shared_ptr<const Node> specimen;
    std::string op;
    Verdict verdict;
    /// Why no rule is worth trying; empty for most.
    std::string dead_end;
    /// Set before any rule is tried.
    Kin* kin = nullptr;
    double own_cost = 0;
    std::array<double, 3> cost_as_it_is{};
    std::vector<Step> steps;
    std::array<Plan, 3> best;
    std::array<bool, 3> searched{};

    // Scratch values of the running search.
    size_t visit = 0;
    int depth = 0;
    double hope = 0;
    const Step* hoped_step = nullptr;
  };

  /// `home` is the patch that holds the node, if the planner may keep that.
  Form& form_of(const Node& node, const Verdict& verdict, const std::shared_ptr<const Patch>& home = {});
  [[nodiscard]] std::string dead_end(const Node& node, const Verdict& verdict) const;
  Step step_for(const Rule& rule, const std::shared_ptr<const Patch>& patch);
  void try_rule(Form& form, const Rule& rule);
  void unfold(Form& form);
  Kin& kin_of(Form& form);
  bool follow_kin(Form& root, Leeway leeway);
  void teach_kin(Form& root, Leeway leeway);
  void advance(const std::vector<Form*>& next, const std::vector<Form*>& known, Leeway leeway);
  [[nodiscard]] size_t budget_after(size_t failures) const;
  void search(Form& root, Leeway leeway);
  std::vector<Form*> reachable(Form& root);
  std::vector<Form*> most_promising(Form& root, const std::vector<Form*>& forms, Leeway leeway);
  static void relax(const std::vector<Form*>& forms, Leeway leeway);

  const Rulebook* rules_;
  Target target_;
  int opset_;
  std::optional<int> first_static_axis_;
  std::deque<Form> forms_;
  std::unordered_map<std::string, Form*> by_signature_;
  std::unordered_map<std::string, Kin> kin_;
  size_t visits_ = 0;
  /// Nodes that rules have built so far, which measures the effort spent.
  size_t nodes_built_ = 0;
  /// Those of searches that found nothing.
  size_t nodes_wasted_ = 0;
  bool met_opset_limits_ = false;
};

}  // namespace onnxfit
