#include "partition/default_inputs.hpp"

#include <algorithm>
#include <utility>

namespace onnxfit {

Model with_defaults_as_inputs(const Model& model, const NamedTensors& defaults) {
  Model copy = model.clone();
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
