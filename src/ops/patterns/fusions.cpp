#include "ops/patterns/fusions.hpp"

#include <algorithm>
#include <array>

#include "ops/geometry.hpp"
#include "ops/patterns/matcher.hpp"
#include "ops/ranges.hpp"

namespace onnxfit {
namespace {

using Fused = std::optional<FusedNode>;
using Operand = FusedNode::Operand;

Operand operand(const Value& value) { return {value.type, value.constant() ? value.known.optional() : std::nullopt}; }

/// A node whose result nothing reads is gone before the runtime fuses, as is a Reshape that is only on trial.
bool is_live(const Use& use) {
  const auto is_read = [](const Value* output) { return output && !output->uses().empty(); };
  return use.node->is_return() || std::ranges::any_of(use.node->outputs(), is_read);
}

/// A node that is fused must have one reader.
Matcher once(const Matcher& pattern) {
  return pattern.when([](const Value& value) { return std::ranges::count_if(value.uses(), is_live) <= 1; });
}

const Capture x, inner, scale, bias;

/// The Transpose that gives a matrix to products alone. It absorbs a Reshape that changes nothing.
const Node* transpose_before(const Value& matrix) {
  const auto multiplies = [](const Use& use) { return use.node->is_any("Gemm MatMul") || !is_live(use); };
  if (matrix.rank() != 2 || !std::ranges::all_of(matrix.uses(), multiplies)) return nullptr;
  const Node* view = matrix.produced_by("Reshape");
  const bool is_idle = view && view->input(0)->type.shape == matrix.type.shape;
  return (is_idle ? *view->input(0) : matrix).produced_by("Transpose");
}

/// A Gemm or MatMul as a Gemm that has absorbed the Transposes of its matrices.
FusedNode as_gemm(const Node& product) {
  FusedNode gemm{.op = "Gemm", .attributes = product.attributes, .result = product.output()->type};
  for (const std::string flag : {"transA", "transB"}) {
    const Value& matrix = *product.input(gemm.inputs.size());
    const Node* transpose = transpose_before(matrix);
    gemm.inputs.push_back(operand(transpose ? *transpose->input(0) : matrix));
    if (transpose) gemm.attributes.set({flag, 1 - product.int_attr(flag, 0)});
  }
  if (product.input(2)) gemm.inputs.push_back(operand(*product.input(2)));
  return gemm;
}

bool is_biased_gemm(const Match& m) {
  const Value& a = *m.node(inner).input(0);
  const Value& b = *m.node(inner).input(1);
  if (!is_float(a.dtype()) || !a.rank() || b.rank() != 2 || !m[bias]->rank()) return false;
  const Dim& columns = b.type.shape->back();
  const Shape& added = *m[bias]->type.shape;
  const bool is_row = added == Shape{columns};
  const bool is_matrix =
      a.rank() == 2 && added.size() == 2 && (added == Shape{1, columns} || added[0] == a.type.shape->front());
  return (is_row || is_matrix) && (a.rank() == 2 || a.dims());
}

FusedNode biased_gemm(const Node& matmul, const Value& added) {
  const Value& a = *matmul.input(0);
  FusedNode gemm = as_gemm(matmul);
  gemm.inputs.push_back(operand(added));
  if (a.rank() != 2) {
    const Dim rows = product(*a.type.shape, 0, *a.rank() - 1);
    gemm.inputs[0] = {.type = {.dtype = a.dtype(), .shape = Shape{rows, a.type.shape->back()}}};
    gemm.result.shape = Shape{rows, matmul.input(1)->type.shape->back()};
  }
  return gemm;
}

/// (A B)' = B' A'.
FusedNode transposed_gemm(const Node& gemm, const Type& result) {
  FusedNode swapped{.op = "Gemm", .attributes = gemm.attributes, .result = result};
  swapped.inputs = {operand(*gemm.input(1)), operand(*gemm.input(0))};
  swapped.attributes.set({"transA", 1 - gemm.int_attr("transB")});
  swapped.attributes.set({"transB", 1 - gemm.int_attr("transA")});
  return swapped;
}

Fused match_gemm(const Node& last, int opset) {
  static const Matcher sum = (once(inner(unary("MatMul", Matcher()))) + bias).when(is_biased_gemm);
  static const Matcher transposed = unary("Transpose", once(inner(unary("Gemm", Matcher()))));
  if (const Match m = sum.match(last.output())) return biased_gemm(m.node(inner), *m[bias]);
  if (const Match m = transposed.match(last.output()); m && opset >= 11 && !m.node(inner).input(2)) {
    return transposed_gemm(m.node(inner), last.output()->type);
  }
  const bool absorbs = last.op == "Gemm" && (transpose_before(*last.input(0)) || transpose_before(*last.input(1)));
  return absorbs ? as_gemm(last) : Fused();
}

Fused match_layer_norm(const Node& last, int opset) {
  static const Matcher variance = once(unary("ReduceMean", once(unary("Pow", Matcher()))));
  static const Matcher normal = (x - inner(unary("ReduceMean", x))) / once(unary("Sqrt", once(variance + Matcher())));
  static const Matcher pattern = once(once(normal) * scale) + bias;
  const Match m = pattern.match(last.output());
  if (!m || opset < 17 || m[scale]->rank() != 1 || m[bias]->rank() != 1) return {};
  if (!m[x]->rank() || reduced_axes(m.node(inner)) != Ints{*m[x]->rank() - 1}) return {};
  return FusedNode{"LayerNormalization", {operand(*m[x]), operand(*m[scale]), operand(*m[bias])}, {}, m[x]->type};
}

Fused match_space_to_depth(const Node& last, int /*opset*/) {
  static const Matcher quarter = once(unary("Slice", x)).when([](const Value& part) {
    const auto cuts = slice_axes(*part.producer());
    return cuts &&
           std::ranges::count_if(*cuts, [](const SliceAxis& cut) { return cut.axis >= 2 && cut.step == 2; }) == 2;
  });
  static const Matcher pattern("Concat", {quarter, quarter, quarter, quarter});
  const Match m = pattern.match(last.output());
  if (!m || last.input(4) || last.output()->rank() != 4 || normal_axis(last.int_attr("axis"), 4) != 1) return {};
  return FusedNode{"SpaceToDepth", {operand(*m[x])}, {{"blocksize", 2}}, last.output()->type};
}

/// What a Pad adds to the spatial axes, if that is only zeros.
std::optional<Ints> zero_margins(const Node& pad) {
  const std::optional<Ints> amounts = pad_amounts(pad);
  if (!amounts || pad.string_attr("mode") != "constant" || (pad.input(2) && pad.input(2)->scalar() != 0)) return {};
  Ints margins;
  for (size_t i = 0; i < amounts->size(); ++i) {
    const bool is_spatial = i % (amounts->size() / 2) >= 2;
    if (is_spatial ? (*amounts)[i] < 0 : (*amounts)[i] != 0) return {};
    if (is_spatial) margins.push_back((*amounts)[i]);
  }
  return margins;
}

Fused match_padded_pool(const Node& last, int /*opset*/) {
  static const Matcher pattern = unary("AveragePool MaxPool", once(inner(unary("Pad", x))));
  const Match m = pattern.match(last.output());
  std::optional<Ints> pads = m ? zero_margins(m.node(inner)) : std::nullopt;
  if (!pads || last.output(1) || last.string_attr("auto_pad") != "NOTSET") return {};
  const Ints own = last.ints_attr("pads", Ints(pads->size()));
  const bool averages = last.op == "AveragePool";
  const bool is_padded = std::ranges::any_of(own, [](int64_t amount) { return amount != 0; });
  if (own.size() != pads->size() || (averages && is_padded && last.int_attr("count_include_pad") == 0)) return {};

  std::ranges::transform(*pads, own, pads->begin(), std::plus());
  FusedNode pool{last.op, {operand(*m[x])}, last.attributes, last.output()->type};
  pool.attributes.set({"pads", *pads});
  if (averages) pool.attributes.set({"count_include_pad", 1});
  if (!averages && range_of(*m[x]).low < 0) pool.difference = "the Pad's zeros no longer count";
  return pool;
}

Fused match_relu_clip(const Node& last, int /*opset*/) {
  static const Matcher pattern = unary("Clip", once(unary("Relu", x)));
  const Match m = pattern.match(last.output());
  if (!m || (last.input(1) && last.input(1)->scalar().value_or(0) >= 0)) return {};
  const DType type = last.output()->dtype();
  const Operand zero = {{.dtype = type, .shape = Shape()}, Tensor::scalar(type, 0)};
  FusedNode clip{.op = "Clip", .inputs = {operand(*m[x]), zero}, .result = last.output()->type};
  if (last.input(2)) clip.inputs.push_back(operand(*last.input(2)));
  return clip;
}

constexpr std::array fusions = std::to_array<Fusion>({
    {"gemm", match_gemm},
    {"layer_norm", match_layer_norm},
    {"padded_pool", match_padded_pool},
    {"relu_clip", match_relu_clip},
    {"space_to_depth", match_space_to_depth},
});

}  // namespace

const Node& FusedNode::add_to(Graph& graph) const {
  std::vector<Value*> values;
  values.reserve(inputs.size());
  for (const Operand& input : inputs) {
    values.push_back(input.elements ? &graph.add_constant({}, *input.elements) : &graph.add_input({}, input.type));
  }
  Node& node = graph.add_node(op, std::move(values));
  node.attributes = attributes;
  node.add_output().type = result;
  graph.add_output(*node.output());
  return node;
}

std::span<const Fusion> known_fusions() { return fusions; }

}  // namespace onnxfit
