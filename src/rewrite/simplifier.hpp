#pragma once

#include <functional>
#include <map>
#include <string>

#include "rewrite/rulebook.hpp"
#include "shapes/evaluate.hpp"

namespace onnxfit {

/// How often each rule was applied.
using RuleCounts = std::map<std::string, size_t>;

struct SimplifyOptions {
  /// No clean-up adds to the nodes that fail this test. Empty accepts all.
  std::function<bool(const Node&)> is_legal;
  /// May be empty.
  Evaluator evaluator;
};

/// Folds constants, inlines If with a known condition, drops dead and duplicate nodes and applies
/// the clean-up rules, until nothing changes. Nodes bound for the host keep their form.
/// Throws `Error` if the sizes that come to light cannot work.
void simplify(Graph& graph, const Rulebook& rules, const SimplifyOptions& options, RuleCounts& applied);

}  // namespace onnxfit
