#include "ops/opsets/import_steps.hpp"

#include <algorithm>
#include <cctype>
#include <unordered_map>

#include "ir/symbols.hpp"
#include "ops/pins.hpp"

namespace onnxfit {
namespace {

/// Any other name, such as "past + 1", could be taken for an expression.
bool is_identifier(const std::string& name) {
  return std::isdigit(static_cast<unsigned char>(name.front())) == 0 &&
         std::ranges::all_of(name, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; });
}

template <typename Change>
void change_dynamic_sizes(const std::vector<Value*>& values, const Change& change) {
  for (Value* value : values) {
    if (!value || !value->type.shape) continue;
    for (Dim& size : *value->type.shape) {
      if (!size.is_static()) size = change(size);
    }
  }
}

}  // namespace

void separate_named_sizes(Graph& graph) {
  std::unordered_map<std::string, int> uses;
  const auto separate = [&](const Dim& size) {
    const std::string name = size.key();
    if (!names_one_size(name) || std::ranges::any_of(name, [](unsigned char letter) { return letter < ' '; }))
      return Dim::unknown();
    const int use = ++uses[name];
    return use == 1 && is_identifier(name) ? size : qualified(size, std::to_string(use));
  };
  change_dynamic_sizes(graph.inputs(), separate);
  for (const Node* node : graph.all_nodes()) {
    if (&node->graph() != &graph) change_dynamic_sizes(node->outputs(), separate);
    for (const Body& body : node->bodies()) change_dynamic_sizes(body.graph->inputs(), separate);
  }
}

void name_inner_sizes(Graph& graph) {
  std::unordered_map<std::string, size_t> numbers;
  const auto name = [&](const Dim& size) {
    if (!size.is_anonymous()) return Dim::named(distinct_name(size));
    return Dim::named("unknown[" + std::to_string(numbers.emplace(size.key(), numbers.size()).first->second) + "]");
  };
  for (const Node* node : graph.all_nodes()) {
    std::vector<Value*> inner = node->outputs();
    std::erase_if(inner, [&](const Value* value) { return value && value->is_output() && &value->graph() == &graph; });
    change_dynamic_sizes(inner, name);
    for (const Body& body : node->bodies()) change_dynamic_sizes(body.graph->inputs(), name);
  }
}

}  // namespace onnxfit
