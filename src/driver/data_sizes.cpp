#include "driver/data_sizes.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "ops/opsets/export.hpp"
#include "ops/traits.hpp"
#include "ops/work.hpp"
#include "runtime/isolated_session.hpp"

namespace onnxfit {
namespace {

bool is_static(const Value& value) {
  return value.type.shape && std::ranges::all_of(*value.type.shape, &Dim::is_static);
}
bool varies(const Value* value) { return value && (!is_static(*value) || (value->contents && !value->known)); }

std::string key_of(const Node& node) {
  const auto output = std::ranges::find_if(node.outputs(), std::identity());
  return output == node.outputs().end() ? "" : (*output)->name;
}

std::vector<Value*> dynamic_values(const Graph& graph) {
  std::vector<Value*> values = graph.inputs();
  for (const Node* node : graph.nodes()) values.insert(values.end(), node->outputs().begin(), node->outputs().end());
  std::erase_if(values, [](const Value* value) { return !value || is_static(*value) || !value->type.opaque.empty(); });
  return values;
}

}  // namespace

std::unordered_set<const Value*> data_sized_values(const Graph& graph) {
  std::unordered_set<const Value*> found;
  for (const Node* node : graph.nodes()) {
    if (std::ranges::none_of(node->outputs(), varies)) continue;
    // A size that follows from no operand's size follows from elements.
    const std::vector<Value*> operands = node->operands();
    const bool inherits = std::ranges::any_of(operands, [&](const Value* operand) { return found.contains(operand); });
    if (!inherits && std::ranges::any_of(operands, varies)) continue;
    std::ranges::copy_if(node->outputs(), std::inserter(found, found.end()), varies);
  }
  return found;
}

std::map<std::string, Ints> measure_dims(const CanonicalModel& model, const NamedTensors& feed) {
  report_progress("measuring sizes");
  CanonicalModel probe = model.clone();
  Graph& graph = *probe.graph;
  std::map<std::string, std::string> measures;
  for (Value* value : dynamic_values(graph)) {
    Value& sizes = graph.add_node("Shape", {value}).add_output(graph.unique_name("sizes"));
    sizes.type = {DType::int64, Shape{Dim::unknown()}};
    graph.add_output(sizes);
    measures.emplace(sizes.name, value->name);
  }
  const NamedTensors results = IsolatedSession(export_model(std::move(probe))).run(feed);
  std::map<std::string, Ints> dims;
  for (const auto& [sizes, name] : measures) dims[name] = results.at(sizes).ints();
  return dims;
}

Work::Work(const CanonicalModel& model, const Feeds& feeds, Strings& notes) {
  const std::unordered_set<const Value*> values = data_sized_values(*model.graph);
  const auto is_data_sized = [&](const Value* value) { return values.contains(value) && !is_static(*value); };
  for (const Node* node : values.empty() ? std::vector<Node*>() : model.graph->nodes()) {
    if (!is_heavy(*node)) continue;
    // What an If or a Loop gives says nothing of the work in its bodies.
    if (std::ranges::any_of(node->operands(), is_data_sized)) data_sized_.insert(key_of(*node));
  }
  if (data_sized_.empty() || feeds.empty()) return;
  try {
    dims_ = measure_dims(model, feeds.front());
  } catch (const Error& error) {
    add_note(notes, fmt::format("Sizes were not measured: {}", error.what()));
    return;
  }
  const CanonicalModel sized = model.clone();
  for (Value* value : dynamic_values(*sized.graph)) value->type.shape = to_shape(dims_.at(value->name));
  for (const Node* node : sized.graph->nodes()) {
    if (node->bodies().empty() && is_heavy(*node)) measured_[key_of(*node)] = multiply_adds(*node);
  }
}

double Work::of(const Node& node) const {
  const auto found = measured_.empty() ? measured_.end() : measured_.find(key_of(node));
  return found == measured_.end() ? multiply_adds(node) : found->second;
}

DataSizes Work::sizes_of(const Node& node) const {
  if (data_sized_.empty() || !data_sized_.contains(key_of(node))) return DataSizes::none;
  return measured_.contains(key_of(node)) ? DataSizes::measured : DataSizes::unknown;
}

}  // namespace onnxfit
