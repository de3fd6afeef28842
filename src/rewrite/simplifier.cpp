#include "rewrite/simplifier.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "ir/copy.hpp"
#include "ir/schema.hpp"
#include "ops/infer.hpp"
#include "ops/insert.hpp"
#include "ops/operands.hpp"
#include "ops/traits.hpp"
#include "rewrite/fold.hpp"

namespace onnxfit {
namespace {

/// One sweep settles nearly everything; further ones catch what a later change frees upstream.
constexpr int most_sweeps = 6;
/// Stops clean-up rules that would undo each other for ever.
constexpr size_t rewrites_per_node = 20;

bool is_dead(const Node& node) {
  return std::ranges::all_of(node.outputs(), [](const Value* output) { return !output || output->uses().empty(); });
}

/// Whether inferring the node again could tell more.
bool is_unsettled(const Node& node) {
  const auto is_vague = [](const Value* output) { return output && (!is_float(output->dtype()) || !output->dims()); };
  const auto is_known = [](const Value* input) { return !input || input->known; };
  return !node.bodies().empty() || std::ranges::any_of(node.outputs(), is_vague) ||
         std::ranges::all_of(node.inputs(), is_known);
}

/// Equal for nodes that compute the same. Small constants count by their elements.
std::string computation_key(const Node& node) {
  std::string key = node.op.name() + ' ' + node.attributes.key();
  for (const Value* input : node.inputs()) {
    const Tensor* constant = input && input->annotations.empty() ? input->constant() : nullptr;
    key += constant && constant->is_small() ? 'c' + constant->key() : fmt::format("v{};", fmt::ptr(input));
  }
  for (const Value* output : node.outputs()) key += output ? '+' : '-';
  return key;
}

/// One pass over one graph, in order. New nodes are visited at once.
class Sweep {
 public:
  Sweep(Graph& graph, const Rulebook& rules, const SimplifyOptions& options, RuleCounts& applied)
      : graph_(graph),
        rules_(rules),
        options_(options),
        applied_(applied),
        budget_((graph.node_count() + 100) * rewrites_per_node) {}

  /// Returns whether anything changed.
  bool run() {
    schedule(graph_.nodes());
    while (!pending_.empty()) {
      checkpoint();
      Node& node = *pending_.back();
      pending_.pop_back();
      if (!node.is_erased()) visit(node);
    }
    const size_t before = graph_.node_count();
    graph_.erase_dead_nodes();
    return changed_ || graph_.node_count() < before;
  }

 private:
  void schedule(const std::vector<Node*>& nodes) { pending_.insert(pending_.end(), nodes.rbegin(), nodes.rend()); }

  void visit(Node& node) {
    if (is_dead(node) || (is_unsettled(node) && !infer_again(node))) return;
    if (node.on_host) return;
    if (inline_taken_branch(node) || fold(node) || merge_with_twin(node) || clean_up(node)) {
      changed_ = true;
      return;
    }
    // A custom operator may know its body's outputs by name.
    if (!newest_schema(node.op)) return;
    for (const Body& body : node.bodies()) changed_ |= Sweep(*body.graph, rules_, options_, applied_).run();
  }

  /// A body may never run, so a node that cannot work there is left alone.
  bool infer_again(Node& node) {
    try {
      infer(node);
      return true;
    } catch (const Error&) {
      if (!graph_.owner()) throw;
      return false;
    }
  }

  bool inline_taken_branch(Node& node) {
    const std::optional<Ints> condition = has(node, Trait::branch) ? known_ints(node.input(0)) : std::nullopt;
    if (!condition || condition->size() != 1) return false;
    const Graph& branch = *node.body(condition->front() != 0 ? "then_branch" : "else_branch");
    Copier copier(graph_, [&](const Value& value) -> Value& {
      return &value.graph() == &branch ? graph_.add_constant(value.name, *value.known) : const_cast<Value&>(value);
    });
    std::vector<Node*> added;
    for (const Node* inner : branch.nodes()) added.push_back(&copier.copy(*inner, &node));
    for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
      if (!node.is_output_used(slot)) continue;
      Value& result = add_identity(graph_, copier.map(*branch.outputs()[slot]), {}, &node);
      added.emplace_back(result.producer())->origin = node.origin;
      copy_description(*node.output(slot), result);
      node.output(slot)->replace_uses_with(result);
    }
    graph_.erase(node);
    schedule(added);
    return true;
  }

  bool fold(Node& node) {
    const bool is_known = node.output() && node.output()->known;
    const bool reads_constants = std::ranges::all_of(node.inputs(), [](const Value* v) { return !v || v->constant(); });
    if ((!is_known && !reads_constants) || !worth_folding(node)) return false;
    const std::optional<std::vector<Tensor>> outputs = constant_outputs(node, options_.evaluator);
    if (outputs) replace_with_constants(node, *outputs);
    return outputs.has_value();
  }

  bool merge_with_twin(Node& node) {
    // Runtimes want a DequantizeLinear per consumer, and a custom operator may have state.
    if (!node.bodies().empty() || has(node, Trait::quantize | Trait::dequantize | Trait::dynamic_quantize) ||
        !newest_schema(node.op) || is_random(node))
      return false;
    const std::string key = computation_key(node);
    Node*& twin = seen_[std::hash<std::string>()(key)];
    if (!twin || twin->is_erased() || twin == &node || computation_key(*twin) != key) {
      twin = &node;
      return false;
    }
    if (std::ranges::any_of(node.outputs(), [](const Value* output) { return output && output->is_output(); }))
      return false;
    if (!options_.policy.allows_merging(node, *twin)) return false;
    for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
      if (node.output(slot)) node.output(slot)->replace_uses_with(*twin->output(slot));
    }
    twin->origin.merge(node.origin);
    graph_.erase(node);
    return true;
  }

  bool clean_up(Node& node) {
    if (budget_ == 0) return false;
    for (const Rule* rule : rules_.find(Rule::Kind::cleanup, node.op)) {
      const Attempt result = attempt(*rule, node);
      if (!result.patch || !options_.policy.allows(*result.patch, node)) continue;
      schedule(commit(*result.patch, node, rule->name));
      ++applied_[std::string(rule->name)];
      --budget_;
      return true;
    }
    return false;
  }

  Graph& graph_;
  const Rulebook& rules_;
  const SimplifyOptions& options_;
  RuleCounts& applied_;
  size_t budget_;
  bool changed_ = false;
  std::vector<Node*> pending_;
  /// By the hash of their keys.
  std::unordered_map<size_t, Node*> seen_;
};

}  // namespace

void simplify(Graph& graph, const Rulebook& rules, const SimplifyOptions& options, RuleCounts& applied) {
  graph.erase_dead_nodes();
  for (int sweep = 0; sweep < most_sweeps; ++sweep) {
    if (!Sweep(graph, rules, options, applied).run()) return;
  }
}

}  // namespace onnxfit
