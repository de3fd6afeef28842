#include "ops/patterns/patterns.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>
#include <tuple>

#include "base/text.hpp"

namespace onnxfit {
namespace {

/// Takes in constants that were rounded to float16.
constexpr double tolerance = 1e-3;
/// Bounds the search from each node, however many readers it has.
constexpr size_t most_readers = 24;

bool may_be_part(const Node& node) {
  return node.output() && is_float(node.output()->dtype()) &&
         node.is_any("Add Mul Div Sub Neg Pow Clip Erf HardSigmoid Reciprocal ReduceMean Sigmoid Softplus Sqrt Tanh");
}

/// `last`, and what lies between it and the operands.
std::vector<const Node*> nodes_after(std::initializer_list<const Value*> operands, const Node& last) {
  std::vector<const Node*> nodes = {&last};
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Value* input : nodes[i]->inputs()) {
      if (!input || input->known || !input->producer() || std::ranges::count(operands, input) > 0) continue;
      if (std::ranges::count(nodes, input->producer()) == 0) nodes.push_back(input->producer());
    }
  }
  return nodes;
}

std::string_view name_of(const GatedActivation& activation) {
  if (activation.op == "Gelu") return "gelu";
  if (activation.op == "HardSwish") return "hard_swish";
  return activation.op == "Swish" ? "swish" : "mish";
}

std::optional<Pattern> activation_ending_at(const Node& last) {
  std::optional<Pattern> pattern;
  for (Value* value = last.output(); value; value = unscaled(value)) {
    const std::optional<GatedActivation> found = as_gated_activation(value, "*", tolerance);
    if (!found || !found->is_direct) break;
    if (pattern && found->outer == 1) return std::nullopt;
    if (!pattern) pattern = Pattern{name_of(*found), found->x, nodes_after({found->x}, last), found->outer};
  }
  return pattern;
}

std::string spell(const Pattern& pattern, const Value* value, Pattern::Order order) {
  if (value == pattern.x) return "x";
  const Node* node = value ? value->producer() : nullptr;
  if (!node || !pattern.contains(*node)) return "c";
  Strings operands = {spell(pattern, node->input(0), order)};
  if (node->is_any("Add Sub Mul Div Pow")) operands.push_back(spell(pattern, node->input(1), order));
  if (order == Pattern::Order::sorted && node->is_any("Add Mul")) {
    std::ranges::sort(operands, {}, [](const std::string& text) { return std::tuple(text != "x", text); });
  }
  return fmt::format("{}({})", node->op, join(operands, ", "));
}

}  // namespace

bool Pattern::contains(const Node& node) const { return std::ranges::count(nodes, &node) > 0; }

bool Pattern::is_self_contained() const {
  return std::all_of(nodes.begin() + 1, nodes.end(), [&](const Node* node) {
    return std::ranges::all_of(node->output()->uses(), [&](const Use& use) { return contains(*use.node); });
  });
}

std::string Pattern::spelling(Order order) const { return spell(*this, last().output(), order); }

std::optional<Pattern> pattern_ending_at(const Node& last) {
  if (!last.is_any("Add Mul Div") || !may_be_part(last)) return std::nullopt;
  const auto of_norm = [&](std::string_view name, const Norm& norm) {
    return Pattern{name, norm.x, nodes_after({norm.x, norm.scale, norm.bias}, last)};
  };
  if (const std::optional<Norm> norm = as_layer_norm(last.output())) return of_norm("layer_norm", *norm);
  if (const std::optional<Norm> norm = as_rms_norm(last.output())) return of_norm("rms_norm", *norm);
  return activation_ending_at(last);
}

std::vector<Pattern> patterns_around(const Node& node) {
  std::vector<Pattern> found;
  if (!may_be_part(node)) return found;
  std::vector<const Node*> readers = {&node};
  for (size_t i = 0; i < readers.size(); ++i) {
    std::optional<Pattern> pattern = pattern_ending_at(*readers[i]);
    // No pattern lies across another.
    if (pattern && !pattern->contains(node)) continue;
    if (pattern) found.push_back(*std::move(pattern));
    for (const Use& use : readers[i]->output()->uses()) {
      if (readers.size() == most_readers) break;
      const bool is_new = &use.node->graph() == &node.graph() && std::ranges::count(readers, use.node) == 0;
      if (is_new && may_be_part(*use.node)) readers.push_back(use.node);
    }
  }
  std::ranges::stable_sort(found, {}, [](const Pattern& pattern) { return pattern.nodes.size(); });
  return found;
}

bool continues_folding(const Node& node) {
  if (node.op == "Shape" || (node.output() && node.output()->contents)) return true;
  if (node.op == "Reshape" && !node.input(1)->known) return true;
  const Node* source = node.input(0) ? node.input(0)->produced_by("DequantizeLinear") : nullptr;
  return source && source->constant_input(0) && node.is_any("Flatten Reshape Squeeze Transpose Unsqueeze");
}

}  // namespace onnxfit
