#include "runtime/pipeline_frame.hpp"

#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "partition/layout.hpp"
#include "runtime/pipeline_stage.hpp"

namespace onnxfit {
namespace {

/// Data for the original model may still hold an input that was pinned, as long as it agrees.
void check_pinned(const std::string& name, const Tensor& tensor, const PinnedNumbers& pinned) {
  if (is_arithmetic(tensor.dtype()) && (pinned.size() == 1 || std::ssize(pinned) == tensor.size())) {
    PinnedNumbers expected = pinned;
    if (is_float(tensor.dtype())) {
      const std::vector<double> unrounded(pinned.begin(), pinned.end());
      expected = pinned_numbers(Tensor::from_doubles(tensor.dtype(), {std::ssize(pinned)}, unrounded));
    }
    size_t i = 0;
    if (std::ranges::all_of(pinned_numbers(tensor),
                            [&](PinnedNumber x) { return x == expected[i++ % expected.size()]; }))
      return;
  }
  fail("the input {} was pinned to another value when the model was fitted; leave it out, or fit again",
       in_quotes(name));
}

void check_names(const Plan& plan, const NamedTensors& inputs) {
  Strings names;
  for (const Port& port : plan.inputs) names.push_back(port.name);
  for (const Port& port : plan.optional_inputs) names.push_back(port.name);
  const std::set<std::string_view> known(names.begin(), names.end());
  for (const auto& [name, tensor] : inputs) {
    if (known.contains(name)) continue;
    if (std::ranges::count(plan.pinned_defaults, name) > 0) {
      fail("the input {} was fixed at its default value, as the target needs; leave it out, or fit again with --value",
           in_quotes(name));
    }
    const auto pinned = plan.pinned_values.find(name);
    if (pinned == plan.pinned_values.end()) {
      fail("the model has no input {}, only {}{}", in_quotes(name), names.empty() ? "constants" : quoted_list(names),
           did_you_mean(name, names));
    }
    check_pinned(name, tensor, pinned->second);
  }
}

/// Sizes of one name need not be equal: exporters give one name to unequal sizes, and ONNX Runtime runs those.
void check_type(const Port& port, const Tensor& tensor) {
  if (types_agree(port.type, type_of(tensor))) return;
  fail("the input {} is {}, but must be {}", in_quotes(port.name), type_of(tensor).text(), printable(port.type.text()));
}

/// The further entries in which `Session::run` gives an output that is no tensor.
template <typename Map>
Map parts_of(const std::string& name, const Map& all) {
  return {all.lower_bound(name + '.'), all.lower_bound(name + static_cast<char>('.' + 1))};
}

}  // namespace

Frame::Frame(const Plan& plan, const NamedTensors& defaults, const NamedTensors& inputs) : plan_(&plan) {
  check_names(plan, inputs);
  for (const Port& port : plan.inputs) {
    const auto found = inputs.find(port.name);
    if (found == inputs.end()) fail("the input {} ({}) is missing", in_quotes(port.name), printable(port.type.text()));
    check_type(port, found->second);
  }
  give(plan.inputs, inputs);
  for (const Port& port : plan.optional_inputs) {
    const NamedTensors& source = inputs.contains(port.name) ? inputs : defaults;
    // No stage has the default of an input that none reads.
    if (!source.contains(port.name)) continue;
    check_type(port, source.at(port.name));
    give({port}, source);
  }
}

NamedTensors Frame::take(const std::vector<Port>& ports) const {
  NamedTensors tensors;
  for (const Port& port : ports) {
    const Held& held = held_.at(port.name);
    tensors.emplace(port.name, change_layout(held.tensor, held.layout, port.layout));
    if (port.type.opaque.empty()) continue;
    for (const auto& [name, part] : parts_of(port.name, held_)) tensors.emplace(name, part.tensor);
  }
  return tensors;
}

void Frame::give(const std::vector<Port>& ports, const NamedTensors& tensors) {
  for (const Port& port : ports) {
    held_.insert_or_assign(port.name, Held{tensors.at(port.name), port.layout});
    if (port.type.opaque.empty()) continue;
    for (const auto& [name, part] : parts_of(port.name, tensors)) held_.emplace(name, Held{part, Layout::onnx});
  }
}

void Frame::drop(const Strings& names) {
  for (const std::string& name : names) held_.erase(name);
}

}  // namespace onnxfit
