#include "rewrite/quantized_groups.hpp"

#include <algorithm>
#include <ranges>

#include "ops/infer.hpp"
#include "ops/operands.hpp"
#include "ops/quantized.hpp"

namespace onnxfit {
namespace {

DType code_type(const Node& quantizer) {
  return (is_quantize(quantizer) ? quantizer.output() : quantizer.input(0))->dtype();
}

bool has_one_scale(const Node* quantizer) {
  return quantizer && quantizer->constant_input(1) && quantizer->constant_input(1)->size() == 1 &&
         (!quantizer->input(2) || quantizer->constant_input(2));
}

/// Every output element is an element of the first input.
bool only_moves(const Node& node) {
  return is_data_movement(node) && !has(node, Trait::join) && role_of(node, 2) != Role::bound;
}

bool is_weight(const Value& value) {
  const Node* producer = value.producer();
  return value.constant() ||
         (producer && (only_moves(*producer) || is_dequantize(*producer)) && is_weight(*producer->input(0)));
}

/// Nodes that only move elements into one result give the same codes if all between them is quantized as that is.
void quantize_between_moves(const std::vector<Node*>& nodes) {
  const auto moves = [](const Node* node) { return is_data_movement(*node) && node->outputs().size() == 1; };
  const auto is_inner = [&](const Node* node) {
    return std::ranges::all_of(node->output()->uses(),
                               [&](const Use& use) { return std::ranges::count(nodes, use.node) > 0; });
  };
  if (nodes.size() < 2 || !std::ranges::all_of(nodes, moves) || !std::all_of(nodes.begin(), nodes.end() - 1, is_inner))
    return;
  const Node* sink = nodes.back()->output()->sole_consumer();
  if (!has(sink, Trait::quantize) || !can_repeat(sink)) return;
  // It is rounded now, and a name promises the same values.
  Value& result = *nodes.back()->output();
  result.name = result.graph().unique_name(result.name);
  for (Node* node : nodes) {
    for (size_t slot = 0; slot < node->inputs().size(); ++slot) {
      if (!is_float_data(*node, slot) || std::ranges::count(nodes, node->input(slot)->producer()) == 0) continue;
      quantize_again(*node->input(slot), *sink, node);
    }
  }
}

}  // namespace

bool can_repeat(const Node* quantizer) { return has_one_scale(quantizer) && is_integer(code_type(*quantizer)); }

Value& quantize_again(Value& value, const Node& model, Node* position) {
  Graph& graph = value.graph();
  const DType codes = code_type(model);
  Value* zero_point = model.input(2);
  if (!zero_point) zero_point = &graph.add_constant(graph.unique_name(value.name + "_zero"), Tensor::scalar(codes, 0));
  const std::vector<Use> readers(value.uses().begin(), value.uses().end());
  Value* last = &value;
  for (const OpId op : {OpId("QuantizeLinear"), OpId("DequantizeLinear")}) {
    Node& node =
        graph.add_node(OpId::intern(model.op.domain(), op.type()), {last, model.input(1), zero_point}, position);
    node.name = graph.unique_name(value.name + "_" + op.name());
    node.origin = value.producer()->origin;
    last = &node.add_output(graph.unique_name(node.name + "_out"));
    infer(node);
  }
  for (const Use& use : readers) use.node->set_input(use.slot, last);
  return *last;
}

void regroup(const std::vector<Node*>& nodes) {
  quantize_between_moves(nodes);
  for (size_t i = 0; i + 1 < nodes.size(); ++i) {
    const Node* source = only_moves(*nodes[i]) ? producing_dequantize(nodes[i]->input(0)) : nullptr;
    if (!can_repeat(source) || is_weight(*nodes[i]->input(0))) continue;
    for (Value* output : nodes[i]->outputs()) {
      if (output && !output->uses().empty() && !is_only_quantized(*output) && !output->is_output())
        quantize_again(*output, *source, nodes[i + 1]);
    }
  }
  for (size_t i = nodes.size(); i-- > 0;) {
    Node& node = *nodes[i];
    const Node* sink = only_moves(node) && node.outputs().size() == 1 ? node.output()->sole_consumer() : nullptr;
    if (!sink || !is_quantize(*sink) || !can_repeat(sink)) continue;
    Value& input = *node.input(0);
    if (!input.sole_consumer() || std::ranges::find(nodes, input.producer()) == nodes.end()) continue;
    quantize_again(input, *sink, &node);
    // It is rounded now, and a name promises the same values.
    node.output()->name = node.graph().unique_name(node.output()->name);
  }
}

bool are_groups(const std::vector<Node*>& nodes) {
  const auto is_plain_float = [](const Value* v) {
    return v && is_float(v->dtype()) && !v->producer() && v->rank() > 0;
  };
  return std::ranges::all_of(nodes, [&](const Node* node) {
    // Runtimes quantize a bias themselves.
    const auto data = node->inputs() | std::views::take(has(node, Trait::convolution) ? 2 : node->inputs().size());
    return (has(node, Trait::permutation) && is_weight(*node->output())) ||
           (is_quantized(*node) && (has(node, Trait::resampling) || std::ranges::none_of(data, is_plain_float)));
  });
}

void quantize_unread_results(Graph& graph) {
  for (const Node* node : graph.nodes()) {
    if (node->outputs().size() < 2 || !only_moves(*node) || node->on_host || !is_quantized(*node)) continue;
    Node* sibling = qdq_group(*node).value().quantizers.front();
    for (Value* output : node->outputs()) {
      if (output && output->uses().empty() && can_repeat(sibling)) quantize_again(*output, *sibling, sibling);
    }
  }
}

}  // namespace onnxfit
