// ONNX Runtime's own operators. No schema checks their operands, so any may be missing.
// The build takes the names of `OpId` from this file: keep each `.ops` on one line.
#include "ir/graph.hpp"
#include "ops/families/family.hpp"
#include "ops/infer.hpp"

namespace onnxfit::families {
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

Types fused_matmul(const Node& node) {
  Types operands;
  for (const std::string letter : {"A", "B"}) {
    Type type = input_type(node, operands.size());
    if (node.int_attr("transBatch" + letter, 0) != 0) type = moved(type, 0, -2);
    operands.push_back(node.int_attr("trans" + letter, 0) != 0 ? moved(type, -1, -2) : type);
  }
  return {like_standard("MatMul", operands)};
}

Types quantized_pool(const Node& node) {
  const OpId op = float_op_of(node.op);
  const Type x = input_type(node, 0);
  if (node.int_attr("channels_last", 0) == 0) return {like_standard(op, {x}, node.attributes)};
  return {moved(like_standard(op, {moved(x, -1, 1)}, node.attributes), 1, -1)};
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

Types packed_attention(const Node& node) {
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

/// A type without elements stands for an output that is not described.
void set_types(Node& node, const Types& types) {
  for (size_t slot = 0; slot < types.size(); ++slot) {
    Value* output = node.output(slot);
    if (!output || types[slot].dtype == DType::undefined) continue;
    // A shape that the file declares is better than none.
    output->type.dtype = types[slot].dtype;
    if (types[slot].shape) output->type.shape = types[slot].shape;
  }
}

template <Types (*rule)(const Node&)>
void typed(Node& node) {
  set_types(node, rule(node));
}

Types like_input(const Node& node) { return {input_type(node, 0)}; }
Types skip_layer_norm(const Node& node) { return {input_type(node, 0), {}, {}, input_type(node, 0)}; }

/// The standard operator on the data and the weights, with the elements of the first unless `dtype` is given.
void set_like(Node& node, OpId op, const Attributes& attributes = {}, std::optional<DType> dtype = {}) {
  const Type type = like_standard(op, {input_type(node, 0), input_type(node, weights_slot(node))}, attributes);
  set_types(node, {with_dtype(type, dtype.value_or(type.dtype))});
}

Types quantizer(const Node& node) {
  if (!node.input(0) || !node.input(1) || !node.output()) fail("it needs data, a scale and an output");
  const DType codes = node.input(2) ? node.input(2)->dtype() : DType::uint8;
  return {with_dtype(input_type(node, 0), has(node, Trait::quantize) ? codes : node.input(1)->dtype())};
}

Types quantized_binary(const Node& node) { return {like_standard("Add", {input_type(node, 0), input_type(node, 3)})}; }

Types quantized_where(const Node& node) {
  return {like_standard("Sum", {input_type(node, 1), input_type(node, 4), input_type(node, 0)})};
}

Types quantized_concat(const Node& node) {
  Types parts;
  for (size_t slot = 2; slot < node.inputs().size(); slot += 3) parts.push_back(input_type(node, slot));
  return {like_standard("Concat", parts, node.attributes)};
}

/// A mask with one axis holds lengths.
Limit key_count(const Node& node, size_t slot) {
  if (node.input(slot)->rank() != 1) return std::nullopt;
  const Value* keys = node.input(slot == 4 && node.input(1) ? 1 : 0);
  return length_of(keys, keys && keys->rank() == 4 ? 2 : 1).value_or(1);
}

/// seqlens_k is one less than total_sequence_length.
Limit cache_length(const Node& node, size_t slot) {
  return length_of(node.input(0), 1).value_or(1) + length_of(node.input(3), 2).value_or(0) - (slot == 5 ? 1 : 0);
}

/// A single position is that of the first token.
Limit position_count(const Node& node, size_t /*slot*/) {
  const int64_t tokens = node.input(1)->rank() == 2 ? 1 : length_of(node.input(0), -2).value_or(INT32_MAX);
  return length_of(node.input(2), 0).value_or(1) - tokens + 1;
}

}  // namespace

void add_contrib(OpTable& ops) {
  using enum Trait;
  // clang-format off
  using enum Role;
  ops.add({.type = typed<like_input>, .special_values = defined_everywhere}, {
    {.ops = "com.microsoft:BiasGelu com.microsoft:FastGelu com.microsoft:Gelu com.microsoft:QuickGelu", .traits = activation},
    {.ops = "ScaledTanh", .traits = transcendental | saturates_below | saturates_above, .effort = 2},
    {.ops = "SimplifiedLayerNormalization", .roles = {data, weights}, .special_values = defined_with_epsilon},
    {.ops = "com.microsoft:SkipLayerNormalization com.microsoft:SkipSimplifiedLayerNormalization",
     .roles = {data, data, weights}, .type = typed<skip_layer_norm>},
    {.ops = "com.microsoft:EmbedLayerNormalization", .type = typed<embed_layer_norm>},
    {.ops = "com.microsoft:RotaryEmbedding", .roles = {data, index}, .limit = position_count},
  });
  ops.add({.traits = attention, .special_values = of_layer, .multiply_adds = attention_work}, {
    {.ops = "com.microsoft:Attention", .roles = {data, weights, data, count}, .limit = key_count,
     .type = typed<packed_attention>},
    {.ops = "com.microsoft:MultiHeadAttention", .roles = {data, data, data, data, count}, .limit = key_count,
     .type = typed<multi_head_attention>},
    {.ops = "com.microsoft:GroupQueryAttention", .roles = {data, data, data, data, data, total_length, total_length},
     .limit = cache_length, .type = typed<group_query_attention>},
  });
  ops.add({.traits = matrix_product, .roles = {data, weights}, .special_values = of_layer, .multiply_adds = product_work}, {
    {.ops = "com.microsoft:FusedGemm", .type = [](Node& n) { set_like(n, "Gemm", n.attributes); }},
    {.ops = "com.microsoft:FusedMatMul com.microsoft:TransposeMatMul", .type = typed<fused_matmul>},
    {.ops = "com.microsoft:QGemm", .traits = quantized,
     .roles = {data, setting, setting, weights, setting, setting, data, setting, setting},
     .type = [](Node& n) { set_like(n, "Gemm", n.attributes, n.input(8) ? n.input(8)->dtype() : DType::float32); },
     .float_op = "Gemm"},
    {.ops = "com.microsoft:DynamicQuantizeMatMul", .traits = quantized | dynamic_quantize,
     .roles = {data, weights, setting, setting}, .type = [](Node& n) { set_like(n, "MatMul"); }},
    {.ops = "com.microsoft:MatMulIntegerToFloat", .traits = quantized,
     .roles = {data, weights, setting, setting, setting, setting},
     .type = [](Node& n) { set_like(n, "MatMul", {}, input_type(n, 2).dtype); }},
    {.ops = "com.microsoft:MatMulNBits", .traits = quantized, .roles = {data, weights, setting, setting},
     .type = [](Node& n) { set_types(n, {with_last(input_type(n, 0), n.int_attr("N"))}); }},
  });
  ops.add({.traits = quantized, .type = typed<like_input>}, {
    {.ops = "com.microsoft:QLinearAdd", .type = typed<quantized_binary>, .float_op = "Add"},
    {.ops = "com.microsoft:QLinearMul", .type = typed<quantized_binary>, .float_op = "Mul"},
    {.ops = "com.microsoft:QLinearAveragePool", .type = typed<quantized_pool>, .float_op = "AveragePool"},
    {.ops = "com.microsoft:QLinearGlobalAveragePool", .type = typed<quantized_pool>, .float_op = "GlobalAveragePool"},
    {.ops = "com.microsoft:QLinearConcat", .type = typed<quantized_concat>, .float_op = "Concat"},
    {.ops = "com.microsoft:QLinearLeakyRelu", .float_op = "LeakyRelu"},
    {.ops = "com.microsoft:QLinearSigmoid", .float_op = "Sigmoid"},
    {.ops = "com.microsoft:QLinearSoftmax", .float_op = "Softmax"},
    {.ops = "com.microsoft:QLinearWhere", .type = typed<quantized_where>, .float_op = "Where"},
  });
  ops.add({}, {
    {.ops = "com.microsoft:FusedConv", .traits = convolution | window, .roles = {data, weights},
     .type = [](Node& n) { set_like(n, "Conv", n.attributes); }, .special_values = of_layer, .multiply_adds = convolution_work},
    {.ops = "com.microsoft:QuantizeLinear", .traits = quantize, .roles = {data, setting, setting}, .type = typed<quantizer>},
    {.ops = "com.microsoft:DequantizeLinear", .traits = dequantize, .roles = {data, setting, setting},
     .type = typed<quantizer>, .special_values = defined_everywhere},
    {.ops = "com.microsoft:CropAndResize", .roles = {data, data, index}, .limit = batch_size},
  });
  // clang-format on
}

}  // namespace onnxfit::families
