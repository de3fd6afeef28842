#include "ops/opsets/import.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "io/onnx_library.hpp"
#include "ir/schema.hpp"
#include "ops/infer.hpp"
#include "ops/opsets/import_steps.hpp"

namespace onnxfit {
namespace {

/// For models that import only other domains: old enough to be read everywhere.
constexpr int opset_when_unstated = 13;

void record_sources(Model& model) {
  auto sources = std::make_shared<std::vector<SourceNode>>();
  for (Node* node : model.graph->all_nodes()) {
    node->origin = {.nodes = {static_cast<uint32_t>(sources->size())}};
    SourceNode& source = sources->emplace_back(node->name, node->op);
    for (const Value* output : node->outputs()) source.outputs.push_back(output ? output->name : "");
  }
  model.source_nodes = std::move(sources);
}

void record_interface(Model& model) {
  auto types = std::make_shared<std::vector<std::pair<std::string, Type>>>();
  for (const auto* values : {&model.graph->inputs(), &model.graph->outputs()}) {
    for (const Value* value : *values) types->emplace_back(value->name, value->type);
  }
  model.declared_types = std::move(types);
}

/// Sibling bodies may reuse a name, which would clash once one is inlined. Outer graphs keep theirs.
void make_names_unique(Graph& graph, std::unordered_set<std::string>& seen) {
  const auto claim = [&](Value* value) {
    if (value && !seen.insert(value->name).second) value->name = graph.unique_name(value->name);
  };
  std::ranges::for_each(graph.inputs(), claim);
  std::ranges::for_each(graph.constants(), claim);
  for (const Node* node : graph.nodes()) std::ranges::for_each(node->outputs(), claim);
  for (const Node* node : graph.nodes()) {
    // A custom operator may know its body's inputs and outputs by name, and nothing inlines that body.
    if (!newest_schema(node->op)) continue;
    for (const Body& body : node->bodies()) make_names_unique(*body.graph, seen);
  }
}

/// Files often carry shapes from before their inputs were resized, so declared shapes count only
/// where a custom operator hides what inference needs.
void infer_afresh(Graph& graph, const std::unordered_map<std::string, Dim>& pinned) {
  std::unordered_set<const Value*> hidden;
  for (Node* node : graph.nodes()) {
    checkpoint();
    std::vector<std::optional<Shape>> declared;
    for (Value* output : node->outputs())
      declared.push_back(output ? std::exchange(output->type.shape, {}) : std::nullopt);
    forget_facts(*node);
    infer(*node);

    const bool opaque = !newest_schema(node->op) || !node->op.domain().empty() ||
                        std::ranges::any_of(node->inputs(), [&](const Value* input) { return hidden.contains(input); });
    for (size_t slot = 0; opaque && slot < declared.size(); ++slot) {
      Value* output = node->output(slot);
      if (!output || output->type.shape) continue;
      if (!declared[slot]) hidden.insert(output);
      output->type.shape = declared[slot];
      for (size_t axis = 0; declared[slot] && axis < declared[slot]->size(); ++axis) {
        Dim& size = (*output->type.shape)[axis];
        const auto found = pinned.find(size.name().value_or(""));
        if (!size.is_static()) size = found == pinned.end() ? Dim::unknown() : found->second;
      }
    }
  }
}

/// The size names of the inputs that were pinned.
std::unordered_map<std::string, Dim> pinned_sizes(const Model& model) {
  const std::unordered_map<std::string, Type> declared(model.declared_types->begin(), model.declared_types->end());
  std::unordered_map<std::string, Dim> sizes;
  for (const Value* input : model.graph->inputs()) {
    const Shape before = declared.at(input->name).shape.value_or(Shape());
    for (size_t axis = 0; axis < before.size(); ++axis) {
      const std::optional<std::string> name = before[axis].name();
      const Dim& size = (*input->type.shape)[axis];
      if (name && names_one_size(*name) && size.is_static()) sizes.emplace(*name, size);
    }
  }
  return sizes;
}

void drop_input_listings(const Graph& graph) {
  for (Value* constant : graph.constants()) {
    if (std::exchange(constant->listed_as_input, false)) constant->type.shape = to_shape(constant->constant()->dims());
  }
}

}  // namespace

CanonicalModel import_model(const FileModel& written, const Pins& pins) {
  if (written.opset() > newest_opset()) {
    FileModel known = written.clone();
    read_at_newest_opset(known);
    try {
      CanonicalModel imported = import_model(known, pins);
      refuse_newer_types(*imported.graph);
      return imported;
    } catch (const LimitError&) {
      throw;
    } catch (const Error& error) {
      fail("{} (the model is at opset {}, and was read as opset {})", error.what(), written.opset(), newest_opset());
    }
  }
  const bool too_old = written.opset() > 0 && written.opset() < oldest_opset;
  CanonicalModel model{too_old ? Model(libonnx::convert_version(written, oldest_opset)) : written.copy()};
  if (model.opset() == 0) model.set_opset("", opset_when_unstated);
  Graph& graph = *model.graph;

  record_sources(model);
  record_interface(model);
  if (graph.node_count() < model.source_nodes->size()) {
    std::unordered_set<std::string> seen;
    make_names_unique(graph, seen);
  }
  pin(model, pins);
  separate_named_sizes(graph);
  drop_input_listings(graph);

  upgrade(graph, model.opset());
  inline_functions(model);
  check_forms_in_bodies(graph);
  infer_afresh(graph, pinned_sizes(model));
  finish_upgrade(graph);
  return model;
}

}  // namespace onnxfit
