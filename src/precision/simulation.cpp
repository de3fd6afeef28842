#include "precision/simulation.hpp"

#include <algorithm>
#include <cmath>

#include "base/progress.hpp"
#include "ir/range.hpp"
#include "numerics/compare.hpp"
#include "numerics/instrument.hpp"
#include "ops/opsets/export.hpp"
#include "runtime/isolated_session.hpp"

namespace onnxfit::float16 {
namespace {

bool touches_float32(const Node& node) {
  const auto is_float32 = [](const Value* value) { return value && value->dtype() == DType::float32; };
  return std::ranges::any_of(node.inputs(), is_float32) || std::ranges::any_of(node.outputs(), is_float32);
}

/// `copy` is a clone of `graph`, in which `rounded` lie.
void add_rounding(Graph& copy, const Graph& graph, const NodeSet& rounded) {
  const std::vector<Node*> originals = graph.nodes();
  const std::vector<Node*> nodes = copy.nodes();
  NodeSet rounding;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (rounded.contains(originals[i])) rounding.insert(nodes[i]);
  }
  std::unordered_map<const Value*, Value*> narrowed;
  const auto operand = [&](const Inserter& add, const Use& use) -> Value& {
    Value& value = *use.node->input(use.slot);
    const bool rounds = rounding.contains(use.node) || rounding.contains(value.producer());
    if (!rounds || !is_rounded_operand(*use.node, use.slot)) return value;
    Value*& known = narrowed[&value];
    return *(known = known ? known : &add.rounded(value, DType::float16));
  };
  const auto result = [&](const Inserter& add, Value& value) -> Value& {
    const bool leaves = value.is_output() && value.dtype() == DType::float32;
    return leaves && rounding.contains(value.producer()) ? add.rounded(value, DType::float16) : value;
  };
  instrument(copy, {}, {[&](const Node& node) { return !node.graph().owner(); }, operand, result});
}

/// The outputs that summarize one tensor. For `Detail::nan`, `high` is 1 if it holds one.
struct Bounds {
  std::string tensor;
  Value* value;
  std::string low;
  std::string high;
};

void record(Observation& seen, const Bounds& bounds, const NamedTensors& results) {
  const double high = results.at(bounds.high).doubles().front();
  if (bounds.low.empty()) {
    if (high > 0) seen.with_nan.insert(bounds.tensor);
    return;
  }
  const double low = results.at(bounds.low).doubles().front();
  if (std::isnan(low) || std::isnan(high) || low > high) return;
  Range& range = seen.ranges.try_emplace(bounds.tensor, Range{low, high}).first->second;
  range = hull(range, {low, high});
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
  std::vector<Bounds> summaries;
  for (Value* value : tensors) {
    const bool is_data = value && value->dtype() == DType::float32 && value->type.opaque.empty() && !value->known;
    if (is_data && detail != Detail::outputs) summaries.push_back({value->name, value});
  }
  add_rounding(graph, *model.graph, rounded);
  for (Bounds& bounds : summaries) {
    if (detail == Detail::ranges) bounds.low = add_summary(*bounds.value, Summary::low);
    bounds.high = add_summary(*bounds.value, detail == Detail::ranges ? Summary::high : Summary::has_nan);
  }

  const IsolatedSession session(export_model(probe));
  Observation seen;
  for (const NamedTensors& feed : feeds) {
    checkpoint();
    const NamedTensors results = session.run(feed);
    for (const Bounds& bounds : summaries) record(seen, bounds, results);
    NamedTensors& named = seen.outputs.emplace_back();
    for (const Value* output : model.graph->outputs()) {
      if (const auto found = results.find(output->name); found != results.end()) named.insert(*found);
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
      worst = std::max(worst, deviation(expected, actual).whole);
    }
  }
  return worst;
}

}  // namespace onnxfit::float16
