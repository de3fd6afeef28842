#include "partition/cut.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace onnxfit {
namespace {

bool has_name(const Node& node, const std::string& name) {
  return node.name == name || std::ranges::any_of(node.outputs(), [&](const Value* v) { return v && v->name == name; });
}

void refuse_inner_name(const Model& model, const std::string& name) {
  for (Node* node : model.graph->all_nodes()) {
    if (&node->graph() == model.graph.get() || !has_name(*node, name)) continue;
    const Node& outer = *enclosing_node(*node, *model.graph);
    fail("{} is inside a body of {}, which runs as a whole; cut before or after that node", in_quotes(name),
         outer.label());
  }
  for (const Function& function : model.functions) {
    if (std::ranges::none_of(function.body->all_nodes(), [&](const Node* n) { return has_name(*n, name); })) continue;
    fail("{} is inside the function {}, which runs as a whole; cut at a node that calls it", in_quotes(name),
         in_quotes(function.op.name()));
  }
}

[[noreturn]] void refuse_unknown_name(const Model& model, const NodeTable& table, const std::string& name) {
  refuse_inner_name(model, name);
  for (const Value* constant : model.graph->constants()) {
    if (constant->name == name)
      fail("{} is a constant: every part gets its own copy, so no cut is there", in_quotes(name));
  }
  Strings known;
  for (int i = 0; i < table.size(); ++i) {
    if (!table.node(i).name.empty()) known.push_back(table.node(i).name);
    for (const Value* output : table.node(i).outputs()) {
      if (output) known.push_back(output->name);
    }
  }
  for (const Value* input : model.graph->inputs()) known.push_back(input->name);
  fail("the model has no node or tensor named {}{}", in_quotes(name), did_you_mean(name, known));
}

void check_usable(const NodeTable& table, const CutPoint& point) {
  const int node = point.tensor ? table.producer_of(*point.tensor) : point.node;
  if (node == no_index) return;
  if (!table.is_live(node)) fail("no output of the model depends on {}, so no cut is there", in_quotes(point.name));
  if (table.is_fixed(node)) {
    fail("{} depends on constants alone: every part gets its own copy, so no cut is there", in_quotes(point.name));
  }
}

}  // namespace

std::vector<CutPoint> find_cut_points(const Model& model, const NodeTable& table, const Strings& names) {
  struct Matches {
    std::vector<int> nodes;
    Value* tensor = nullptr;
  };
  std::unordered_map<std::string_view, Matches> matches;
  for (const std::string& name : names) {
    if (name.empty()) fail("a node's or tensor's name is empty");
    matches[name];
  }
  const auto offer = [&](Value* value) {
    if (!value) return;
    if (const auto found = matches.find(value->name); found != matches.end()) found->second.tensor = value;
  };
  std::ranges::for_each(model.graph->inputs(), offer);
  for (int i = 0; i < table.size(); ++i) {
    if (const auto found = matches.find(table.node(i).name); found != matches.end()) found->second.nodes.push_back(i);
    std::ranges::for_each(table.node(i).outputs(), offer);
  }

  std::vector<CutPoint> points;
  for (const std::string& name : names) {
    const Matches& found = matches[name];
    if (found.nodes.size() == 1) {
      points.push_back({.name = name, .node = found.nodes.front()});
    } else if (found.tensor) {
      points.push_back({.name = name, .tensor = found.tensor});
    } else if (found.nodes.empty()) {
      refuse_unknown_name(model, table, name);
    } else {
      fail("{} nodes are named {}; give a tensor's name instead", found.nodes.size(), in_quotes(name));
    }
    check_usable(table, points.back());
  }
  return points;
}

}  // namespace onnxfit
