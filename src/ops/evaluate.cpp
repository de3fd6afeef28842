#include "ops/evaluate.hpp"

#include "ops/evaluators.hpp"
#include "ops/fold_limits.hpp"

namespace onnxfit {

std::optional<std::vector<Tensor>> evaluate_builtin(const Node& node) {
  for (const Value* input : node.inputs()) {
    if (input && !input->known) return std::nullopt;
  }
  for (const Value* output : node.outputs()) {
    if (!output || !output->dims()) return std::nullopt;
  }
  if (node.outputs().empty() || !passed_fold_limit(node).empty()) return std::nullopt;
  if (std::optional<Tensor> result = evaluate_arithmetic(node)) return std::vector{*std::move(result)};
  return evaluate_movement(node);
}

}  // namespace onnxfit
