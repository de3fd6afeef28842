#include "ir/schema.hpp"

#include <algorithm>
#include <array>

namespace onnxfit {
namespace {

std::span<const Schema> versions_of(OpId op) {
  static const auto by_op = [] {
    std::array<std::span<const Schema>, OpId::known_count> table;
    for (const Schema& schema : all_schemas()) {
      std::span<const Schema>& versions = table[schema.op.index()];
      versions = {versions.empty() ? &schema : versions.data(), versions.size() + 1};
    }
    return table;
  }();
  return op.index() < by_op.size() ? by_op[op.index()] : std::span<const Schema>();
}

const Schema::Parameter* parameter_at(std::span<const Schema::Parameter> parameters, size_t slot) {
  if (slot < parameters.size()) return &parameters[slot];
  const bool open_ended = !parameters.empty() && parameters.back().arity == Schema::Parameter::Arity::variadic;
  return open_ended ? &parameters.back() : nullptr;
}

}  // namespace

const Schema::AttributeSpec* Schema::attribute(std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &AttributeSpec::name);
  return found == attributes.end() ? nullptr : &*found;
}

const Schema::Parameter* Schema::input(size_t slot) const { return parameter_at(inputs, slot); }
const Schema::Parameter* Schema::output(size_t slot) const { return parameter_at(outputs, slot); }

const Schema* find_schema(OpId op, int opset) {
  const Schema* in_force = nullptr;
  for (const Schema& schema : versions_of(op)) {
    if (schema.since <= opset) in_force = &schema;
  }
  return in_force;
}

const Schema* newest_schema(OpId op) {
  const std::span<const Schema> versions = versions_of(op);
  return versions.empty() ? nullptr : &versions.back();
}

int64_t ir_version_for(int opset) {
  // The first opset of IR versions 4, 5, 6 and so on.
  constexpr std::array first_opsets = {9, 10, 11, 12, 15, 19, 21, 23, 24, 25};
  return 3 + std::ranges::count_if(first_opsets, [&](int first) { return first <= opset; });
}

}  // namespace onnxfit
