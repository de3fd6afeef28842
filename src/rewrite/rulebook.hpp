#pragma once

#include <array>
#include <unordered_map>
#include <vector>

#include "rewrite/rule.hpp"

namespace onnxfit {

/// Whether the rule's error may matter at a node of this `absolute_tolerance`, so that it takes --approximate.
bool approximates(const Rule& rule, double tolerance);

/// The rules that the user's accuracy allows, by kind and root.
class Rulebook {
 public:
  Rulebook(const Rules& rules, bool approximate);

  /// In the order of `rules`, with those for any root last.
  [[nodiscard]] const std::vector<const Rule*>& find(Rule::Kind kind, OpId op) const;
  /// An `absolute` rule is found for every node, and allowed only for some.
  [[nodiscard]] bool allows(const Rule& rule, double tolerance) const {
    return approximate_ || !approximates(rule, tolerance);
  }

 private:
  struct Shelf {
    std::unordered_map<OpId, std::vector<const Rule*>> by_root;
    std::vector<const Rule*> for_any_root;
  };
  std::array<Shelf, 3> shelves_;
  bool approximate_;
};

}  // namespace onnxfit
