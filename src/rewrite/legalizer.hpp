#pragma once

#include <memory>
#include <set>
#include <unordered_map>
#include <vector>

#include "ir/model.hpp"
#include "rewrite/planner.hpp"
#include "rewrite/simplifier.hpp"

namespace onnxfit {

/// Rewrites what a target refuses at one opset. A node is replaced whole or not at all: its plan is
/// carried out in a detached patch first.
class Legalizer {
 public:
  Legalizer(const Rulebook& rules, const Target& target, int opset, const Graph& graph, Evaluator evaluator);

  /// Whether the node and all inside it are legal, or have a plan.
  bool can_fit(const Node& node);
  /// Whether the node is so far from legal that no rewrite at another opset is worth a search.
  bool is_hopeless(const Node& node);
  [[nodiscard]] bool met_opset_limits() const { return planner_.met_opset_limits(); }
  /// The newer opsets at which the target has one operator for what would otherwise take a long rewrite.
  std::set<int> opsets_with_fused_operators(const Graph& graph);

  /// The steps that change what can fit, so they come before placing: folding what the target needs
  /// as a constant, fusing patterns, and freeing heavy work from light parts that only a host can run.
  void prepare(Graph& graph, bool has_host);
  /// Rewrites the illegal nodes that are not bound for the host, and cleans up. It frees erased nodes.
  void legalize(Graph& graph);

  /// The nodes that are illegal and have no plan, with the routes that were tried.
  std::vector<Obstacle> obstacles(const Model& model);

  [[nodiscard]] const RuleCounts& applied() const { return applied_; }
  /// Whether a rule was applied that takes --approximate where it was.
  [[nodiscard]] bool approximated() const { return approximated_; }
  /// The first outputs of nodes whose quantized weights became floats.
  [[nodiscard]] const Strings& dequantized() const { return dequantized_; }
  /// Nodes between DequantizeLinear and QuantizeLinear that became several float operators.
  [[nodiscard]] const Strings& unquantized() const { return unquantized_; }

 private:
  /// The rules that went into a patch after the one that made it.
  struct Record {
    RuleCounts rules;
    bool approximated = false;
  };

  Planner::PlanPtr plan_for(const Node& node, const Legality& legality, LegalizeMode mode);
  bool has_plan(const Node& node);
  void fold_operands(Node& node);
  /// Without separating it from its neighbours.
  [[nodiscard]] bool is_legal_as_written(const Node& node) const;
  bool is_worth_fusing(const std::vector<Node*>& parts, const std::vector<Node*>& fused, double tolerance);
  bool fuse(Graph& graph);
  double fitted_cost(const std::vector<Node*>& nodes, double tolerance_at_outputs);
  bool lower_all(Graph& graph, LegalizeMode mode, bool& passed_over);
  bool lower(Node& node, const Legality& legality, LegalizeMode mode);
  bool lower_for_host(Node& node, const Legality& legality);
  bool lower_among_neighbours(Node& node);
  [[nodiscard]] bool keep_quantized(const std::vector<Node*>& nodes) const;
  void replace(Node& node, const Patch& patch, const Rule& rule, const Record& further);
  std::string carry_out(Patch& patch, const Planner::PlanPtr& plan, double tolerance, LegalizeMode mode,
                        Record& record);
  std::string check_remainder(Patch& patch, LegalizeMode mode, bool left_illegal, RuleCounts& used);
  void clean_up(Graph& graph, RuleCounts& used, CleanupPolicy::Author author = CleanupPolicy::Author::user);

  const Rulebook* rules_;
  Planner planner_;
  Evaluator evaluator_;
  /// For each node, the plans that failed on it.
  std::unordered_map<const Node*, std::vector<Rejection>> rejections_;
  RuleCounts applied_;
  bool has_host_ = false;
  bool approximated_ = false;
  Strings dequantized_;
  Strings unquantized_;
};

}  // namespace onnxfit
