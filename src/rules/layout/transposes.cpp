#include "rules/layout/transposes.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "ops/geometry.hpp"
#include "ops/patterns/patterns.hpp"
#include "ops/work.hpp"
#include "quant/group.hpp"
#include "rewrite/patch.hpp"
#include "rules/layout/reorder.hpp"
#include "rules/rules.hpp"

namespace onnxfit {
namespace {

using IsLegal = CleanupPolicy::IsLegal;

constexpr std::string_view pass_name = "move-transposes";
/// A node joins this many regions at most, which keeps the pass linear.
constexpr size_t most_orders = 3;

bool may_change(const Node& node) {
  const auto is_quantized = [](const Value* output) {
    return output && std::ranges::any_of(output->uses(), [](const Use& use) { return has(use.node, Trait::quantize); });
  };
  return !node.on_host && std::ranges::none_of(node.inputs(), producing_dequantize) &&
         std::ranges::none_of(node.outputs(), is_quantized);
}

/// The permutation of a Transpose that may go.
std::optional<Ints> movable_permutation(const Node* node) {
  if (!node || node->op != "Transpose" || node->graph().owner() || !node->input(0)->rank() || !may_change(*node))
    return std::nullopt;
  return permutation_of(*node);
}

/// Null if `build` declines, or finds the node invalid.
template <typename Build>
std::unique_ptr<Patch> patch_for(const Node& node, const Build& build) {
  auto patch = std::make_unique<Patch>();
  Builder b(*patch, node);
  try {
    const Exprs results = build(b);
    for (size_t slot = 0; slot < results.size(); ++slot) {
      if (!node.is_output_used(slot)) continue;
      patch->graph.add_output(results[slot].value());
      patch->slots.push_back(slot);
    }
  } catch (const Declined&) {
    return nullptr;
  } catch (const Error&) {
    return nullptr;
  }
  patch->graph.erase_dead_nodes();
  return patch;
}

/// What a region's change would add, less what it would remove.
struct Balance {
  int illegal = 0;
  int transposes = 0;
  double elements = 0;
  /// Reshapes, and Transposes that move only axes of size 1.
  int views = 0;

  [[nodiscard]] bool is_gain() const {
    if (illegal != 0) return illegal < 0 && transposes <= 0;
    return transposes <= 0 && elements <= 0 && transposes + views <= 0 && std::min(transposes, views) < 0;
  }
};

/// The orders in which each node has been tried.
using Visits = std::unordered_map<const Node*, std::vector<Ints>>;

/// The nodes that a tensor is connected to and that can take their data with its axes in `order`.
class Region {
 public:
  Region(Value& seed, Ints order, const IsLegal& is_legal, Visits& visits)
      : order_(std::move(order)), is_legal_(is_legal), visits_(visits) {
    reach(&seed);
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
    for (size_t next = 0; next < values_.size(); ++next) {
      Value& value = *values_[next];
      if (!has_full_rank(value)) continue;
      admit(value.producer());
      for (const Use& use : value.uses()) {
        if (use.slot < reordered_operands(*use.node)) admit(use.node);
      }
    }
  }

  bool is_gain() {
    if (nodes_.empty()) return false;
    for (Value* value : values_) members_.contains(value->producer()) ? count_exits(*value) : count_entry(*value);
    return balance_.is_gain();
  }

  /// Puts each node between Transposes, and merges those that meet.
  void apply() {
    std::vector<Node*> transposes = exits_;
    for (Node* node : nodes_) {
      const Origin origin = node->origin;
      for (Node* added : commit(*reordered_patch(*node), *node, pass_name)) {
        if (added->op == "Transpose") transposes.push_back(added);
        // It is still the user's node, which clean-up must respect.
        if (added->op == node->op) added->origin = origin;
      }
    }
    for (Node* second : transposes) {
      const Node* first = second->is_erased() ? nullptr : second->input(0)->producer();
      const std::optional<Ints> perm = movable_permutation(first);
      if (!perm) continue;
      const auto merged = [&](Builder& b) {
        return Exprs{permuted(b.use(first->input(0)), composed(*perm, *permutation_of(*second)))};
      };
      if (const auto patch = patch_for(*second, merged)) commit(*patch, *second, pass_name);
    }
  }

 private:
  [[nodiscard]] bool has_full_rank(const Value& value) const { return value.rank() == std::ssize(order_); }
  [[nodiscard]] bool is_inside(const Use& use) const {
    return members_.contains(use.node) && use.slot < reordered_operands(*use.node);
  }
  [[nodiscard]] std::unique_ptr<Patch> reordered_patch(const Node& node) const {
    return patch_for(node, [&](Builder& b) { return reordered(node, b, order_); });
  }

  void reach(Value* value) {
    if (value && !value->known && reached_.insert(value).second) values_.push_back(value);
  }

