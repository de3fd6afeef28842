#include "rewrite/patch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ir/copy.hpp"
#include "ops/insert.hpp"
#include "rewrite/builder.hpp"

namespace onnxfit {
namespace {

/// Joins a replaced node's name and a new node's operator.
constexpr std::string_view name_joint = "__";

/// Patches are the only graphs without names.
bool has_names(const Node& node) {
  return std::ranges::any_of(node.outputs(), [](const Value* output) { return output && !output->name.empty(); });
}

bool is_model_output(const Value& value) { return value.is_output() && !value.graph().owner() && !value.name.empty(); }
bool can_be_renamed(const Value& value) { return value.producer() && !value.is_output(); }

/// A stand-in with known elements is a constant to the patch, whatever produces its source.
bool becomes_constant(const Value& source) { return source.known && !source.constant(); }

class Commit {
 public:
  Commit(const Patch& patch, Node& root) : patch_(patch), root_(root), graph_(root.graph()), named_(has_names(root)) {}

  std::vector<Node*> run(std::string_view rule) {
    const std::vector<Node*> replaced = replaced_nodes(patch_, root_);
    copy_nodes();
    for (size_t i = 0; i < results_.size(); ++i) replace(*root_.output(patch_.slots[i]), *results_[i]);

    Origin origin;
    for (const Node* node : replaced) origin.merge(node->origin);
    origin.merge({.rules = {rule}});
    for (Node* node : added_) {
      const Origin own = std::exchange(node->origin, origin);
      node->origin.merge(own);
      node->on_host = root_.on_host;
    }
    if (named_) give_names(replaced);
    for (Node* node : replaced) node->graph().erase(*node);
    return added_;
  }

 private:
  void copy_nodes() {
    Copier copier(graph_, [&](const Value& value) -> Value& {
      Value& constant = graph_.add_constant({}, *value.known);
      constant.range = value.range;
      constants_.push_back(&constant);
      fresh_.insert(&constant);
      return constant;
    });
    for (size_t i = 0; i < patch_.sources.size(); ++i) {
      if (!becomes_constant(*patch_.sources[i])) copier.bind(*patch_.graph.inputs()[i], *patch_.sources[i]);
    }
    for (const Node* node : patch_.graph.nodes()) {
      added_.push_back(&copier.copy(*node, &root_));
      fresh_.insert(added_.back()->outputs().begin(), added_.back()->outputs().end());
    }
    for (const Value* output : patch_.graph.outputs()) results_.push_back(&copier.map(*output));
  }

  void replace(Value& old, Value& result) {
    Value* heir = &result;
    const bool is_fresh = fresh_.erase(&result) > 0;
    if (!is_fresh && is_model_output(old) && !can_be_renamed(result)) {
      heir = &add_identity(graph_, result, {}, &root_);
      added_.push_back(heir->producer());
    }
    if (is_fresh || is_model_output(old)) {
      heir->name = old.name;
      heir->extra = old.extra;
      heir->annotations = old.annotations;
      // Later nodes were inferred in terms of the old value's symbols.
      if (!heir->dims() && old.type.shape) heir->type.shape = old.type.shape;
      if (heir->dtype() == DType::undefined) heir->type = old.type;
    }
    old.replace_uses_with(*heir);
  }

  /// A new node takes the name of a replaced one of its kind; the last takes the root's.
  void give_names(std::vector<Node*> donors) {
    const std::string& root_name = root_.name.empty() ? std::string(root_.op.type()) : root_.name;
    const std::string base = root_.origin.rules.empty() ? root_name : root_name.substr(0, root_name.rfind(name_joint));
    const auto inherit = [&](Node& node, auto donor) {
      if (donor == donors.end() || !node.name.empty()) return;
      node.name = (*donor)->name;
      node.extra = (*donor)->extra;
      donors.erase(donor);
    };
    for (size_t i = added_.size(); i-- > 0;) inherit(*added_[i], std::ranges::find(donors, added_[i]->op, &Node::op));
    if (!added_.empty()) inherit(*added_.back(), std::ranges::find(donors, &root_));

    for (Node* node : added_) {
      if (node->name.empty()) node->name = graph_.unique_name(fmt::format("{}{}{}", base, name_joint, node->op.type()));
      for (Value* output : node->outputs()) {
        if (output && output->name.empty()) output->name = graph_.unique_name(node->name + "_out");
      }
      for (const Body& body : node->bodies()) name_values(*body.graph);
    }
    for (Value* constant : constants_) {
      if (constant->name.empty()) constant->name = graph_.unique_name(fmt::format("{}{}constant", base, name_joint));
    }
  }

  const Patch& patch_;
  Node& root_;
  Graph& graph_;
  bool named_;
  std::vector<Node*> added_;
  std::vector<Value*> constants_;
  std::vector<Value*> results_;
  /// New values that stand for no replaced one yet.
  std::unordered_set<const Value*> fresh_;
};

}  // namespace

std::vector<Node*> replaced_nodes(const Patch& patch, Node& node) {
  std::unordered_set<const Value*> still_read;
  for (size_t i = 0; i < patch.sources.size(); ++i) {
    if (!patch.graph.inputs()[i]->uses().empty() && !becomes_constant(*patch.sources[i]))
      still_read.insert(patch.sources[i]);
  }
  std::unordered_map<const Value*, size_t> lost_uses;
  const auto is_unread = [&](const Value* value) {
    return !value || (lost_uses[value] == value->uses().size() && !still_read.contains(value));
  };
  std::vector<Node*> replaced = {&node};
  for (size_t i = 0; i < replaced.size(); ++i) {
    for (const Value* input : replaced[i]->inputs()) {
      if (!input || !input->producer() || &input->graph() != &node.graph()) continue;
      ++lost_uses[input];
      if (std::ranges::all_of(input->producer()->outputs(), is_unread)) replaced.push_back(input->producer());
    }
  }
  return replaced;
}

bool needs_identity(const Patch& patch, const Node& node) {
  for (size_t i = 0; i < patch.slots.size(); ++i) {
    const auto stand_in = std::ranges::find(patch.graph.inputs(), patch.graph.outputs()[i]);
    if (stand_in == patch.graph.inputs().end() || !is_model_output(*node.output(patch.slots[i]))) continue;
    if (!can_be_renamed(*patch.sources[stand_in - patch.graph.inputs().begin()])) return true;
  }
  return false;
}

std::vector<Node*> commit(const Patch& patch, Node& node, std::string_view rule) {
  return Commit(patch, node).run(rule);
}

}  // namespace onnxfit
