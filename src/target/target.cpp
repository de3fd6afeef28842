#include "target/target.hpp"

#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ir/schema.hpp"
#include "target/names.hpp"
#include "target/profile_source.hpp"

namespace onnxfit {
namespace {

void allow_only(const Strings& names, const Model* model, NodeRules& rules) {
  constexpr std::string_view refusal = "the operator is not among those allowed";
  std::set<std::string> allowed;
  for (const std::string& name : names) allowed.insert(resolve_op(name, model));
  for (const std::string& op : allowed) rules.ops.try_emplace(op, OpRules{}, rules.unlisted_refusal);
  for (auto& [op, entry] : rules.ops) {
    if (entry.refusal.empty() && !allowed.contains(op)) entry.refusal = refusal;
  }
  if (rules.unlisted_refusal.empty()) rules.unlisted_refusal = refusal;
}

void limit_rank(int most, NodeRules& rules) {
  if (most < 1) fail("the highest rank must be at least 1, not {}", most);
  rules.shared.limits.max_rank = std::min(most, rules.shared.limits.max_rank.value_or(most));
  rules.shared.any_rank_when.reset();
  for (auto& entry : rules.ops) {
    entry.second.any_rank_when.reset();
    if (std::optional<int>& own = entry.second.limits.max_rank) own = std::min(most, *own);
  }
}

void raise_opset_for(const Model& model, ProfileDraft& draft) {
  Profile& profile = draft.profile;
  for (const auto& [op, entry] : draft.rules.ops) {
    const int least = entry.limits.min_opset.value_or(oldest_opset);
    if (!entry.raises_opset || least <= model.opset() || least > profile.max_opset) continue;
    const auto has_it = [&](const Graph& graph) {
      return std::ranges::count(graph.all_nodes(), OpId::intern(op), &Node::op) > 0;
    };
    const auto body_has_it = [&](const Function& function) { return has_it(*function.body); };
    if (has_it(*model.graph) || std::ranges::any_of(model.functions, body_has_it)) {
      profile.min_opset = std::max(profile.min_opset, least);
    }
  }
}

void settle_opsets(std::optional<int> chosen, ProfileDraft& draft) {
  Profile& profile = draft.profile;
  const Limits& limits = draft.rules.shared.limits;
  profile.min_opset = std::max(oldest_opset, limits.min_opset.value_or(oldest_opset));
  profile.max_opset = std::min(newest_opset(), limits.max_opset.value_or(newest_opset()));
  if (profile.min_opset > profile.max_opset) {
    fail("the profile {} leaves no opset: it needs at least {} and at most {}", in_quotes(profile.name),
         profile.min_opset, profile.max_opset);
  }
  if (!chosen) return;
  if (*chosen < profile.min_opset || *chosen > profile.max_opset) {
    fail("opset {} is out of range: the target {} takes {} to {}", *chosen, in_quotes(profile.name), profile.min_opset,
         profile.max_opset);
  }
  profile.min_opset = profile.max_opset = *chosen;
}

}  // namespace

std::string Legality::text() const { return found.empty() ? need : fmt::format("{} ({})", need, found); }

Target::Target(std::shared_ptr<const Profile> profile) : profile_(std::move(profile)) {}

Target Target::load(const std::string& spec, const TargetOverrides& overrides, const Model* model) {
  ProfileDraft draft = read_profile(spec, overrides.profile_text);
  if (!overrides.allow.empty()) allow_only(overrides.allow, model, draft.rules);
  for (const std::string& name : overrides.deny) {
    draft.rules.ops[resolve_op(name, model)].refusal = "the operator is denied";
  }
  if (overrides.max_rank) limit_rank(*overrides.max_rank, draft.rules);
  if (overrides.host_fallback) draft.profile.host_fallback = *overrides.host_fallback;
  if (overrides.quantized && !draft.profile.quantization.inputs_only) draft.profile.quantizes = true;
  settle_opsets(overrides.opset, draft);
  if (model && !overrides.opset) raise_opset_for(*model, draft);
  draft.profile.rules = std::make_shared<const NodeRules>(std::move(draft.rules));
  return Target(std::make_shared<const Profile>(std::move(draft.profile)));
}

const std::string& Target::name() const { return profile_->name; }
bool Target::host_fallback() const { return profile_->host_fallback; }
int Target::min_opset() const { return profile_->min_opset; }
int Target::max_opset() const { return profile_->max_opset; }

Legality Target::check(const Node& node, int opset) const { return profile_->rules->check(node, opset); }

Legality Target::check_with_bodies(const Node& node, int opset) const {
  if (Legality own = check(node, opset); !own.legal()) return own;
  for (const Body& body : node.bodies()) {
    for (const Node* inner : body.graph->all_nodes()) {
      Legality legality = check(*inner, opset);
      if (legality.legal()) continue;
      legality.need = fmt::format("its body holds {}: {}", printable(inner->op.name()), legality.need);
      return legality;
    }
  }
  return {};
}

double Target::cost_factor(const Node& node) const { return profile_->rules->cost_factor(node, max_opset()); }

}  // namespace onnxfit
