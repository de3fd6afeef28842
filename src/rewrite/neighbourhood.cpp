#include "rewrite/neighbourhood.hpp"

#include <algorithm>
#include <deque>
#include <unordered_set>
#include <utility>

#include "ir/copy.hpp"
#include "quant/group.hpp"

namespace onnxfit {
namespace {

/// Two QDQ groups on either side, so that a condition can look through a view.
constexpr int farthest_step = 7;
constexpr size_t most_nodes = 48;

/// The nodes that lead to `node` or from it, each with the DequantizeLinears of its operands.
std::vector<const Node*> nodes_near(const Node& node) {
  std::vector<const Node*> found = {&node};
  // Steps count down before the node, and up after it.
  std::deque<std::pair<const Node*, int>> pending = {{&node, 0}};
  const auto add = [&](const Node* other, int step) {
    const bool is_plain = other && &other->graph() == &node.graph() && !other->is_return() && other->bodies().empty();
    if (!is_plain || std::ranges::count(found, other) > 0) return;
    found.push_back(other);
    if (std::abs(step) < farthest_step) pending.emplace_back(other, step);
  };
  for (; !pending.empty() && found.size() < most_nodes; pending.pop_front()) {
    const auto [next, step] = pending.front();
    for (const Value* input : next->inputs()) {
      if (input && step <= 0) add(input->producer(), step - 1);
      if (step > 0) add(producing_dequantize(input), farthest_step);
    }
    for (const Value* output : step >= 0 ? next->outputs() : std::vector<Value*>()) {
      for (const Use& use : output ? output->uses() : std::span<const Use>()) add(use.node, step + 1);
    }
  }
  return found;
}

}  // namespace

Neighbourhood copy_neighbourhood(const Node& node) {
  const std::vector<const Node*> near = nodes_near(node);
  const auto is_near = [&](const Node* other) { return std::ranges::count(near, other) > 0; };
  Neighbourhood result{.graph = std::make_unique<Graph>()};
  Copier copier(*result.graph);
  std::unordered_set<const Node*> copied;
  const auto copy_in_order = [&](const auto& self, const Node* next) -> void {
    if (!is_near(next) || !copied.insert(next).second) return;
    for (const Value* input : next->inputs()) self(self, input ? input->producer() : nullptr);
    Node& copy = copier.copy(*next);
    if (next == &node) result.node = &copy;
    for (const Value* output : next->outputs()) {
      const auto is_far = [&](const Use& use) { return !is_near(use.node); };
      // What the node reads would look like an output of the model if others read it too.
      const bool is_operand = std::ranges::count(node.inputs(), output) > 0;
      if (output && !is_operand && std::ranges::any_of(output->uses(), is_far))
        result.graph->add_output(copier.map(*output));
    }
  };
  for (const Node* next : near) copy_in_order(copy_in_order, next);
  return result;
}

}  // namespace onnxfit