  void admit(Node* node) {
    if (!node || reordered_operands(*node) == 0 || node->graph().owner()) return;
    std::vector<Ints>& tried = visits_[node];
    if (tried.size() == most_orders || std::ranges::count(tried, order_) > 0) return;
    tried.push_back(order_);
    if (!may_change(*node)) return;
    // An activation's nodes move together, and stay its pattern. A norm is one only over the last axes.
    const std::vector<Pattern> patterns = patterns_around(*node);
    if (std::ranges::any_of(patterns, [](const Pattern& pattern) { return pattern.name.ends_with("_norm"); })) return;
    const std::unique_ptr<Patch> patch = reordered_patch(*node);
    if (!patch) return;
    if (patterns.empty()) {
      const bool was_legal = is_legal_(*node);
      const bool is_legal = std::ranges::all_of(
          patch->graph.nodes(), [&](const Node* made) { return made->op != node->op || is_legal_(*made); });
      if (was_legal && !is_legal) return;
      balance_.illegal -= is_legal && !was_legal ? 1 : 0;
    }
    members_.insert(nodes_.emplace_back(node));
    for (size_t slot = 0; slot < reordered_operands(*node); ++slot) reach(node->input(slot));
    for (Value* output : node->outputs()) {
      if (output && has_full_rank(*output)) reach(output);
    }
    // A reduction that drops its axes ends the region.
    if (const Node* last = patch->graph.nodes().back(); !has_full_rank(*node->output()) && last->op != node->op)
      count(*last, 1);
  }

  void count(const Node& node, int sign) {
    balance_.illegal += is_legal_(node) ? 0 : sign;
    if (acts_as_view(node)) {
      balance_.views += sign;
    } else if (node.op == "Transpose") {
      balance_.transposes += sign;
      balance_.elements += sign * typical_elements(*node.output());
    }
  }

  /// Counts what would take `value`, once it has the order `from`, to the order `to`.
  void count_new(Value& value, const Ints& from, const Ints& to) {
    Patch scratch;
    Builder b(scratch, *nodes_.front());
    Value& source = scratch.graph.add_input({}, {value.dtype(), Shape()});
    const Shape shape = at_rank(*value.type.shape, order_.size());
    for (const int64_t axis : from) source.type.shape->push_back(shape[axis]);
    const Ints perm = composed(inverse_permutation(from), to);
    if (const Node* made = permuted(b.use(&source), perm).value().producer()) count(*made, 1);
  }

  void count_entry(Value& value) {
    const auto is_read_inside = [&](const Use& use) { return is_inside(use); };
    if (std::ranges::none_of(value.uses(), is_read_inside)) return;
    const std::optional<Ints> perm = has_full_rank(value) ? movable_permutation(value.producer()) : std::nullopt;
    count_new(value, perm ? inverse_permutation(*perm) : iota(0, std::ssize(order_)), order_);
    if (perm && std::ranges::all_of(value.uses(), is_read_inside)) count(*value.producer(), -1);
  }

  void count_exits(Value& value) {
    if (!has_full_rank(value)) return count_entry(value);
    std::vector<const Node*> others;
    for (const Use& use : value.uses()) {
      if (is_inside(use)) continue;
      if (const std::optional<Ints> perm = movable_permutation(use.node)) {
        count(*exits_.emplace_back(use.node), -1);
        count_new(value, order_, *perm);
      } else {
        others.push_back(use.node);
      }
    }
    const bool is_absorbed = others.size() == 1 && absorbs_transpose(*others.front(), order_);
    if (!others.empty() && !is_absorbed) count_new(value, order_, iota(0, std::ssize(order_)));
  }

  Ints order_;
  const IsLegal& is_legal_;
  Visits& visits_;
  std::vector<Node*> nodes_;
  std::unordered_set<const Node*> members_;
  /// The data that the nodes read and write, but for constants.
  std::vector<Value*> values_;
  std::unordered_set<const Value*> reached_;
  /// The Transposes that read the region's results.
  std::vector<Node*> exits_;
  Balance balance_;
};

/// Clean-up leaves the user's legal nodes alone, but a Transpose that goes without a trace is a gain on any target.
bool fold_into_weights(Node& node, const Rule& rule, const IsLegal& is_legal) {
  const Attempt result = attempt(rule, node);
  if (!result.patch) return false;
  const auto count_illegal = [&](const std::vector<Node*>& nodes) {
    return std::ranges::count_if(nodes, [&](const Node* part) { return !is_legal(*part); });
  };
  const std::vector<Node*> replaced = replaced_nodes(*result.patch, node);
  if (!std::ranges::all_of(replaced, [](const Node* part) { return may_change(*part); }) ||
      count_illegal(result.patch->graph.nodes()) > count_illegal(replaced))
    return false;
  commit(*result.patch, node, rule.name);
  return true;
}

}  // namespace

bool move_transposes(Graph& graph, const IsLegal& is_legal, RuleCounts& applied) {
  bool changed = false;
  Visits visits;
  for (const Node* node : graph.nodes()) {
    checkpoint();
    for (const bool is_after : {true, false}) {
      const std::optional<Ints> perm = node->is_erased() ? std::nullopt : movable_permutation(node);
      if (!perm) break;
      Region region(is_after ? *node->output() : *node->input(0), is_after ? inverse_permutation(*perm) : *perm,
                    is_legal, visits);
      if (!region.is_gain()) continue;
      region.apply();
      ++applied[std::string(pass_name)];
      changed = true;
    }
  }
  for (const std::string_view name : {"transpose-into-dense-rows", "transpose-into-dense-columns"}) {
    const Rule& rule = *std::ranges::find(all_rules(), name, &Rule::name);
    for (Node* node : graph.nodes()) {
      if (node->is_erased() || !node->is_any(rule.roots) || !fold_into_weights(*node, rule, is_legal)) continue;
      ++applied[std::string(name)];
      changed = true;
    }
  }
  return changed;
}

}  // namespace onnxfit
