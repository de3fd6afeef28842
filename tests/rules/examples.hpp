#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <stdexcept>

#include "rewrite/commit.hpp"
#include "rules/rules.hpp"

// What the tests of every rule's own examples share.
namespace onnxfit::test {

inline Node& last_root(const Rule& rule, const Model& model) {
  const std::vector<Node*> nodes = model.graph->nodes();
  const auto found = std::find_if(nodes.rbegin(), nodes.rend(), [&](const Node* n) { return n->is_any(rule.roots); });
  if (found == nodes.rend()) throw std::invalid_argument("the example has no root of its rule");
  return **found;
}

/// Rewrites the last root of a canonical model, unless the rule declines.
inline Attempt apply(const Rule& rule, const Model& model) {
  Node& root = last_root(rule, model);
  Attempt result = attempt(rule, root);
  if (result.patch) commit(*result.patch, root, rule.name);
  model.graph->erase_dead_nodes();
  return result;
}

inline std::vector<const Rule*> every_rule() {
  std::vector<const Rule*> rules;
  for (const Rule& rule : all_rules()) rules.push_back(&rule);
  return rules;
}

inline std::string test_name(const testing::TestParamInfo<const Rule*>& info) {
  std::string name(info.param->name);
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace onnxfit::test
