#include "precision/simulation.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/progress.hpp"
#include "ir/range.hpp"
#include "numerics/compare.hpp"
#include "numerics/instrument.hpp"
#include "ops/opsets/export.hpp"
#include "runtime/isolated_session.hpp"

namespace onnxfit::float16 {
namespace {

/// Enough for a plot, and for an error to two digits.
constexpr size_t most_points = 160;
constexpr int64_t excerpt_length = 4096;
constexpr size_t most_feeds_in_excerpts = 4;

/// The float32 tensors of the main graph that are computed or fed, in graph order.
std::vector<Value*> data_tensors(const Graph& graph) {
  std::vector<Value*> tensors = graph.inputs();
  for (const Node* node : graph.nodes()) tensors.insert(tensors.end(), node->outputs().begin(), node->outputs().end());
  std::erase_if(tensors, [](const Value* value) {
    return !value || value->dtype() != DType::float32 || !value->type.opaque.empty() || value->known;
  });
  return tensors;
}

/// Returns the new output's name. Slice has steps from opset 10 on, and an odd one meets every channel of most tensors.
std::string add_excerpt(Value& value, int opset) {
  const std::optional<Ints> dims = value.dims();
  const int64_t step = opset < 10 ? 1 : dims ? (element_count(*dims) / excerpt_length) | 1 : 7;
  const Inserter add(value.graph());
  const auto list = [&](int64_t number) { return &add.initializer(Tensor::vector(Ints{number})); };
  const auto vector = [] { return Type{DType::float32, Shape{Dim::unknown()}}; };
  std::vector operands = {&add.op("Reshape", {&value, list(-1)}, vector()), list(0), list(excerpt_length * step)};
  if (step > 1) operands.insert(operands.end(), {list(0), list(step)});
  Value& excerpt = add.op("Slice", operands, vector());
  value.graph().add_output(excerpt);
  return excerpt.name;
}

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
  std::string excerpt;
};

void record(Observation& seen, const Bounds& bounds, const NamedTensors& results) {
  if (!bounds.excerpt.empty() && seen.outputs.size() < most_feeds_in_excerpts) {
    std::ranges::copy(results.at(bounds.excerpt).doubles(), std::back_inserter(seen.excerpts[bounds.tensor]));
  }
  if (bounds.high.empty()) return;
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
  std::vector<Bounds> summaries;
  for (Value* value : data_tensors(graph)) summaries.push_back({value->name, value});
  add_rounding(graph, *model.graph, rounded);
  // ONNX Runtime works towards its last nodes first. In graph order, it would hold every tensor until the end.
  const size_t spacing = (summaries.size() / most_points) + 1;
  size_t from_end = 0;
  for (Bounds& bounds : summaries | std::views::reverse) {
    if (from_end++ % spacing == 0 && detail != Detail::nan) bounds.excerpt = add_excerpt(*bounds.value, model.opset());
    if (detail == Detail::outputs) continue;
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

double output_error(std::span<const NamedTensors> exact, std::span<const NamedTensors> rounded) {
  double worst = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    for (const auto& [name, expected] : exact[i]) {
      const Tensor& actual = rounded[i].at(name);
      // Rounding may tip a selection, and so change a size.
      if (!is_float(expected.dtype()) || actual.dims() != expected.dims()) continue;
      worst = std::max(worst, deviation(expected, actual).whole);
    }
  }
  return worst;
}

Float16Result simulate(const CanonicalModel& model, const NodeSet& nodes, std::span<const NamedTensors> feeds,
                       const Observation& exact) {
  const Observation rounded = observe(model, nodes, feeds, Detail::outputs);
  Float16Result result{.error = output_error(exact.outputs, rounded.outputs)};
  Float16Result::Point point;
  for (const Value* value : data_tensors(*model.graph)) {
    const double peak = magnitude(finite_part(measured(exact.ranges, *value).value_or(Range{0, 0})));
    if (peak >= point.peak) point = {.peak = peak, .peak_tensor = value->name};
    const auto expected = exact.excerpts.find(value->name);
    if (expected == exact.excerpts.end()) continue;
    const std::vector<double>& actual = rounded.excerpts.at(value->name);
    if (actual.size() != expected->second.size()) continue;
    const auto tensor = [](const std::vector<double>& all) {
      return Tensor::from_doubles(DType::float32, {std::ssize(all)}, all);
    };
    point.tensor = value->name;
    point.error = deviation(tensor(expected->second), tensor(actual)).whole;
    result.along_graph.push_back(std::exchange(point, {}));
  }
  return result;
}

}  // namespace onnxfit::float16
