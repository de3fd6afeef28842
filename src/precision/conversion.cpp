#include "precision/conversion.hpp"

#include <algorithm>
#include <unordered_map>

#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "quant/group.hpp"
#include "rules/float16/retype.hpp"

namespace onnxfit::float16 {
namespace {

/// Each round takes back the nodes around an illegal Cast, which moves that Cast.
constexpr int most_rounds = 16;

/// What follows from sizes and constants alone, such as a Resize's sizes or a table of positions, needs its precision
/// and costs little.
NodeSet nodes_that_read_data(const Graph& graph) {
  NodeSet nodes;
  const auto is_data = [&](const Value* value) {
    return value->is_input() || (nodes.contains(value->producer()) && !has(value->producer(), Trait::shape_only));
  };
  for (const Node* node : graph.nodes()) {
    if (std::ranges::any_of(node->operands(), is_data)) nodes.insert(node);
  }
  return nodes;
}

/// Those that give it float operands, and those that read its float results.
std::vector<const Node*> neighbours(const Node& node) {
  std::vector<const Node*> found;
  for (const Value* input : node.inputs()) {
    if (input && is_float(input->dtype()) && input->producer()) found.push_back(input->producer());
  }
  for (const Value* output : node.outputs()) {
    if (!output || !is_float(output->dtype())) continue;
    for (const Use& use : output->uses()) found.push_back(use.node);
  }
  return found;
}

/// A region that only moves elements would gain nothing but its Casts.
void keep_regions_with_arithmetic(NodeSet& nodes) {
  std::vector<const Node*> pending;
  std::ranges::copy_if(nodes, std::back_inserter(pending),
                       [](const Node* node) { return !has(node, Trait::movement | Trait::cast | Trait::shape_only); });
  NodeSet kept(pending.begin(), pending.end());
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    for (const Node* next : neighbours(*node)) {
      if (nodes.contains(next) && kept.insert(next).second) pending.push_back(next);
    }
  }
  nodes = std::move(kept);
}

/// Converts a copy of the stage. Returns those of `nodes` that are to blame for what the target then refuses.
std::vector<const Node*> refused_nodes(const NodeSet& nodes, const CanonicalModel& model, const Stage& stage,
                                       const Target& target, int opset) {
  const CanonicalModel trial = extract_stage(model, stage);
  const auto is_legal = [&](const Node* node) { return target.check(*node, opset).legal(); };
  std::unordered_map<const Node*, const Node*> originals;
  NodeSet illegal_before;
  std::vector<Node*> chosen;
  const std::vector<Node*> copies = trial.graph->nodes();
  for (size_t i = 0; i < copies.size(); ++i) {
    if (!is_legal(copies[i])) illegal_before.insert(copies[i]);
    if (nodes.contains(stage.nodes[i])) originals[chosen.emplace_back(copies[i])] = stage.nodes[i];
  }
  retype(*trial.graph, chosen, DType::float32, DType::float16, conversion_name);

  std::vector<const Node*> refused;
  for (const Node* node : trial.graph->nodes()) {
    if (illegal_before.contains(node) || is_legal(node)) continue;
    // The nearest converted nodes: itself, those beside a Cast, or those behind the Cast that broke a pattern.
    std::vector<const Node*> ring = {node};
    const size_t before = refused.size();
    for (int distance = 0; distance <= 2 && refused.size() == before; ++distance) {
      std::vector<const Node*> next;
      for (const Node* each : ring) {
        if (originals.contains(each)) refused.push_back(originals.at(each));
        std::ranges::copy(neighbours(*each), std::back_inserter(next));
      }
      ring = std::move(next);
    }
    if (refused.size() == before) return {stage.nodes.begin(), stage.nodes.end()};
  }
  return refused;
}

}  // namespace

void keep_convertible(NodeSet& nodes, const CanonicalModel& model, const Partition& partition, const Target& target,
                      int opset) {
  const NodeSet with_data = nodes_that_read_data(*model.graph);
  std::erase_if(nodes, [&](const Node* node) {
    // A Cast after DequantizeLinear would hide quantized weights from the compiler.
    return !with_data.contains(node) || !can_retype(*node, DType::float32, DType::float16) ||
           std::ranges::any_of(node->inputs(), producing_dequantize);
  });
  for (const Stage& stage : partition.stages) {
    for (int round = 1; stage.place == Place::device; ++round) {
      keep_regions_with_arithmetic(nodes);
      std::vector<const Node*> refused = refused_nodes(nodes, model, stage, target, opset);
      if (refused.empty()) break;
      if (round >= most_rounds) refused.assign(stage.nodes.begin(), stage.nodes.end());
      for (const Node* node : refused) nodes.erase(node);
    }
  }
}

Conversion converted(const CanonicalModel& model, const Partition& partition, const NodeSet& nodes) {
  Conversion result{model.clone(), partition};
  Graph& graph = *result.model.graph;
  std::unordered_map<const Node*, Node*> copies;
  std::ranges::for_each(model.graph->nodes(),
                        [&, all = graph.nodes()](const Node* node) { copies.emplace(node, all[copies.size()]); });
  for (Stage& stage : result.partition.stages) {
    std::vector<Node*> chosen;
    NodeSet members;
    for (const Node* node : stage.nodes) {
      members.insert(copies.at(node));
      if (nodes.contains(node)) chosen.push_back(copies.at(node));
    }
    const std::vector<Node*> casts = retype(graph, chosen, DType::float32, DType::float16, conversion_name);
    result.casts += casts.size();
    members.insert(casts.begin(), casts.end());
    stage.nodes = graph.nodes();
    std::erase_if(stage.nodes, [&](const Node* node) { return !members.contains(node); });
  }
  std::unordered_map<std::string_view, Value*> values;
  for (Value* value : graph.inputs()) values[value->name] = value;
  for (Value* value : graph.outputs()) values[value->name] = value;
  for (const Node* node : graph.nodes()) {
    for (Value* value : node->outputs()) {
      if (value) values[value->name] = value;
    }
  }
  for (Stage& stage : result.partition.stages) {
    for (Value*& value : stage.inputs) value = values.at(value->name);
    for (Value*& value : stage.outputs) value = values.at(value->name);
  }
  return result;
}

bool has_float16_nodes(const CanonicalModel& model) {
  return std::ranges::any_of(model.graph->nodes(), [](const Node* node) {
    return node->output() && node->output()->dtype() == DType::float16 && !has(node, Trait::cast);
  });
}

CanonicalModel widened(const CanonicalModel& model) {
  CanonicalModel wide = model.clone();
  std::vector<Node*> nodes = wide.graph->nodes();
  std::erase_if(nodes, [](const Node* node) { return !can_retype(*node, DType::float16, DType::float32); });
  retype(*wide.graph, nodes, DType::float16, DType::float32, widening_name);
  forget_facts(*wide.graph);
  infer(*wide.graph);
  return wide;
}

}  // namespace onnxfit::float16
