#include "partition/stages.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "ir/copy.hpp"

namespace onnxfit {
namespace {

/// Orders the tensors of an interface: the model's inputs, inner tensors as they are computed, and
/// then the model's outputs.
class InterfaceOrder {
 public:
  explicit InterfaceOrder(const NodeTable& table) {
    const auto add = [&](const Value* value) { ranks_.try_emplace(value, ranks_.size()); };
    std::ranges::for_each(table.graph().inputs(), add);
    for (int i = 0; i < table.size(); ++i) {
      for (const Value* value : table.node(i).outputs()) {
        if (value && !value->is_output()) add(value);
      }
    }
    std::ranges::for_each(table.graph().outputs(), add);
  }

  void sort(std::vector<Value*>& values) const {
    std::ranges::sort(values, {}, [&](const Value* value) { return ranks_.at(value); });
    values.erase(std::unique(values.begin(), values.end()), values.end());
  }

 private:
  std::unordered_map<const Value*, size_t> ranks_;
};

/// Adds to stage `index` the copies that it needs, and notes what it takes from other stages.
void complete_stage(const NodeTable& table, const std::vector<int>& stage_of, int index, std::vector<int>& members,
                    std::vector<Stage>& stages) {
  std::unordered_set<int> copies;
  for (size_t i = 0; i < members.size(); ++i) {
    for (Value* operand : table.operands(members[i])) {
      const int source = table.producer_of(*operand);
      if (source == no_index) {
        if (operand->is_input()) stages[index].inputs.push_back(operand);
      } else if (stage_of[source] == no_index) {
        if (copies.insert(source).second) members.push_back(source);
      } else if (stage_of[source] != index) {
        stages[index].inputs.push_back(operand);
        stages[stage_of[source]].outputs.push_back(operand);
      }
    }
  }
  std::ranges::sort(members);
  for (const int member : members) stages[index].nodes.push_back(&table.node(member));
}

/// An output that is an input or a constant comes from the last host stage, which costs no transfer.
void add_model_outputs(const NodeTable& table, const std::vector<int>& stage_of, std::vector<Stage>& stages) {
  Stage* fallback = &stages.back();
  for (Stage& stage : stages) {
    if (stage.place == Place::host && !stage.nodes.empty()) fallback = &stage;
  }
  for (Value* output : table.graph().outputs()) {
    const int source = table.producer_of(*output);
    (source == no_index ? *fallback : stages[stage_of[source]]).outputs.push_back(output);
    if (output->is_input()) fallback->inputs.push_back(output);
  }
}

void drop_uncalled_functions(Model& model) {
  if (model.functions.empty()) return;
  std::multimap<OpId, const Function*> uncalled;
  for (const Function& function : model.functions) uncalled.emplace(function.op, &function);
  std::vector<const Graph*> pending{model.graph.get()};
  while (!pending.empty()) {
    const Graph* graph = pending.back();
    pending.pop_back();
    for (const Node* node : graph->all_nodes()) {
      const auto [begin, end] = uncalled.equal_range(node->op);
      for (auto entry = begin; entry != end; ++entry) pending.push_back(entry->second->body.get());
      uncalled.erase(begin, end);
    }
  }
  std::set<OpId> names;
  for (const auto& entry : uncalled) names.emplace(entry.first);
  std::erase_if(model.functions, [&](const Function& function) { return names.contains(function.op); });
}

}  // namespace

size_t Partition::device_stage_count() const { return std::ranges::count(stages, Place::device, &Stage::place); }

Stage whole_stage(const Graph& graph, Place place) { return {place, graph.nodes(), graph.inputs(), graph.outputs()}; }

std::vector<Stage> assemble_stages(const NodeTable& table, const std::vector<int>& stage_of,
                                   const std::vector<Place>& places) {
  std::vector<std::vector<int>> members(places.size());
  for (int i = 0; i < table.size(); ++i) {
    if (stage_of[i] != no_index) members[stage_of[i]].push_back(i);
  }
  std::vector<Stage> stages(places.size());
  std::vector<Place> used;
  for (int i = 0; i < std::ssize(places); ++i) {
    checkpoint();
    stages[i].place = places[i];
    complete_stage(table, stage_of, i, members[i], stages);
    if (!members[i].empty()) used.push_back(places[i]);
  }
  if (used.size() < 2) return {whole_stage(table.graph(), used.empty() ? Place::device : used.front())};

  add_model_outputs(table, stage_of, stages);
  std::erase_if(stages, [](const Stage& stage) { return stage.outputs.empty(); });
  const InterfaceOrder order(table);
  for (Stage& stage : stages) {
    order.sort(stage.inputs);
    order.sort(stage.outputs);
  }
  return stages;
}

void note_unknown_ranks(Partition& partition) {
  Strings names;
  for (const Stage& stage : partition.stages) {
    for (const Value* value : stage.outputs) {
      if (!value->type.shape && !value->is_output()) names.push_back(value->name);
    }
  }
  if (names.empty()) return;
  partition.notes.push_back("The rank of " + quoted_list(names) +
                            " is unknown. ONNX Runtime runs the stages all the same, but ONNX's checker refuses them.");
}

std::vector<const Node*> first_nodes(const Stage& stage) {
  const std::unordered_set<const Value*> inputs(stage.inputs.begin(), stage.inputs.end());
  std::vector<const Node*> readers;
  for (const Node* node : stage.nodes) {
    if (std::ranges::any_of(node->operands(), [&](const Value* v) { return inputs.contains(v); }))
      readers.push_back(node);
  }
  return readers;
}

std::string user_label(const Model& model, const Node& node) {
  if (!model.source_nodes || node.origin.nodes.empty()) return node.label();
  const SourceNode& source = (*model.source_nodes)[node.origin.nodes.back()];
  return printable(source.op.name()) + " " + in_quotes(source.display_name());
}

Model copy_stage(const Model& model, const Stage& stage) {
  Model part = model.copy_header();
  Copier copier(*part.graph);
  for (const Value* input : stage.inputs) copier.map(*input);
  for (const Node* node : stage.nodes) {
    checkpoint();
    copier.copy(*node);
  }
  for (const Value* output : stage.outputs) part.graph->add_output(copier.map(*output));
  drop_uncalled_functions(part);
  return part;
}

}  // namespace onnxfit
