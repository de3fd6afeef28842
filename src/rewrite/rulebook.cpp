#include "rewrite/rulebook.hpp"

namespace onnxfit {

bool approximates(const Rule& rule, double tolerance) {
  if (rule.accuracy == Accuracy::absolute) return tolerance == 0 || rule.absolute_error > tolerance;
  return rule.accuracy == Accuracy::approximate;
}

Rulebook::Rulebook(const Rules& rules, bool approximate) : approximate_(approximate) {
  for (const Rule& rule : rules) {
    // Only the legalizer knows where an absolute error is harmless.
    const bool may_be_harmless = rule.accuracy == Accuracy::absolute && rule.kind != Rule::Kind::cleanup;
    if (!may_be_harmless && !allows(rule, 0)) continue;
    Shelf& shelf = shelves_.at(static_cast<size_t>(rule.kind));
    if (rule.roots.is_all()) shelf.for_any_root.push_back(&rule);
    for (const OpId root : rule.roots.ops()) shelf.by_root[root].push_back(&rule);
  }
  for (Shelf& shelf : shelves_) {
    for (auto& [root, found] : shelf.by_root)
      found.insert(found.end(), shelf.for_any_root.begin(), shelf.for_any_root.end());
  }
}

const std::vector<const Rule*>& Rulebook::find(Rule::Kind kind, OpId op) const {
  const Shelf& shelf = shelves_.at(static_cast<size_t>(kind));
  const auto found = shelf.by_root.find(op);
  return found == shelf.by_root.end() ? shelf.for_any_root : found->second;
}

}  // namespace onnxfit
