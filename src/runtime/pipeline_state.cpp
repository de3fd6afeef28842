#include "runtime/pipeline_state.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "partition/layout.hpp"

namespace onnxfit {
namespace {

/// `parse_plan` has seen to it that there is one.
const Port& port_named(const std::vector<Port>& ports, const std::string& name) {
  return *std::ranges::find(ports, name, &Port::name);
}

Tensor zeros_for(const Port& port) {
  const std::optional<Ints> dims = port.type.shape ? static_dims(*port.type.shape) : std::nullopt;
  if (!dims) {
    fail("the input {} ({}) is missing; it is state of a dynamic size, so the first run must feed it",
         in_quotes(port.name), printable(port.type.text()));
  }
  return {port.type.dtype, *dims, Bytes::owning(std::vector<std::byte>(byte_size(port.type.dtype, *dims)))};
}

}  // namespace

Strings fed_state(const Plan& plan, const NamedTensors& inputs) {
  Strings names;
  for (const StateTensor& state : plan.state) {
    if (inputs.contains(state.input)) names.push_back(state.input);
  }
  return names;
}

NamedTensors CarriedState::complete(const Plan& plan, NamedTensors inputs) const {
  for (const StateTensor& state : plan.state) {
    if (inputs.contains(state.input)) continue;
    const Port& port = port_named(plan.inputs, state.input);
    const auto held = held_.find(state.input);
    if (held == held_.end()) {
      inputs.emplace(state.input, zeros_for(port));
      continue;
    }
    if (state.axis && held->second.entries > plan.cache_length) {
      fail(
          "the cache {} has {} slots for {} entries, so the oldest are lost; reset the state, fit with a larger "
          "--cache-length, or feed the caches yourself to go on without those entries",
          in_quotes(state.input), plan.cache_length, held->second.entries);
    }
    inputs.emplace(state.input, change_layout(held->second.tensor, Layout::onnx, port.layout));
  }
  return inputs;
}

void CarriedState::keep(const Plan& plan, const Strings& fed, const NamedTensors& outputs) {
  for (const StateTensor& state : plan.state) {
    Held& held = held_[state.input];
    held.tensor = change_layout(outputs.at(state.output), port_named(plan.outputs, state.output).layout, Layout::onnx);
    held.entries = (std::ranges::count(fed, state.input) > 0 ? 0 : held.entries) + state.added;
  }
}

}  // namespace onnxfit
