#include "rules/quantized_forms.hpp"

#include <algorithm>
#include <cmath>

#include "ir/copy.hpp"
#include "ops/infer.hpp"
#include "ops/quantized.hpp"
#include "quant/encoding.hpp"
#include "rewrite/quantized_groups.hpp"

namespace onnxfit {
namespace {

/// A bias's scale is a product that was rounded to float32.
constexpr double bias_scale_tolerance = 1e-6;

Value* add_constant(const Node& reader, const std::string& role, Tensor elements) {
  Graph& graph = reader.graph();
  return &graph.add_constant(graph.unique_name(reader.output()->name + "_" + role), std::move(elements));
}

/// A node to take the place of `node`, and to stand before it. It has no outputs yet.
Node& add_successor(Node& node, OpId op, std::vector<Value*> inputs, std::string_view rule) {
  Node& added = node.graph().add_node(op, std::move(inputs), &node);
  added.name = node.name;
  added.extra = node.extra;
  added.attributes = node.attributes;
  added.origin = node.origin;
  added.origin.merge({.rules = {rule}});
  return added;
}

void take_over(Value& old, Value& heir) {
  copy_description(old, heir);
  old.replace_uses_with(heir);
}

/// Puts an operator on codes in place of a group that has one QuantizeLinear for each result.
bool replace_group(Node& node, const QdqGroup& group, Node& added, const NodeTest& wanted) {
  Graph& graph = node.graph();
  for (const Node* quantize : group.quantizers) copy_description(*quantize->output(), added.add_output());
  if (!wanted(added)) {
    graph.erase(added);
    return false;
  }
  for (const Node* member : group.members()) added.origin.merge(member->origin);
  for (size_t i = 0; i < group.quantizers.size(); ++i) {
    take_over(*group.quantizers[i]->output(), *added.output(i));
    graph.erase(*group.quantizers[i]);
  }
  graph.erase(node);
  for (Node* dequantize : group.dequantizers) {
    if (dequantize && !dequantize->is_erased() && !dequantize->is_output_used(0))
      dequantize->graph().erase(*dequantize);
  }
  return true;
}

std::optional<QdqGroup> replaceable_group(const Node& node) {
  const auto has_one_reader = [](const Value* output) {
    return output && is_float(output->dtype()) && output->sole_consumer();
  };
  return std::ranges::all_of(node.outputs(), has_one_reader) ? qdq_group(node) : std::nullopt;
}

/// The axis of a product's second factor along which its scales may vary.
int64_t channel_axis(const Node& node) {
  return node.op == "Conv" || (node.op == "Gemm" && node.int_attr("transB") != 0) ? 0 : 1;
}

bool has_channel_scales(const Node& node, const Node& weights) {
  const Tensor* scales = weights.constant_input(1);
  const std::optional<int64_t> rank = weights.input(0)->rank();
  if (!scales || scales->rank() != 1 || scales->dtype() != DType::float32 || !rank) return false;
  if (bit_width(weights.input(0)->dtype()) != 8 || !is_integer(weights.input(0)->dtype())) return false;
  if (weights.int_attr("block_size", 0) != 0 || (node.op != "Conv" && *rank != 2)) return false;
  if (normal_axis(weights.int_attr("axis", 1), *rank) != channel_axis(node)) return false;
  if (!weights.input(2)) return true;
  if (!weights.constant_input(2)) return false;
  // ONNX Runtime's QLinearConv needs equal zero points.
  const Ints zero_points = weights.constant_input(2)->ints();
  return node.op != "Conv" || std::ranges::adjacent_find(zero_points, std::not_equal_to()) == zero_points.end();
}

/// A QLinear operator adds its bias to the integer sums, so the scale must be that of the sums.
bool is_integer_bias(const Node* bias, double input_scale, const Tensor& weight_scales) {
  if (!bias || bias->input(0)->dtype() != DType::int32 || bias->input(0)->rank() != 1) return false;
  if (!bias->constant_input(1) || (bias->input(2) && !bias->constant_input(2))) return false;
  if (bias->input(2) && std::ranges::any_of(bias->constant_input(2)->ints(), [](int64_t zero) { return zero != 0; }))
    return false;
  const std::vector<double> own = bias->constant_input(1)->doubles();
  const std::vector<double> factors = weight_scales.doubles();
  if (own.empty() || factors.empty() || bias->int_attr("block_size", 0) != 0) return false;
  for (size_t i = 0; i < std::max(own.size(), factors.size()); ++i) {
    const double scale = input_scale * factors[i % factors.size()];
    if (!(std::abs(own[i % own.size()] - scale) <= bias_scale_tolerance * scale)) return false;
  }
  return true;
}

bool has_qlinear_form(const Node& node, const QdqGroup& group) {
  const std::optional<Encoding> input = encoding_of(group.dequantizers[0]);
  if (!input || bit_width(input->type) != 8) return false;
  const auto is_like_input = [&](Node* quantizer) {
    const std::optional<Encoding> encoding = encoding_of(quantizer);
    return encoding && encoding->type == input->type;
  };
  if (!is_like_input(group.quantizers[0]) || node.is_any("Softmax Where")) return false;
  if (node.op == "AveragePool" && node.has_attr("dilations")) return false;
  if (!node.is_any("Conv Gemm MatMul")) return std::ranges::all_of(group.dequantizers, is_like_input);

  Node* weights = group.dequantizers[1];
  if (!weights || bit_width(weights->input(0)->dtype()) != 8) return false;
  if (input->type == DType::int8 && weights->input(0)->dtype() == DType::uint8) return false;
  if (!encoding_of(weights) && !has_channel_scales(node, *weights)) return false;
  if (!node.input(2)) return true;
  if (node.op == "Gemm" && node.float_attr("alpha") != node.float_attr("beta")) return false;
  return is_integer_bias(group.dequantizers[2], input->scale, *weights->constant_input(1));
}

std::vector<Value*> qlinear_inputs(const Node& node, const QdqGroup& group) {
  std::vector<Value*> inputs;
  const auto add_parameters = [&](const Node& quantizer, DType type) {
    const Tensor& scale = *quantizer.constant_input(1);
    Value* zero_point = quantizer.input(2);
    if (!zero_point) zero_point = add_constant(node, "zero", Tensor::from_ints(type, scale.dims(), Ints(scale.size())));
    inputs.insert(inputs.end(), {quantizer.input(1), zero_point});
  };
  const auto add_result = [&] { add_parameters(*group.quantizers[0], group.quantizers[0]->output()->dtype()); };
  const bool takes_bias = node.is_any("Conv Gemm");
  Value* bias = takes_bias && node.input(2) ? group.dequantizers[2]->input(0) : nullptr;
  if (node.op == "Concat") add_result();
  for (const Node* operand : std::span(group.dequantizers).first(takes_bias ? 2 : group.dequantizers.size())) {
    inputs.push_back(operand->input(0));
    add_parameters(*operand, operand->input(0)->dtype());
  }
  if (node.op == "Gemm") inputs.push_back(bias);
  if (node.op != "Concat") add_result();
  if (node.op == "Conv" && bias) inputs.push_back(bias);
  return inputs;
}

/// Pad's value or a bound of Clip.
bool is_scalar_operand(const Node& node, size_t slot) { return slot > 0 && node.op != "Concat"; }

}  // namespace

bool group_as_qlinear(Node& node, const NodeTest& wanted) {
  const OpId op = quantized_op_of(node.op);
  const std::optional<QdqGroup> group = op ? replaceable_group(node) : std::nullopt;
  if (!group || !has_qlinear_form(node, *group)) return false;
  Node& added = add_successor(node, op, qlinear_inputs(node, *group), group_as_qlinear_rule);
  added.attributes.erase("beta");
  if (node.op == "GlobalAveragePool") added.attributes.set({"channels_last", int64_t{0}});
  return replace_group(node, *group, added, wanted);
}

bool select_codes(Node& node, const NodeTest& wanted) {
  const std::vector<size_t> slots = selected_inputs(node);
  const std::optional<QdqGroup> group = slots.empty() ? std::nullopt : replaceable_group(node);
  const std::optional<Encoding> encoding = group ? encoding_of(group->dequantizers[0]) : std::nullopt;
  const auto is_alike = [&](Node* quantizer) { return encoding_of(quantizer) == encoding; };
  if (!encoding || !std::ranges::all_of(group->quantizers, is_alike)) return false;
  std::vector<Value*> inputs = node.inputs();
  for (const size_t slot : slots) {
    if (is_scalar_operand(node, slot) || !is_alike(group->dequantizers[slot])) return false;
    inputs[slot] = group->dequantizers[slot]->input(0);
  }
  return replace_group(node, *group, add_successor(node, node.op, std::move(inputs), select_codes_rule), wanted);
}

bool select_reals(Node& node, const NodeTest& wanted) {
  const std::vector<size_t> slots = selected_inputs(node);
  if (slots.empty() || !is_integer(node.input(0)->dtype()) || std::ranges::count(node.outputs(), nullptr) > 0)
    return false;
  const auto is_variable_scalar = [&](size_t slot) {
    return is_scalar_operand(node, slot) && node.input(slot) && !node.input(slot)->scalar();
  };
  Origin origin;
  const std::optional<Encoding> encoding = find_encoding(*node.input(0), origin);
  if (!encoding || std::ranges::any_of(slots, is_variable_scalar)) return false;
  origin = {.nodes = node.origin.nodes, .rules = {select_reals_rule}};

  Graph& graph = node.graph();
  std::vector<Value*> inputs = node.inputs();
  inputs.resize(std::max(inputs.size(), slots.back() + 1));
  std::vector<Node*> made;
  for (const size_t slot : slots) {
    if (is_scalar_operand(node, slot)) {
      const double code = inputs[slot] ? inputs[slot]->scalar().value_or(0) : 0;
      inputs[slot] = add_constant(node, "real", Tensor::scalar(DType::float32, encoding->real(code)));
    } else {
      inputs[slot] = &add_dequantize(*inputs[slot], *encoding, origin, &node);
      made.push_back(inputs[slot]->producer());
    }
  }
  Node& added = *made.emplace_back(&add_successor(node, node.op, std::move(inputs), select_reals_rule));
  for (const Value* output : node.outputs()) {
    Value& reals = added.add_output(graph.unique_name(output->name + "_real"));
    reals.type = {.dtype = DType::float32, .shape = output->type.shape};
  }
  infer(added);
  for (Value* reals : added.outputs()) made.push_back(add_quantize(*reals, *encoding, origin, &node).producer());
  if (!wanted(added)) {
    for (auto last = made.rbegin(); last != made.rend(); ++last) graph.erase(**last);
    return false;
  }
  for (size_t i = 0; i < node.outputs().size(); ++i)
    take_over(*node.output(i), *added.output(i)->sole_consumer()->output());
  graph.erase(node);
  return true;
}

bool restore_relu(Node& node, const NodeTest& wanted) {
  Graph& graph = node.graph();
  const std::vector<Value*> before = node.inputs();
  std::vector<Node*> made;
  for (size_t slot = 0; slot < before.size() && !wanted(node); ++slot) {
    Node* source = producing_dequantize(before[slot]);
    const std::optional<Encoding> encoding = encoding_of(source);
    if (!encoding || encoding->real(lowest_value(encoding->type)) != 0 || source->constant_input(0)) continue;
    const bool is_relu6 = std::abs(encoding->real(highest_value(encoding->type)) - 6) < encoding->scale / 4;
    std::vector<Value*> inputs = {before[slot]};
    for (const double bound : is_relu6 ? std::vector{0.0, 6.0} : std::vector<double>())
      inputs.push_back(add_constant(*source, "bound", Tensor::scalar(DType::float32, bound)));
    Node& relu = graph.add_node(is_relu6 ? OpId("Clip") : OpId("Relu"), std::move(inputs), &node);
    relu.name = graph.unique_name(before[slot]->name + "_" + relu.op.name());
    relu.origin = {.nodes = source->origin.nodes, .rules = {restore_relu_rule}};
    node.set_input(slot, &relu.add_output(graph.unique_name(relu.name + "_out")));
    infer(relu);
    Node* dequantize = quantize_again(*relu.output(), *source, &node).producer();
    made.insert(made.end(), {&relu, dequantize->input(0)->producer(), dequantize});
  }
  if (!made.empty() && wanted(node) && std::ranges::all_of(made, [&](const Node* added) { return wanted(*added); }))
    return true;
  node.set_inputs(before);
  for (auto last = made.rbegin(); last != made.rend(); ++last) graph.erase(**last);
  return false;
}

}  // namespace onnxfit
