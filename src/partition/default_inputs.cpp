#include "partition/default_inputs.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ops/traits.hpp"

namespace onnxfit {
namespace {

/// Where layers take what training sets.
bool takes_weights(const Node& node, size_t slot) {
  const Role role = role_of(node, slot);
  if (role == Role::table) return node.input(slot)->rank().value_or(2) == 2;
  return role == Role::weights || (role == Role::data && has(node, Trait::matrix_product));
}

/// The constant that a value is a transposed, converted or quantized form of, if any.
const Value* stored_form(const Value* value) {
  while (value && value->producer()) {
    const Node& node = *value->producer();
    const Trait converts = Trait::cast | Trait::quantize | Trait::dequantize | Trait::fake_quantize;
    if (!has(node, Trait::movement | converts) || has(node, Trait::gather)) return nullptr;
    value = node.input(0);
  }
  return value && value->constant() ? value : nullptr;
}

/// An exporter that lists weights lists them all, whereas a default, even an adapter's matrix, is listed beside
/// weights that are not.
bool lists_its_weights(const Graph& graph) {
  std::unordered_set<const Value*> counted;
  int64_t surplus = 0;
  for (const Node* node : graph.all_nodes()) {
    for (size_t slot = 0; slot < node->inputs().size(); ++slot) {
      const Value* weight = node->input(slot) && takes_weights(*node, slot) ? stored_form(node->input(slot)) : nullptr;
      if (!weight || !counted.insert(weight).second) continue;
      surplus += weight->constant()->size() * (weight->listed_as_input ? 1 : -1);
    }
  }
  return surplus > 0;
}

}  // namespace

NamedTensors default_values(const FileModel& written) {
  NamedTensors defaults;
  if (written.ir_version < first_ir_with_defaults) return defaults;
  for (const Value* constant : written.graph->constants()) {
    if (constant->listed_as_input) defaults.emplace(constant->name, *constant->constant());
  }
  return defaults.empty() || lists_its_weights(*written.graph) ? NamedTensors() : defaults;
}

FileModel with_defaults_as_inputs(const FileModel& model, const NamedTensors& defaults) {
  FileModel copy = model.clone();
  for (Value* constant : copy.graph->constants()) {
    if (!constant->listed_as_input || !defaults.contains(constant->name)) continue;
    Value& input = copy.graph->add_input(constant->name, constant->type);
    input.annotations = constant->annotations;
    input.extra = constant->extra;
    input.listed_as_input = std::exchange(constant->listed_as_input, false);
    constant->replace_uses_with(input);
  }
  return copy;
}

void restore_defaults(Model& model, const NamedTensors& defaults) {
  for (Value* input : std::vector(model.graph->inputs())) {
    const auto found = defaults.find(input->name);
    if (found == defaults.end()) continue;
    Type declared = input->type;
    model.graph->bind_input(*input, found->second);
    input->type = std::move(declared);
    input->listed_as_input = true;
    model.ir_version = std::max(model.ir_version, first_ir_with_defaults);
  }
}

}  // namespace onnxfit
