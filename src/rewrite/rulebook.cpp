#include "rewrite/rulebook.hpp"

#include "base/text.hpp"

namespace onnxfit {

Rulebook::Rulebook(const Rules& rules, bool approximate) {
  for (const Rule& rule : rules) {
    if (rule.accuracy == Accuracy::approximate && !approximate) continue;
    Shelf& shelf = shelves_.at(static_cast<size_t>(rule.kind));
    for (const std::string& root : split_text(rule.roots, " ")) {
      (root == "*" ? shelf.for_any_root : shelf.by_root[root]).push_back(&rule);
    }
  }
  for (Shelf& shelf : shelves_) {
    for (auto& [root, found] : shelf.by_root)
      found.insert(found.end(), shelf.for_any_root.begin(), shelf.for_any_root.end());
  }
}

const std::vector<const Rule*>& Rulebook::find(Rule::Kind kind, const std::string& op) const {
  const Shelf& shelf = shelves_.at(static_cast<size_t>(kind));
  const auto found = shelf.by_root.find(op);
  return found == shelf.by_root.end() ? shelf.for_any_root : found->second;
}

}  // namespace onnxfit
