#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ir/schema.hpp"
#include "ops/op_info.hpp"
#include "ops/opsets/export.hpp"

namespace onnxfit {
namespace {

bool needs_restating(const Node& node, int opset) {
  const History& history = info_of(node).history;
  return history.restate && opset < history.restate_before;
}

void move_inputs_to_attributes(Speller& s) {
  using Kind = MovedAttribute::Kind;
  for (const MovedAttribute& moved : op_table()[s.out.op].history.moved) {
    if (s.opset >= moved.since || moved.slot >= s.out.inputs.size() || !s.input(moved.slot).present()) continue;
    const Tensor* tensor = s.input(moved.slot).constant();
    const std::string name(moved.name);
    if (!tensor || !is_arithmetic(tensor->dtype())) {
      s.needs(moved.since, fmt::format("a run-time value for {}", name));
    } else if (moved.kind == Kind::int_list) {
      if (tensor->size() > 0 || s.node.op == "Pad") s.out.attributes.set({name, tensor->ints()});
    } else if (moved.kind == Kind::float_list) {
      s.out.attributes.set({name, tensor->floats()});
    } else if (tensor->size() > 0 && (moved.kind == Kind::int_scalar || moved.kind == Kind::int_as_list)) {
      s.out.attributes.set({name, tensor->ints()[0]});
    } else if (tensor->size() > 0) {
      const double number = tensor->doubles()[0];
      if (static_cast<float>(number) != number && !std::isnan(number)) s.needs(moved.since, "a float64 " + name);
      s.out.attributes.set({name, number});
    }
    s.input(moved.slot) = {};
  }
}

void make_axes_positive(Speller& s) {
  const Value* ranked = s.node.op == "Unsqueeze" ? s.node.output() : s.node.input(0);
  const auto positive = [&](int64_t axis) {
    // Runtimes read -1 at any opset, and old exporters wrote it.
    return axis < 0 && ranked && ranked->rank() ? axis + *ranked->rank() : axis;
  };
  if (s.node.op == "OneHot") return;
  if (const auto* axis = std::get_if<int64_t>(s.out.attributes.find("axis")))
    s.out.attributes.set({"axis", positive(*axis)});
  if (const auto* listed = std::get_if<Ints>(s.out.attributes.find("axes"))) {
    Ints axes = *listed;
    std::ranges::transform(axes, axes.begin(), positive);
    s.out.attributes.set({"axes", axes});
  }
}

/// The first later opset whose schema passes `test`, for messages.
template <typename Test>
void needs_schema(Speller& s, std::string_view what, const Test& test) {
  for (int opset = s.opset + 1; opset <= newest_opset(); ++opset) {
    const Schema* schema = find_schema(s.node.op, opset);
    if (schema && !schema->deprecated && test(*schema)) return s.needs(opset, what);
  }
  if (s.out.fault.empty()) s.out.fault = fmt::format("{} is in no opset", what);
}

bool is_default(const Speller& s, const Attribute& attribute) {
  const Schema::AttributeSpec& spec = *newest_schema(s.node.op)->attribute(attribute.name);
  if (const auto* number = std::get_if<int64_t>(&attribute.value))
    return spec.has_default && spec.default_number == static_cast<double>(*number);
  if (const auto* number = std::get_if<float>(&attribute.value))
    return spec.has_default && spec.default_number == *number;
  if (const auto* text = std::get_if<std::string>(&attribute.value))
    return spec.has_default && spec.default_text == *text;
  const auto* list = std::get_if<Ints>(&attribute.value);
  return list && attribute.name == "dilations" && std::ranges::count(*list, 1) == std::ssize(*list);
}

void check_operand(Speller& s, size_t slot, DType dtype, bool is_input, const Schema& schema) {
  const auto takes = [&](const Schema& version) {
    const Schema::Parameter* parameter = is_input ? version.input(slot) : version.output(slot);
    return parameter && (dtype == DType::undefined || parameter->allows(dtype));
  };
  if (takes(schema)) return;
  needs_schema(s, fmt::format("{} with {} as {} {}", s.node.op, dtype_name(dtype), is_input ? "input" : "output", slot),
               takes);
}

void check_against_schema(Speller& s) {
  const Schema* schema = find_schema(s.out.op, s.opset);
  if (!schema || schema->deprecated) return needs_schema(s, s.node.op.name(), [](const Schema&) { return true; });

  for (const Attribute& attribute : s.node.attributes) {
    const std::string& name = attribute.name;
    if (!s.out.attributes.find(name) || schema->attribute(name) || !newest_schema(s.node.op)->attribute(name)) continue;
    if (!is_default(s, attribute))
      needs_schema(s, name, [&](const Schema& version) { return version.attribute(name) != nullptr; });
    s.out.attributes.erase(name);
  }
  for (size_t slot = 0; slot < s.out.inputs.size(); ++slot) {
    const Spelling::Operand& operand = s.out.inputs[slot];
    if (operand.present())
      check_operand(s, slot, operand.made ? operand.made->dtype() : operand.value->dtype(), true, *schema);
  }
  for (size_t slot = 0; slot < s.node.outputs().size(); ++slot) {
    if (s.node.output(slot)) check_operand(s, slot, s.node.output(slot)->dtype(), false, *schema);
  }
}

/// A quick yes for the common case, in which the opset's schema takes the node as it stands.
bool is_plainly_writable(const Node& node, int opset) {
  const Schema* schema = find_schema(node.op, opset);
  if (!schema || schema->deprecated || needs_restating(node, opset)) return false;
  for (const Attribute& attribute : node.attributes) {
    if (!schema->attribute(attribute.name)) return false;
  }
  const auto takes = [](const Schema::Parameter* parameter, const Value* value) {
    return !value || (parameter && parameter->allows(value->dtype()));
  };
  // An operand that was an attribute at this opset has no parameter.
  for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
    if (!takes(schema->input(slot), node.input(slot))) return false;
  }
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
    if (!takes(schema->output(slot), node.output(slot))) return false;
  }
  return true;
}

}  // namespace

