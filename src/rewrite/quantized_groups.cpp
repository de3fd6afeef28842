#include "rewrite/quantized_groups.hpp"

#include <algorithm>

#include "ir/copy.hpp"
#include "ops/infer.hpp"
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

/// Puts Q and DQ, with the parameters of `model`, between `value` and its readers. They go before `position`.
void quantize_again(Value& value, const Node& model, Node* position) {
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
}

bool can_repeat(const Node* quantizer) { return has_one_scale(quantizer) && is_integer(code_type(*quantizer)); }

}  // namespace

bool regroup(const std::vector<Node*>& nodes) {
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
  const auto is_plain_float = [](const Value* v) {
    return v && is_float(v->dtype()) && !v->producer() && v->rank() > 0;
  };
  return std::ranges::all_of(nodes, [&](const Node* node) {
    return is_weight(*node->output()) ||
           (is_quantized(*node) &&
            (has(node, Trait::resampling) || std::ranges::none_of(node->inputs(), is_plain_float)));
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

IsolatedGroup isolate_group(const Node& node) {
  auto graph = std::make_unique<Graph>();
  Copier copier(*graph);
  std::vector<const Node*> sources;
  for (const Value* input : node.inputs()) {
    const Node* source = producing_dequantize(input);
    if (source && std::ranges::find(sources, source) == sources.end()) copier.copy(*sources.emplace_back(source));
  }
  Node& copy = copier.copy(node);
  for (const Value* output : node.outputs()) {
    for (const Use& use : output ? output->uses() : std::span<const Use>()) {
      graph->add_output(use.slot == 0 && is_quantize(*use.node) ? *copier.copy(*use.node).output()
                                                                : copier.map(*output));
    }
  }
  return {std::move(graph), &copy};
}

}  // namespace onnxfit
