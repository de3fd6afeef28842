#include "ops/contrib.hpp"

#include <algorithm>
#include <string_view>
#include <vector>

#include "base/fail.hpp"
#include "ir/graph.hpp"
#include "ops/infer.hpp"
#include "ops/operands.hpp"

namespace onnxfit {
namespace {

using Types = std::vector<Type>;

Type input_type(const Node& node, size_t slot) { return node.input(slot) ? node.input(slot)->type : Type(); }

Type with_dtype(Type type, DType dtype) {
  type.dtype = dtype;
  return type;
}

bool has_rank(const Type& type, size_t rank) { return type.shape && type.shape->size() == rank; }

/// What a standard operator makes of float tensors of these shapes, with the elements of the first.
Type like_standard(OpId op, const Types& operands, const Attributes& attributes = {}) {
  if (operands.empty()) return {};
  if (!std::ranges::all_of(operands, [](const Type& type) { return type.shape.has_value(); }))
    return {operands[0].dtype};
  Graph scratch;
  std::vector<Value*> inputs;
  for (const Type& type : operands) inputs.push_back(&scratch.add_input({}, with_dtype(type, DType::float32)));
  Node& node = scratch.add_node(op, inputs);
  for (const Attribute& attribute : attributes) {
    if (!attribute.name.starts_with("activation") && attribute.name != "channels_last") node.attributes.set(attribute);
  }
  node.add_output();
  infer(node);
  return with_dtype(node.output()->type, operands[0].dtype);
}

Type moved(Type type, int64_t from, int64_t to) {
  if (!type.shape || type.shape->size() < 2) return type;
  Shape& shape = *type.shape;
  const int64_t rank = std::ssize(shape);
  const Dim size = shape[normal_axis(from, rank)];
  shape.erase(shape.begin() + normal_axis(from, rank));
  shape.insert(shape.begin() + normal_axis(to, rank), size);
  return type;
}

Type with_last(Type type, const Dim& size) {
  if (type.shape && !type.shape->empty()) type.shape->back() = size;
  return type;
}

Type fused_matmul(const Node& node) {
  Types operands;
  for (const std::string letter : {"A", "B"}) {
    Type type = input_type(node, operands.size());
    if (node.int_attr("transBatch" + letter, 0) != 0) type = moved(type, 0, -2);
    operands.push_back(node.int_attr("trans" + letter, 0) != 0 ? moved(type, -1, -2) : type);
  }
  return like_standard("MatMul", operands);
}

Type quantized_pool(const Node& node, OpId op) {
  const Type x = input_type(node, 0);
  if (node.int_attr("channels_last", 0) == 0) return like_standard(op, {x}, node.attributes);
  return moved(like_standard(op, {moved(x, -1, 1)}, node.attributes), 1, -1);
}

Types embed_layer_norm(const Node& node) {
  const Type ids = input_type(node, 0);
  const Type words = input_type(node, 2);
  if (!has_rank(ids, 2) || !has_rank(words, 2)) return {};
  const Type y{words.dtype, Shape{(*ids.shape)[0], (*ids.shape)[1], (*words.shape)[1]}};
  return {y, {DType::int32, Shape{(*ids.shape)[0]}}, y};
}

/// The cache of keys or values after this step: [batch, heads, past + new, size].
Type cache_type(const Type& fresh, const Type& past, int64_t heads) {
  if (has_rank(fresh, 4) && !past.shape) return fresh;
  if (!has_rank(fresh, 3) || heads <= 0 || (past.dtype != DType::undefined && !has_rank(past, 4))) return {fresh.dtype};
  const Shape& shape = *fresh.shape;
  return {fresh.dtype,
          Shape{shape[0], heads, past.shape ? (*past.shape)[2] + shape[1] : shape[1], floor_div(shape[2], heads)}};
}

Types attention(const Node& node) {
  const Type weights = input_type(node, 1);
  if (!has_rank(weights, 2)) return {};
  const Ints sizes = node.ints_attr("qkv_hidden_sizes");
  const Type y = with_last(input_type(node, 0), sizes.empty() ? floor_div(weights.shape->back(), 3) : sizes.back());
  if (node.int_attr("past_present_share_buffer", 0) != 0) return {y, input_type(node, 4)};
  Type past = input_type(node, 4);
  if (has_rank(past, 5)) past.shape->erase(past.shape->begin());
  Type present = cache_type(y, past, node.int_attr("num_heads", 0));
  if (present.shape) present.shape->insert(present.shape->begin(), 2);
  return {y, present};
}

Types multi_head_attention(const Node& node) {
  const Type value = input_type(node, 2);
  const int64_t heads = node.int_attr("num_heads", 0);
  if (!has_rank(input_type(node, 0), 3) || !(has_rank(value, 3) || has_rank(value, 4)) || node.input(8)) return {};
  return {with_last(input_type(node, 0), value.shape->back() * (has_rank(value, 4) ? heads : 1)),
          cache_type(input_type(node, 1), input_type(node, 6), heads), cache_type(value, input_type(node, 7), heads)};
}

/// The cache grows to total_sequence_length, unless it is longer already.
Dim grouped_cache_length(const Node& node, const Dim& fresh) {
  if (!node.input(3)) return fresh;
  const Type past = input_type(node, 3);
  const std::optional<Shape> total = known_dims(node.input(6));
  if (!has_rank(past, 4) || !total || total->size() != 1) return Dim::unknown();
  const Dim growth = total->front() - (*past.shape)[2];
  if (growth.is_static() && growth.value() < 0) return (*past.shape)[2];
  return growth.is_static() || growth == fresh ? total->front() : Dim::unknown();
}

Types group_query_attention(const Node& node) {
  const Type query = input_type(node, 0);
  const int64_t heads = node.int_attr("num_heads", 0);
  const int64_t key_heads = node.int_attr("kv_num_heads", 0);
  if (!has_rank(query, 3) || heads <= 0 || key_heads <= 0 || std::max(heads, key_heads) > INT32_MAX) return {};
  const Shape& shape = *query.shape;
  const Dim size = floor_div(shape[2], node.input(1) ? heads : heads + (2 * key_heads));
  const Type past = input_type(node, 3);
  const Type cache{
      node.input(3) ? past.dtype : query.dtype,
      Shape{shape[0], key_heads, grouped_cache_length(node, shape[1]), has_rank(past, 4) ? past.shape->back() : size}};
  return {with_last(query, size * heads), cache, cache};
}

Types quantized_types(const Node& node, std::string_view op) {
  const auto in = [&](size_t slot) { return input_type(node, slot); };
  if ((op == "QuantizeLinear" || op == "DequantizeLinear") && (!node.input(0) || !node.input(1) || !node.output()))
    fail("it needs data, a scale and an output");
  if (op == "QuantizeLinear") return {with_dtype(in(0), node.input(2) ? in(2).dtype : DType::uint8)};
  if (op == "DequantizeLinear") return {with_dtype(in(0), in(1).dtype)};
  if (op == "QLinearSigmoid" || op == "QLinearLeakyRelu" || op == "QLinearSoftmax") return {in(0)};
  if (op == "QLinearAdd" || op == "QLinearMul") return {like_standard("Add", {in(0), in(3)})};
  if (op == "QLinearWhere") return {like_standard("Sum", {in(1), in(4), in(0)})};
  if (op == "QLinearAveragePool") return {quantized_pool(node, "AveragePool")};
  if (op == "QLinearGlobalAveragePool") return {quantized_pool(node, "GlobalAveragePool")};
  if (op == "QGemm") {
    return {with_dtype(like_standard("Gemm", {in(0), in(3)}, node.attributes),
                       node.input(8) ? in(8).dtype : DType::float32)};
  }
  if (op == "DynamicQuantizeMatMul") return {like_standard("MatMul", {in(0), in(1)})};
  if (op == "MatMulIntegerToFloat") return {with_dtype(like_standard("MatMul", {in(0), in(1)}), in(2).dtype)};
  if (op == "MatMulNBits") return {with_last(in(0), node.int_attr("N"))};
  if (op != "QLinearConcat") return {};
  Types parts;
  for (size_t slot = 2; slot < node.inputs().size(); slot += 3) parts.push_back(in(slot));
  return {like_standard("Concat", parts, node.attributes)};
}

/// A type without elements stands for an output that is not described.
Types output_types(const Node& node) {
  const Type x = input_type(node, 0);
  if (node.op == "SimplifiedLayerNormalization") return {x};
  if (node.op.domain() != "com.microsoft") return {};
  const std::string_view op = node.op.type();
  if (op == "Gelu" || op == "FastGelu" || op == "BiasGelu" || op == "QuickGelu" || op == "RotaryEmbedding") return {x};
  if (op == "SkipLayerNormalization" || op == "SkipSimplifiedLayerNormalization") return {x, {}, {}, x};
  if (op == "FusedConv") return {like_standard("Conv", {x, input_type(node, 1)}, node.attributes)};
  if (op == "FusedGemm") return {like_standard("Gemm", {x, input_type(node, 1)}, node.attributes)};
  if (op == "FusedMatMul" || op == "TransposeMatMul") return {fused_matmul(node)};
  if (op == "EmbedLayerNormalization") return embed_layer_norm(node);
  if (op == "Attention") return attention(node);
  if (op == "MultiHeadAttention") return multi_head_attention(node);
  if (op == "GroupQueryAttention") return group_query_attention(node);
  return quantized_types(node, op);
}

}  // namespace

bool infer_contrib(Node& node) {
  const Types types = output_types(node);
  for (size_t slot = 0; slot < types.size(); ++slot) {
    Value* output = node.output(slot);
    if (!output || types[slot].dtype == DType::undefined) continue;
    // A shape that the file declares is better than none.
    output->type.dtype = types[slot].dtype;
    if (types[slot].shape) output->type.shape = types[slot].shape;
  }
  return !types.empty();
}

}  // namespace onnxfit
