#include "rewrite/exact_codes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "quant/encoding.hpp"
#include "quant/group.hpp"

namespace onnxfit {
namespace {

/// The codes and scales of weights in which each filter has one magnitude, as those of an average or a scaling have.
std::optional<std::pair<Tensor, Tensor>> exact_codes(const Tensor& weights) {
  // A power of two keeps the scale exact, and this one cannot saturate a sum of two products on x86.
  constexpr double code = 64;
  std::vector<double> codes = weights.doubles();
  std::vector<double> scales(weights.dims()[0], 1 / code);
  const size_t length = codes.size() / scales.size();
  for (size_t filter = 0; filter < scales.size(); ++filter) {
    const std::span elements = std::span(codes).subspan(filter * length, length);
    const double magnitude = std::abs(std::ranges::max(elements, {}, [](double w) { return std::abs(w); }));
    if (magnitude == 0) continue;
    if (!std::isnormal(static_cast<float>(magnitude / code))) return std::nullopt;
    scales[filter] = magnitude / code;
    for (double& element : elements) {
      if (element != 0 && std::abs(element) != magnitude) return std::nullopt;
      element /= scales[filter];
    }
  }
  return std::pair(Tensor::from_doubles(DType::int8, weights.dims(), codes),
                   Tensor::from_doubles(DType::float32, {std::ssize(scales)}, scales));
}

/// A runtime adds the bias in steps of the input's scale times the filter's, and holds those in 32 bits.
bool holds_bias(const Node& conv, const Tensor& weight_scales) {
  const std::optional<Encoding> input = encoding_of(conv.input(0)->producer());
  if (!input || !conv.input(2)) return input.has_value();
  const std::vector<double> scales = weight_scales.doubles();
  const std::vector<double> bias = conv.constant_input(2) ? conv.constant_input(2)->doubles() : std::vector<double>();
  return std::ranges::equal(bias, scales,
                            [&](double term, double scale) { return std::abs(term) < 0x1p30 * input->scale * scale; });
}

void quantize_filters(Node& node, const NodeTest& is_legal) {
  Value& weights = *node.input(1);
  const bool are_plain = weights.constant() && weights.dtype() == DType::float32 && weights.constant()->size() > 0;
  const auto exact = are_plain ? exact_codes(*weights.constant()) : std::nullopt;
  if (!exact || !holds_bias(node, exact->second)) return;
  Graph& graph = node.graph();
  const auto add = [&](std::string_view role, Tensor elements) {
    return &graph.add_constant(graph.unique_name(fmt::format("{}_{}", weights.name, role)), std::move(elements));
  };
  const auto& [codes, scales] = *exact;
  const Tensor zeros = Tensor::from_ints(DType::int8, scales.dims(), Ints(scales.size()));
  Node& dequantize =
      graph.add_node("DequantizeLinear", {add("codes", codes), add("scale", scales), add("zero_point", zeros)}, &node);
  dequantize.name = graph.unique_name(weights.name + "_DequantizeLinear");
  dequantize.attributes.set({"axis", int64_t{0}});
  dequantize.origin = node.origin;
  node.set_input(1, &dequantize.add_output(graph.unique_name(dequantize.name + "_out")));
  infer(dequantize);
  if (is_legal(dequantize) && is_legal(node)) return;
  node.set_input(1, &weights);
  graph.erase(dequantize);
}

/// The result is quantized, so its constant parts may as well be.
void quantize_blocks(Node& join, const NodeTest& is_legal) {
  const std::optional<Encoding> encoding = encoding_of(join.output()->sole_consumer());
  if (!encoding) return;
  Graph& graph = join.graph();
  const std::vector<Value*> before = join.inputs();
  std::vector<Node*> added;
  for (size_t slot = 0; slot < before.size(); ++slot) {
    const Tensor* block = before[slot]->dtype() == DType::float32 ? before[slot]->constant() : nullptr;
    std::vector<double> codes = block ? block->doubles() : std::vector<double>();
    if (codes.empty() || std::ranges::any_of(codes, [](double real) { return std::isnan(real); })) continue;
    for (double& element : codes) element = encoding->code(element);
    Value& stored = graph.add_constant(graph.unique_name(before[slot]->name + "_codes"),
                                       Tensor::from_doubles(encoding->type, block->dims(), codes));
    join.set_input(slot, &add_dequantize(stored, *encoding, join.origin, &join));
    added.push_back(join.input(slot)->producer());
  }
  if (added.empty()) return;
  if (is_legal(join) && std::ranges::all_of(added, [&](const Node* node) { return is_legal(*node); })) {
    // It is rounded now, and a name promises the same values.
    join.output()->name = graph.unique_name(join.output()->name);
    return;
  }
  join.set_inputs(before);
  for (Node* node : added) graph.erase(*node);
}

}  // namespace

void quantize_constants(Node& node, const NodeTest& is_legal) {
  if (has_all(node, Trait::join | Trait::movement) && is_only_quantized(*node.output()))
    quantize_blocks(node, is_legal);
  if (has(node, Trait::convolution) && !has(node, Trait::transposed) && is_quantized(node))
    quantize_filters(node, is_legal);
}

}  // namespace onnxfit
