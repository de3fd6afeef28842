#include "confirm/observations.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "confirm/piece.hpp"

namespace onnxfit::confirm {

Answer Observations::ask(const TestCase& test_case) {
  Answer answer = compiler_->ask(*test_case.written, test_case.data.empty() ? samples_ : test_case.data);
  const Graph& graph = *test_case.imported->graph;
  if (!answer.accepted() && graph.node_count() > 1) return answer;
  for (const Node* node : answer.accepted() ? graph.all_nodes() : graph.nodes()) {
    std::string key = signature_key(*node);
    if (answer.accepted()) accepted_keys_.insert(key);
    for (const Value* operand : node->operands()) key += operand->producer() ? operand->producer()->op.name() : "-";
    for (const Use& use : node->output() ? node->output()->uses() : std::span<const Use>()) key += use.node->op.name();
    if (!recorded_.insert(fmt::format("{} {} {}", key, test_case.opset, answer.accepted())).second) continue;
    seen_[node->op].push_back({{.imported = test_case.imported, .node = node, .opset = test_case.opset}, answer.kind});
  }
  return answer;
}

bool Observations::has_accepted_like(const Node& node) const { return accepted_keys_.contains(signature_key(node)); }

bool Observations::has_accepted(const std::function<bool(const Node&)>& test) const {
  const auto passes = [&](const Observation& each) {
    return each.answer == Answer::Kind::accepts && test(*each.test_case.node);
  };
  return std::ranges::any_of(seen_, [&](const auto& entry) { return std::ranges::any_of(entry.second, passes); });
}

}  // namespace onnxfit::confirm
