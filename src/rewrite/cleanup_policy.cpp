#include "rewrite/cleanup_policy.hpp"

#include <algorithm>
#include <utility>

#include "ir/schema.hpp"
#include "ops/patterns/patterns.hpp"
#include "rewrite/cost.hpp"
#include "rewrite/patch.hpp"
#include "rewrite/quantized_groups.hpp"
#include "target/node_rules.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace {

/// Whether the result goes to a compiler of someone else's: some limit is set, and no back end generates the code.
bool has_foreign_compiler(const Target& target) {
  const Profile& profile = target.profile();
  const bool takes_everything = profile.allows_unlisted() && profile.rules->ops.empty() && profile.limits().empty() &&
                                target.min_opset() == oldest_opset && target.max_opset() == newest_opset();
  return !takes_everything && profile.backend.empty();
}

}  // namespace

CleanupPolicy::CleanupPolicy(const Target& target, IsLegal is_legal, Author author)
    : target_(&target),
      is_legal_(std::move(is_legal)),
      author_(author),
      keeps_legal_nodes_(has_foreign_compiler(target)) {}

bool CleanupPolicy::allows(const Patch& patch, Node& root) const {
  if (needs_identity(patch, root) && (has_all(root, Trait::identity | Trait::view) || !is_illegal(root))) return false;
  const std::vector<Node*> replaced = replaced_nodes(patch, root);
  if (std::ranges::any_of(replaced, &Node::on_host)) return false;
  const auto count_illegal = [&](const std::vector<Node*>& nodes) {
    return std::ranges::count_if(nodes, [&](const Node* node) { return is_illegal(*node); });
  };
  const std::vector<Node*> added = patch.graph.nodes();
  const auto before = count_illegal(replaced);
  const auto after = count_illegal(added);
  if (after > before) return false;
  return may_replace(replaced, after < before || before == std::ssize(replaced),
                     [&] { return added.empty() || continues_folding(root) || costs_show_gain(replaced, added); });
}

bool CleanupPolicy::allows_merging(Node& node, Node& twin) const {
  return may_replace({&node, &twin}, is_illegal(node),
                     [&] { return continues_folding(node) || costs_show_gain({&node}, {}); });
}

bool CleanupPolicy::is_from_rules(const Node& node) const {
  return author_ == Author::rules || !node.origin.rules.empty();
}

bool CleanupPolicy::may_replace(const std::vector<Node*>& nodes, bool removes_blocker,
                                const std::function<bool()>& gains) const {
  if (!target_) return true;
  if (!removes_blocker && std::ranges::none_of(nodes, [&](const Node* node) { return is_from_rules(*node); })) {
    if (std::ranges::any_of(nodes, [](const Node* node) { return is_quantized(*node); })) return false;
    if (keeps_legal_nodes_ && !gains()) return false;
  }
  return std::ranges::none_of(nodes, [&](const Node* node) { return breaks_pattern(*node, removes_blocker); });
}

bool CleanupPolicy::breaks_pattern(const Node& node, bool removes_blocker) const {
  const Strings& named = target_->profile().rules->patterns;
  if (named.empty() && (removes_blocker || is_from_rules(node))) return false;
  return std::ranges::any_of(patterns_around(node), [&](const Pattern& pattern) {
    if (std::ranges::count(named, pattern.name) > 0) return true;
    return !removes_blocker &&
           std::ranges::none_of(pattern.nodes, [&](const Node* part) { return is_from_rules(*part); });
  });
}

/// Fewer nodes alone show nothing, since a compiler may well merge them itself. The profile must say that one is
/// costly.
bool CleanupPolicy::costs_show_gain(const std::vector<Node*>& replaced, const std::vector<Node*>& added) const {
  const auto total = [&](const std::vector<Node*>& nodes) {
    double cost = 0;
    for (const Node* node : nodes) cost += node_cost(*node) * target_->cost_factor(*node);
    return cost;
  };
  const auto is_costly = [&](const Node* node) { return target_->cost_factor(*node) > 1; };
  return std::ranges::any_of(replaced, is_costly) && total(added) < total(replaced);
}

}  // namespace onnxfit
