#include "referee/evidence.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "referee/piece.hpp"

namespace onnxfit::referee {

Answer Evidence::ask(const Specimen& specimen) {
  Answer answer = referee_->ask(*specimen.written, specimen.data.empty() ? samples_ : specimen.data);
  const Graph& graph = *specimen.lifted->graph;
  if (!answer.accepted() && graph.node_count() > 1) return answer;
  for (const Node* node : answer.accepted() ? graph.all_nodes() : graph.nodes()) {
    std::string key = form_key(*node);
    if (answer.accepted()) accepted_forms_.insert(key);
    for (const Value* operand : node->operands()) key += operand->producer() ? operand->producer()->op : "-";
    for (const Use& use : node->output() ? node->output()->uses() : std::span<const Use>()) key += use.node->op;
    if (!recorded_.insert(fmt::format("{} {} {}", key, specimen.opset, answer.accepted())).second) continue;
    seen_[node->op].push_back({{.lifted = specimen.lifted, .node = node, .opset = specimen.opset}, answer.kind});
  }
  return answer;
}

bool Evidence::has_accepted_form(const Node& node) const { return accepted_forms_.contains(form_key(node)); }

bool Evidence::has_accepted(const std::function<bool(const Node&)>& test) const {
  const auto passes = [&](const Observation& each) {
    return each.answer == Answer::Kind::accepts && test(*each.specimen.node);
  };
  return std::ranges::any_of(seen_, [&](const auto& entry) { return std::ranges::any_of(entry.second, passes); });
}

}  // namespace onnxfit::referee