void Speller::needs(int since, std::string_view what) {
  if (opset < since && out.fault.empty()) out.fault = fmt::format("{} needs opset {}", what, since);
}

Spelling::Operand& Speller::input(size_t slot) {
  if (slot >= out.inputs.size()) out.inputs.resize(slot + 1);
  return out.inputs[slot];
}

void Speller::make_positive(size_t slot, std::optional<int64_t> size) {
  const Tensor* listed = input(slot).constant();
  Ints values = listed ? listed->ints() : Ints();
  if (std::ranges::none_of(values, [](int64_t value) { return value < 0; })) return;
  if (!size) return needs(counts_from_the_end, "a negative axis");
  for (int64_t& value : values) value += value < 0 ? *size : 0;
  input(slot) = {.made = Tensor::from_ints(listed->dtype(), listed->dims(), values)};
}

Spelling spell(const Node& node, int opset) {
  Speller s{node, opset, {.op = node.op, .attributes = node.attributes}};
  for (Value* input : node.inputs()) s.out.inputs.push_back({input});
  if (!node.op.domain().empty() || !newest_schema(node.op)) return std::move(s.out);
  s.out.op = op_at_opset(node, opset);
  if (needs_restating(node, opset)) info_of(node).history.restate(s);
  move_inputs_to_attributes(s);
  if (opset < counts_from_the_end) make_axes_positive(s);
  while (!s.out.inputs.empty() && !s.out.inputs.back().present()) s.out.inputs.pop_back();
  check_against_schema(s);
  return std::move(s.out);
}

std::optional<std::string> why_not_at_opset(const Node& node, int opset) {
  if (is_plainly_writable(node, opset)) return std::nullopt;
  std::string fault = spell(node, opset).fault;
  return fault.empty() ? std::nullopt : std::optional(std::move(fault));
}

}  // namespace onnxfit
