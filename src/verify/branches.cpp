#include "verify/branches.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "ops/opsets/export.hpp"
#include "ops/traits.hpp"

namespace onnxfit::verification {
namespace {

const char* body_name(bool is_then) { return is_then ? "then_branch" : "else_branch"; }

bool is_if(const Node& node) {
  return has(node, Trait::branch) && node.body("then_branch") && node.body("else_branch");
}

/// Of an imported If.
Branch branch_of(const Node& node, const Graph& body) {
  return {node.origin.nodes.at(0), &body == node.body("then_branch")};
}

void collect_reachable(const Graph& graph, Branches& branches) {
  for (const Node* node : graph.nodes()) {
    for (const Body& body : node->bodies()) {
      if (is_if(*node)) {
        const Branch branch = branch_of(*node, *body.graph);
        const Boxed<Tensor>& condition = node->input(0)->known;
        if (condition && condition->size() == 1 && (condition->ints()[0] != 0) != branch.is_then) continue;
        branches.insert(branch);
      }
      collect_reachable(*body.graph, branches);
    }
  }
}

class Marker {
 public:
  explicit Marker(Graph& graph) : root_(&graph) {
    for (const Node* node : graph.all_nodes()) positions_.emplace(node, positions_.size());
  }

  /// For each branch inside `graph`, a scalar of that graph that counts its runs.
  std::map<Branch, Value*> count_in(Graph& graph) {
    std::map<Branch, Value*> counts;
    for (Node* node : graph.nodes()) {
      if (is_if(*node)) count_in_if(*node, counts);
      if (has(node, Trait::loop) && node->body("body")) count_in_loop(*node, counts);
    }
    return counts;
  }

 private:
  void count_in_if(Node& node, std::map<Branch, Value*>& counts) {
    for (const bool is_then : {true, false}) {
      Graph& taken = *node.body(body_name(is_then));
      Graph& other = *node.body(body_name(!is_then));
      std::map<Branch, Value*> inner = count_in(taken);
      inner[{positions_.at(&node), is_then}] = &constant(taken, 1);
      for (const auto& [branch, count] : inner) {
        taken.add_output(*count);
        other.add_output(constant(other, 0));
        counts[branch] = &scalar_output(node);
      }
    }
  }

  /// Each count leaves as one more scan output.
  void count_in_loop(Node& node, std::map<Branch, Value*>& counts) {
    for (const auto& [branch, count] : count_in(*node.body("body"))) {
      node.body("body")->add_output(*count);
      Value& steps = scalar_output(node);
      steps.type.shape.reset();
      for (const char* key : {"scan_output_axes", "scan_output_directions"}) {
        if (!node.attributes.find(key)) continue;
        Ints values = node.ints_attr(key);
        values.push_back(0);
        node.attributes.set({key, values});
      }
      counts[branch] = &Inserter(node.graph()).summary(steps, Summary::sum);
    }
  }

  static Value& constant(Graph& graph, double value) {
    Value& count = Inserter(graph).constant(Tensor::scalar(DType::float32, value));
    count.type.shape = Shape();
    return count;
  }

  Value& scalar_output(Node& node) {
    Value& output = node.add_output(root_->unique_name("branch_count"));
    output.type = {DType::float32, Shape()};
    return output;
  }

  Graph* root_;
  std::unordered_map<const Node*, size_t> positions_;
};

void replace_condition(FileModel& model, Value& condition, const Ints& dims, bool value) {
  Value& constant = model.graph->add_constant(model.graph->unique_name("forced_condition"),
                                              Tensor::scalar(DType::boolean, value ? 1 : 0).reshaped(dims));
  const std::vector<Use> uses(condition.uses().begin(), condition.uses().end());
  for (const Use& use : uses) {
    if (!use.node->is_return()) use.node->set_input(use.slot, &constant);
  }
}

std::set<Value*> operands_named(const FileModel& model, const std::string& name) {
  std::set<Value*> values;
  for (const Node* node : model.graph->all_nodes()) {
    for (Value* input : node->inputs()) {
      if (input && input->name == name) values.insert(input);
    }
  }
  return values;
}

/// Whether a stage reads the condition, and none has two values of that name.
bool force_in_stages(std::vector<FileModel>& stages, const Value& condition, const Ints& dims, bool value) {
  bool found = false;
  for (FileModel& stage : stages) {
    const std::set<Value*> same = operands_named(stage, condition.name);
    if (same.empty()) continue;
    const DType dtype = (*same.begin())->dtype();
    if (same.size() > 1 || (dtype != DType::boolean && dtype != DType::undefined)) return false;
    replace_condition(stage, **same.begin(), dims, value);
    found = true;
  }
  return found;
}

}  // namespace

std::optional<FileModel> with_branches_inlined(const FileModel& written) {
  const auto holds_if = [](const Function& function) {
    return std::ranges::any_of(function.body->all_nodes(), [](const Node* node) { return is_if(*node); });
  };
  const std::optional<Reference> inlined =
      std::ranges::any_of(written.functions, holds_if) ? Reference::of(written) : std::nullopt;
  return inlined ? std::optional(export_model(inlined->imported())) : std::nullopt;
}

Branches reachable_branches(const Reference& reference) {
  Branches branches;
  collect_reachable(*reference.imported().graph, branches);
  return branches;
}

std::map<Branch, std::string> mark_branches(FileModel& model) {
  std::map<Branch, std::string> names;
  for (const auto& [branch, count] : Marker(*model.graph).count_in(*model.graph)) {
    model.graph->add_output(*count);
    names.emplace(branch, count->name);
  }
  return names;
}

std::optional<ForcedBranch> force_branch(const ModelPair& pair, const Reference& reference, Branch branch) {
  const std::vector<Node*> imported = reference.imported().graph->all_nodes();
  const auto found = std::ranges::find_if(
      imported, [&](const Node* node) { return is_if(*node) && node->origin.nodes[0] == branch.node; });
  if (found == imported.end()) return std::nullopt;

  ForcedBranch forced{pair.original.clone(), {}};
  for (const FileModel* stage : pair.given_stages) forced.stages.push_back(stage->clone());
  const std::vector<Node*> written = forced.original.graph->all_nodes();
  for (const Graph* body = (*found)->body(body_name(branch.is_then)); body->owner(); body = &body->owner()->graph()) {
    const Node& owner = *body->owner();
    if (!is_if(owner) || owner.input(0)->known) continue;
    const Branch step = branch_of(owner, *body);
    const Value& condition = *owner.input(0);
    const Ints dims(static_cast<size_t>(condition.rank().value_or(0)), 1);
    if (!force_in_stages(forced.stages, condition, dims, step.is_then)) return std::nullopt;
    replace_condition(forced.original, *written.at(step.node)->input(0), dims, step.is_then);
  }
  return forced;
}

std::string branch_text(const FileModel& written, Branch branch) {
  return fmt::format("the {} branch of {}", branch.is_then ? "then" : "else",
                     written.graph->all_nodes().at(branch.node)->label());
}

}  // namespace onnxfit::verification
