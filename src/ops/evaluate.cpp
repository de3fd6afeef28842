#include "ops/evaluate.hpp"

#include "ops/op_info.hpp"

namespace onnxfit {

std::optional<std::vector<Tensor>> evaluate_builtin(const Node& node) {
  for (const Value* input : node.inputs()) {
    if (input && !input->known) return std::nullopt;
  }
  for (const Value* output : node.outputs()) {
    if (!output || !output->dims()) return std::nullopt;
  }
  const auto evaluate = info_of(node).evaluate;
  return evaluate && !node.outputs().empty() && passed_fold_limit(node).empty() ? evaluate(node) : std::nullopt;
}

}  // namespace onnxfit
