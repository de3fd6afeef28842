#pragma once

#include <map>
#include <string>

#include "ops/evaluate.hpp"
#include "rewrite/cleanup_policy.hpp"
#include "rewrite/rulebook.hpp"

namespace onnxfit {

/// How often each rule was applied.
using RuleCounts = std::map<std::string, size_t>;

struct SimplifyOptions {
  CleanupPolicy policy;
  /// May be empty.
  Evaluator evaluator;
};

/// Folds constants, inlines If with a known condition, drops dead and duplicate nodes and applies
/// the clean-up rules where the policy allows, until nothing changes. Nodes bound for the host keep their form.
/// Equal constants stay distinct: some compilers change one in place, or keep one scale for all its readers.
/// Throws `Error` if the sizes that come to light cannot work.
void simplify(Graph& graph, const Rulebook& rules, const SimplifyOptions& options, RuleCounts& applied);

}  // namespace onnxfit
