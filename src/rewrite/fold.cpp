#include "rewrite/fold.hpp"

#include <algorithm>

#include "ir/copy.hpp"
#include "ir/schema.hpp"
#include "ops/evaluate.hpp"
#include "ops/traits.hpp"
#include "ops/work.hpp"

namespace onnxfit {
namespace {

/// How much one fold may add to a file.
constexpr double tolerated_growth = 64 << 10U;

/// Stays lazy, where the runtime would hold all weights as floats at once.
std::optional<Tensor> dequantized(const Node& node) {
  if (node.int_attr("block_size") != 0 || node.input(1)->dtype() != node.output()->dtype()) return std::nullopt;
  Patch scratch;
  Builder b(scratch, node);
  return dequantize_by_arithmetic(node, b).value().known.optional();
}

std::optional<std::vector<Tensor>> evaluate_alone(const Node& node, const Evaluator& evaluator) {
  CanonicalModel model{{.opsets = {{"", newest_opset()}}}};
  Copier copier(*model.graph,
                [&](const Value& operand) -> Value& { return model.graph->add_constant({}, *operand.known); });
  for (Value* output : copier.copy(node).outputs()) {
    if (!output || output->dtype() == DType::undefined) return std::nullopt;
    model.graph->add_output(*output);
  }
  name_values(*model.graph);
  return evaluator(model);
}

}  // namespace

bool worth_folding(const Node& node) {
  if (has(node, Trait::quantize | Trait::dequantize | Trait::dynamic_quantize)) return false;
  double growth = 0;
  for (const Value* output : node.outputs()) {
    if (output && !output->uses().empty()) growth += byte_estimate(*output);
  }
  for (const Value* input : node.inputs()) {
    if (!input || !input->constant()) continue;
    const bool widens_weights =
        has(node, Trait::cast) && growth > byte_estimate(*input) && input->constant()->rank() > 1;
    if (widens_weights && !input->constant()->is_small() && is_float(node.output()->dtype())) return false;
    growth -= byte_estimate(*input) / static_cast<double>(input->uses().size());
  }
  return growth <= tolerated_growth;
}

std::optional<std::vector<Tensor>> constant_outputs(const Node& node, const Evaluator& evaluator) {
  if (std::ranges::all_of(node.outputs(), [](const Value* output) { return !output || output->known; })) {
    std::vector<Tensor> outputs;
    for (const Value* output : node.outputs()) outputs.push_back(output ? *output->known : Tensor());
    return outputs;
  }
  const bool fixed = std::ranges::all_of(node.inputs(), [](const Value* input) { return !input || input->known; });
  if (!fixed || !node.bodies().empty() || !newest_schema(node.op) || !node.op.domain().empty() || is_random(node)) {
    return std::nullopt;
  }
  if (!passed_fold_limit(node).empty()) return std::nullopt;
  if (std::optional<std::vector<Tensor>> outputs = evaluate_builtin(node)) return outputs;
  if (has(node, Trait::dequantize)) {
    if (std::optional<Tensor> weights = dequantized(node)) return std::vector{*std::move(weights)};
  }
  return evaluator ? evaluate_alone(node, evaluator) : std::nullopt;
}

void replace_with_constants(Node& node, const std::vector<Tensor>& outputs) {
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
    if (!node.is_output_used(slot)) continue;
    Value& old = *node.output(slot);
    Value& constant = node.graph().add_constant(old.name, outputs.at(slot));
    if (!constant.known->is_small()) constant.range = old.range;
    constant.annotations = old.annotations;
    constant.extra = old.extra;
    old.replace_uses_with(constant);
  }
  node.graph().erase(node);
}

void fold_known_values(Graph& graph) {
  for (Node* node : graph.all_nodes()) {
    if (node->is_erased() || !node->output() || !node->output()->known || !worth_folding(*node)) continue;
    if (const auto outputs = constant_outputs(*node, {})) replace_with_constants(*node, *outputs);
  }
  graph.erase_dead_nodes();
}

}  // namespace onnxfit
