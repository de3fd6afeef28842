#include "target/fusions.hpp"

#include <algorithm>
#include <array>

#include "ops/geometry.hpp"
#include "ops/ranges.hpp"

namespace onnxfit {
namespace {

using Match = std::optional<FusedNode>;
using Operand = FusedNode::Operand;

Operand operand(const Value& value) { return {value.type, value.constant() ? value.known.optional() : std::nullopt}; }

/// A node whose result nothing reads is gone before the runtime fuses, as is a Reshape that is only on trial.
bool is_live(const Use& use) {
  const auto is_read = [](const Value* output) { return output && !output->uses().empty(); };
  return use.node->is_return() || std::ranges::any_of(use.node->outputs(), is_read);
}

/// The producer, if it is this operator and its result has one reader.
const Node* sole_producer(const Value* value, OpId op) {
  const Node* producer = value ? value->produced_by(op) : nullptr;
  return producer && std::ranges::count_if(value->uses(), is_live) <= 1 ? producer : nullptr;
}

/// One operand of a binary node, by its producer, and the other operand.
struct Sides {
  const Node* producer = nullptr;
  const Value* other = nullptr;
};

Sides side_from(const Node* node, OpId op) {
  for (size_t slot = 0; node && slot < 2; ++slot) {
    if (const Node* producer = sole_producer(node->input(slot), op)) return {producer, node->input(1 - slot)};
  }
  return {};
}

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

Match gemm_from_sum(const Node& matmul, const Value& bias) {
  const Value& a = *matmul.input(0);
  const Value& b = *matmul.input(1);
  if (!is_float(a.dtype()) || !a.rank() || b.rank() != 2 || !bias.rank()) return {};
  const Dim& columns = b.type.shape->back();
  const Shape& added = *bias.type.shape;
  const bool is_row = added == Shape{columns};
  const bool is_matrix =
      a.rank() == 2 && added.size() == 2 && (added == Shape{1, columns} || added[0] == a.type.shape->front());
  if ((!is_row && !is_matrix) || (a.rank() != 2 && !a.dims())) return {};

  FusedNode gemm = as_gemm(matmul);
  gemm.inputs.push_back(operand(bias));
  if (a.rank() != 2) {
    const Dim rows = product(*a.type.shape, 0, *a.rank() - 1);
    gemm.inputs[0] = {.type = {.dtype = a.dtype(), .shape = Shape{rows, a.type.shape->back()}}};
    gemm.result.shape = Shape{rows, columns};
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

Match match_gemm(const Node& last, int opset) {
  if (last.op == "Add") {
    for (size_t slot = 0; slot < 2; ++slot) {
      const Node* matmul = sole_producer(last.input(slot), "MatMul");
      if (Match gemm = matmul ? gemm_from_sum(*matmul, *last.input(1 - slot)) : Match()) return gemm;
    }
  } else if (last.op == "Gemm") {
    if (transpose_before(*last.input(0)) || transpose_before(*last.input(1))) return as_gemm(last);
  } else if (last.op == "Transpose" && opset >= 11) {
    const Node* gemm = sole_producer(last.input(0), "Gemm");
    if (gemm && !gemm->input(2)) return transposed_gemm(*gemm, last.output()->type);
  }
  return {};
}

/// x, for (x - Mean(x)) / Sqrt(Mean(Pow(...)) + epsilon) along the last axis.
const Value* normalized_by(const Node& quotient) {
  const Node* centre = quotient.input(0)->produced_by("Sub");
  const Node* root = sole_producer(quotient.input(1), "Sqrt");
  const Node* variance = side_from(root ? sole_producer(root->input(0), "Add") : nullptr, "ReduceMean").producer;
  if (!centre || !variance || !sole_producer(variance->input(0), "Pow")) return nullptr;
  const Value* x = centre->input(0);
  const Node* mean = centre->input(1)->produced_by("ReduceMean");
  return mean && mean->input(0) == x && x->rank() && reduced_axes(*mean) == Ints{*x->rank() - 1} ? x : nullptr;
}

Match match_layer_norm(const Node& last, int opset) {
  if (last.op != "Add" || opset < 17) return {};
  const auto [scaled, bias] = side_from(&last, "Mul");
  const auto [quotient, scale] = side_from(scaled, "Div");
  const Value* x = quotient ? normalized_by(*quotient) : nullptr;
  if (!x || scale->rank() != 1 || bias->rank() != 1) return {};
  return FusedNode{
      .op = "LayerNormalization", .inputs = {operand(*x), operand(*scale), operand(*bias)}, .result = x->type};
}

Match match_space_to_depth(const Node& last, int /*opset*/) {
  if (last.op != "Concat" || last.inputs().size() != 4 || last.output()->rank() != 4) return {};
  const auto halves = [](const SliceAxis& cut) { return cut.axis >= 2 && cut.step == 2; };
  const Value* image = nullptr;
  for (const Value* part : last.inputs()) {
    const Node* slice = sole_producer(part, "Slice");
    const auto cuts = slice ? slice_axes(*slice) : std::nullopt;
    if (!cuts || std::ranges::count_if(*cuts, halves) != 2 || (image && slice->input(0) != image)) return {};
    image = slice->input(0);
  }
  if (normal_axis(last.int_attr("axis"), 4) != 1) return {};
  return FusedNode{.op = "SpaceToDepth",
                   .inputs = {operand(*image)},
                   .attributes = {{"blocksize", 2}},
                   .result = last.output()->type};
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

Match match_padded_pool(const Node& last, int /*opset*/) {
  const Node* pad = last.is_any("AveragePool MaxPool") ? sole_producer(last.input(0), "Pad") : nullptr;
  std::optional<Ints> pads = pad ? zero_margins(*pad) : std::nullopt;
  if (!pads || last.output(1) || last.string_attr("auto_pad") != "NOTSET") return {};
  const Ints own = last.ints_attr("pads", Ints(pads->size()));
  const bool averages = last.op == "AveragePool";
  const bool is_padded = std::ranges::any_of(own, [](int64_t amount) { return amount != 0; });
  if (own.size() != pads->size() || (averages && is_padded && last.int_attr("count_include_pad") == 0)) return {};

  std::ranges::transform(*pads, own, pads->begin(), std::plus());
  FusedNode pool{
      .op = last.op, .inputs = {operand(*pad->input(0))}, .attributes = last.attributes, .result = last.output()->type};
  pool.attributes.set({"pads", *pads});
  if (averages) pool.attributes.set({"count_include_pad", 1});
  if (!averages && range_of(*pad->input(0)).low < 0) pool.difference = "the Pad's zeros no longer count";
  return pool;
}

Match match_relu_clip(const Node& last, int /*opset*/) {
  const Node* relu = last.op == "Clip" ? sole_producer(last.input(0), "Relu") : nullptr;
  if (!relu || (last.input(1) && last.input(1)->scalar().value_or(0) >= 0)) return {};
  const DType type = last.output()->dtype();
  const Operand zero = {{.dtype = type, .shape = Shape()}, Tensor::scalar(type, 0)};
  FusedNode clip{.op = "Clip", .inputs = {operand(*relu->input(0)), zero}, .result = last.output()->type};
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
