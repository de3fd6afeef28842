#include "precision/simulation.hpp"

#include <algorithm>
#include <cmath>

#include "base/progress.hpp"
#include "ops/infer.hpp"
#include "ops/opsets/export.hpp"
#include "rewrite/builder.hpp"
#include "runtime/deviation.hpp"
#include "runtime/isolated_session.hpp"

namespace onnxfit::float16 {
namespace {

/// Unlike the builder's, this node does not fold, so that weights stay shared with other sessions.
Value& apply(OpId op, Value& operand, Attributes attributes, Graph& graph, Node* before = nullptr) {
  Node& node = graph.add_node(op, {&operand}, before);
  node.attributes = std::move(attributes);
  Value& result = node.add_output();
  infer(node);
  return result;
}

Attributes cast_to(DType type) { return {{"to", static_cast<int64_t>(type)}}; }

bool touches_float32(const Node& node) {
  const auto is_float32 = [](const Value* value) { return value && value->dtype() == DType::float32; };
  return std::ranges::any_of(node.inputs(), is_float32) || std::ranges::any_of(node.outputs(), is_float32);
}

/// `copy` is a clone of `graph`, in which `rounded` lie.
void add_rounding(Graph& copy, const Graph& graph, const NodeSet& rounded) {
  const std::vector<Node*> originals = graph.nodes();
  const std::vector<Node*> nodes = copy.nodes();
  std::unordered_set<const Value*> results;
  std::unordered_map<const Value*, Value*> forms;
  const auto round = [&](Value& value, Node* before) {
    Value*& form = forms[&value];
    if (form) return form;
    Value& narrow = apply("Cast", value, cast_to(DType::float16), copy, before);
    return form = &apply("Cast", narrow, cast_to(DType::float32), copy, before);
  };
  for (size_t i = 0; i < nodes.size(); ++i) {
    Node& node = *nodes[i];
    const bool rounds = rounded.contains(originals[i]);
    for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
      if (!is_rounded_operand(node, slot) || !(rounds || results.contains(node.input(slot)))) continue;
      node.set_input(slot, round(*node.input(slot), &node));
    }
    if (rounds) results.insert(node.outputs().begin(), node.outputs().end());
  }
  std::vector<Value*> outputs = copy.outputs();
  for (Value*& output : outputs) {
    if (results.contains(output) && output->dtype() == DType::float32) output = round(*output, nullptr);
  }
  copy.set_outputs(std::move(outputs));
}

/// Scalars that the model gives about one tensor, which spares sending the tensor.
struct Summary {
  std::string tensor;
  const Value* low;
  const Value* high;
};

/// For `Detail::nan`, `high` is 1 if the tensor holds one.
Summary add_summary(Value& value, Graph& graph, Detail detail) {
  const auto output = [&](OpId reduction, Value& operand) {
    Value& result = apply(reduction, operand, {{"keepdims", 0}}, graph);
    graph.add_output(result);
    return &result;
  };
  if (detail == Detail::ranges) return {value.name, output("ReduceMin", value), output("ReduceMax", value)};
  Value& flags = apply("Cast", apply("IsNaN", value, {}, graph), cast_to(DType::float32), graph);
  return {value.name, nullptr, output("ReduceMax", flags)};
}

void record(Observation& seen, const Summary& summary, const NamedTensors& results) {
  const double high = results.at(summary.high->name).doubles().front();
  if (!summary.low) {
    if (high > 0) seen.with_nan.insert(summary.tensor);
    return;
  }
  const double low = results.at(summary.low->name).doubles().front();
  if (std::isnan(low) || std::isnan(high) || low > high) return;
  Range& range = seen.ranges.try_emplace(summary.tensor, Range{low, high}).first->second;
  range = {std::min(range.low, low), std::max(range.high, high)};
}

}  // namespace

NodeSet float16_nodes(const Partition& partition) {
  NodeSet nodes;
  for (const Stage& stage : partition.stages) {
    for (const Node* node : stage.nodes) {
      if (stage.place == Place::device && computes_in_float16(*node) && touches_float32(*node)) nodes.insert(node);
    }
  }
  return nodes;
}

Observation observe(const CanonicalModel& model, const NodeSet& rounded, std::span<const NamedTensors> feeds,
                    Detail detail) {
  const CanonicalModel probe = model.clone();
  Graph& graph = *probe.graph;
  std::vector<Value*> tensors = graph.inputs();
  for (const Node* node : graph.nodes()) tensors.insert(tensors.end(), node->outputs().begin(), node->outputs().end());
  add_rounding(graph, *model.graph, rounded);
  const std::vector<Value*> outputs = graph.outputs();
  std::vector<Summary> summaries;
  for (Value* value : tensors) {
    const bool is_data = value && value->dtype() == DType::float32 && value->type.opaque.empty() && !value->known;
    if (is_data && detail != Detail::outputs) summaries.push_back(add_summary(*value, graph, detail));
  }
  name_values(graph);

  const IsolatedSession session(export_model(probe));
  Observation seen;
  for (const NamedTensors& feed : feeds) {
    checkpoint();
    const NamedTensors results = session.run(feed);
    for (const Summary& summary : summaries) record(seen, summary, results);
    NamedTensors& named = seen.outputs.emplace_back();
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto found = results.find(outputs[i]->name);
      if (found != results.end()) named.emplace(model.graph->outputs()[i]->name, found->second);
    }
  }
  return seen;
}

double output_error(const Observation& exact, const Observation& rounded) {
  double worst = 0;
  for (size_t i = 0; i < exact.outputs.size(); ++i) {
    for (const auto& [name, expected] : exact.outputs[i]) {
      const Tensor& actual = rounded.outputs[i].at(name);
      // Rounding may tip a selection, and so change a size.
      if (!is_float(expected.dtype()) || actual.dims() != expected.dims()) continue;
      worst = std::max(worst, deviation(expected.doubles(), actual.doubles(), {}).whole);
    }
  }
  return worst;
}

}  // namespace onnxfit::float16
