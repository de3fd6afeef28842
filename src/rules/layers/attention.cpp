// Attention and rotary embeddings: ONNX's operators, and ONNX Runtime's in terms of them.
#include "rules/layers/attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "rules/helpers.hpp"

namespace onnxfit::layers {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// Query i sees the keys up to `past` + i.
Expr causal_bias(Expr scores, const Dim& past, double penalty) {
  Builder& b = scores.builder();
  if (scores.dim(2).is_static() && scores.dim(3).is_static() && past.is_static()) {
    return table(b, scores.dtype(), {scores.size(2), scores.size(3)},
                 [=, keys = scores.size(3)](int64_t i) { return i % keys <= past.value() + (i / keys) ? 0 : penalty; });
  }
  const Expr ends = positions(b, DType::int64, scores.dim(2)) + size_as(b, DType::int64, past + 1);
  return penalty_unless(binary("Less", positions(b, DType::int64, scores.dim(3)), unsqueeze(ends, {1})), scores.dtype(),
                        penalty);
}

/// Each sequence of the batch has only its first `lengths` keys.
Expr length_bias(Expr scores, Expr lengths, double penalty) {
  const Expr keys = positions(scores.builder(), lengths.dtype(), scores.dim(3));
  return penalty_unless(binary("Less", keys, along_axis(lengths, 0, 4)), scores.dtype(), penalty);
}

Expr padded_bias(Expr scores, Expr mask) {
  // A mask that is too short hides the last keys.
  const Dim missing = scores.dim(3) - mask.dim(-1);
  if (missing == Dim(0)) return mask;
  require(mask.dim(-1) != Dim(1), "versions of ONNX disagree on whether a mask of one key broadcasts");
  Builder& b = scores.builder();
  Shape amounts(2 * mask.rank(), 0);
  amounts.back() = missing;
  return b.op("Pad", {mask, b.shape_vector(amounts), scalar_like(mask, minus_infinity)});
}

/// The bias of the mask and of is_causal.
Expr mask_bias(const Node& n, Builder& b, Expr scores) {
  const Expr mask = b.input(3);
  const bool is_boolean = mask && mask.dtype() == DType::boolean;
  const bool is_shown = n.is_output_used(3) && n.int_attr("qk_matmul_output_mode") == 2;
  const double penalty = is_boolean || is_shown ? lowest_value(scores.dtype()) : minus_infinity;
  Expr causal;
  if (n.int_attr("is_causal") != 0) {
    require(!b.input(6), "versions of ONNX disagree on how is_causal aligns with nonpad_kv_seqlen");
    causal = causal_bias(scores, b.input(4) ? b.input(4).dim(2) : 0, penalty);
  }
  if (!mask) return causal;
  if (is_boolean && causal && mask.dim(-1) == scores.dim(3)) return where(mask, causal, scalar_like(scores, penalty));
  const Expr own =
      padded_bias(scores, is_boolean ? penalty_unless(mask, scores.dtype(), penalty) : cast(mask, scores.dtype()));
  return plus(own, causal);
}

/// 1 for a query that sees some key, and 0 for one whose keys are all hidden, as left padding does: its result is 0.
/// ONNX Runtime takes the lowest float for -inf. Omitted if every query provably sees a key.
Expr sees_a_key(const Node& n, Builder& b, Expr scores) {
  const Expr mask = b.input(3);
  if (!mask && !b.input(6)) return {};
  // Each of these is 0 for a key that it shows, and -1 or less for one that it hides.
  Expr hidden;
  if (mask) {
    const Expr own = cast(mask, scores.dtype());
    const double lowest = lowest_value(scores.dtype());
    const Expr shown = mask.dtype() == DType::boolean ? own : clip(binary("Max", own, lowest) - lowest, 0, 1);
    hidden = padded_bias(scores, shown - 1.0);
  }
  if (n.int_attr("is_causal") != 0) hidden = plus(causal_bias(scores, b.input(4) ? b.input(4).dim(2) : 0, -1), hidden);
  if (b.input(6)) hidden = plus(length_bias(scores, b.input(6), -1), hidden);
  const Expr sees = clip(reduce("ReduceSum", clip(hidden + 1.0, 0, 1), {hidden.rank() - 1}, true), 0, 1);
  return sees.is_constant() && std::ranges::count(sees.doubles(), 0.0) == 0 ? Expr() : sees;
}

Exprs only_declared(const Node& n, Exprs outputs) {
  for (size_t slot = outputs.size(); slot < n.outputs().size(); ++slot) {
    require(!n.is_output_used(slot), "the further outputs must be unused");
  }
  outputs.resize(n.outputs().size());
  return outputs;
}

Expr after(Expr past, Expr x) { return past ? concat({past, x}, 2) : x; }

/// ONNX caps the scores and then masks them. ONNX Runtime masks them first, so a cap undoes the mask.
void require_agreed_order(const Node& n) {
  const bool causal = n.int_attr("is_causal") != 0;
  const bool masks = n.input(3) || n.input(6) || causal;
  const bool caps = n.float_attr("softcap") > 0;
  require(!masks || !caps, "ONNX and ONNX Runtime disagree on whether softcap comes before the mask");
  const int64_t shown = n.is_output_used(3) ? n.int_attr("qk_matmul_output_mode") : 0;
  const bool adds_masks = n.input(6) || (causal && n.input(3) && n.input(3)->dtype() != DType::boolean);
  require(shown == 1 ? !masks && !caps : shown != 2 || !adds_masks,
          "ONNX and ONNX Runtime disagree on the scores that qk_matmul_output_mode shows");
}

Outcome attention_as_matmul(const Node& n, Builder& b) {
  require_agreed_order(n);
  const bool packed = b.input(0).rank() == 3;
  const auto heads = [&](size_t slot, const char* count) {
    return packed ? split_heads(b.input(slot), n.int_attr(count, 0)) : b.input(slot);
  };
  const Expr key = after(b.input(4), heads(1, "kv_num_heads"));
  const Expr value = after(b.input(5), heads(2, "kv_num_heads"));
  require(n.float_attr("scale", 1) != 0, "the scale must not be 0");
  // The stages that qk_matmul_output_mode chooses from.
  Exprs stages{scores_of(heads(0, "q_num_heads"), key, n.float_attr("scale", 0))};
  Expr scores = stages.back();
  if (const double cap = n.float_attr("softcap"); cap > 0) scores = unary("Tanh", scores * (1 / cap)) * cap;
  stages.push_back(scores);
  Expr bias = mask_bias(n, b, scores);
  if (b.input(6)) bias = plus(length_bias(scores, b.input(6), minus_infinity), bias);
  stages.push_back(plus(scores, bias));
  const DType precision =
      n.has_attr("softmax_precision") ? dtype_from_onnx(n.int_attr("softmax_precision")) : scores.dtype();
  const Expr sees = sees_a_key(n, b, scores);
  // A row of -inf alone would give NaN.
  const bool may_be_infinite = sees && (b.input(6) || b.input(3).dtype() != DType::boolean);
  const Expr masked = may_be_infinite ? scores + binary("Max", bias, lowest_value(scores.dtype())) : stages.back();
  const Expr weights = cast(unary("Softmax", cast(masked, precision), {{"axis", 3}}), scores.dtype());
  stages.push_back(sees ? weights * sees : weights);
  const Expr y = cast(grouped_matmul(stages.back(), cast(value, scores.dtype())), scores.dtype());
  const int64_t shown = n.int_attr("qk_matmul_output_mode");
  require(shown >= 0 && shown < 4, "qk_matmul_output_mode must be 0 to 3");
  return only_declared(n, {packed ? join_heads(y) : y, key, value, stages[shown]});
}

/// ONNX Runtime's masks: one length per sequence, or 1 for each key that counts.
Expr padding_bias(Expr scores, Expr mask, double penalty) {
  if (mask.rank() == 1) {
    require(mask.dim(0) == scores.dim(0), "a 1-D mask must hold one length per sequence");
    return length_bias(scores, mask, penalty);
  }
  require(mask.rank() <= 3, "the mask must have at most 3 axes");
  const Expr kept = clip(cast(unsqueeze(mask, mask.rank() == 2 ? Ints{1, 2} : Ints{1}), scores.dtype()), 0, 1);
  return (1.0 - kept) * penalty;
}

/// What com.microsoft's Attention and MultiHeadAttention share, from the heads on.
Expr contrib_attend(const Node& n, Expr query, Expr key, Expr value, Expr mask, Expr bias) {
  const Expr scores = scores_of(query, key, n.float_attr("scale", 0));
  if (mask) bias = plus(padding_bias(scores, mask, n.float_attr("mask_filter_value", -10000)), bias);
  if (n.int_attr("unidirectional", 0) != 0)
    bias = plus(causal_bias(scores, key.dim(2) - query.dim(2), minus_infinity), bias);
  return join_heads(matmul(unary("Softmax", plus(scores, bias), {{"axis", 3}}), value));
}

Outcome contrib_attention_as_matmul(const Node& n, Builder& b) {
  require(n.int_attr("do_rotary", 0) == 0 && n.int_attr("past_present_share_buffer", 0) == 0,
          "it must neither rotate nor share its cache");
  const Ints sizes = n.ints_attr("qkv_hidden_sizes", Ints(3, b.input(1).size(1) / 3));
  require(sizes.size() == 3, "qkv_hidden_sizes must list three sizes");
  const Exprs weights = split(b.input(1), 1, sizes);
  const Exprs biases = b.input(2) ? split(b.input(2), 0, sizes) : Exprs(3);
  Exprs parts;
  for (size_t i = 0; i < 3; ++i)
    parts.push_back(split_heads(plus(matmul(b.input(0), weights[i]), biases[i]), n.int_attr("num_heads")));
  if (const Expr past = b.input(4)) {
    for (int64_t i = 0; i < 2; ++i) parts[i + 1] = after(squeeze(slice(past, 0, i, i + 1), {0}), parts[i + 1]);
  }
  const Expr present = n.is_output_used(1) ? concat({unsqueeze(parts[1], {0}), unsqueeze(parts[2], {0})}, 0) : Expr();
  return only_declared(n, {contrib_attend(n, parts[0], parts[1], parts[2], b.input(3), b.input(5)), present});
}

Outcome multi_head_attention_as_matmul(const Node& n, Builder& b) {
  require(b.input(1) && b.input(2) && !b.input(8), "query, key and value must be separate, and the cache not shared");
  Exprs parts{b.input(0), b.input(1), b.input(2)};
  require(n.int_attr("unidirectional", 0) == 0 || parts[0].dim(1) == parts[1].dim(-2),
          "causal attention needs as many new keys as queries");
  int64_t offset = 0;
  for (Expr& part : parts) {
    // Keys and values that come with their heads have their bias already.
    if (part.rank() != 3) continue;
    const int64_t begin = std::exchange(offset, offset + part.size(2));
    part = split_heads(b.input(3) ? part + slice(b.input(3), 0, begin, offset) : part, n.int_attr("num_heads"));
  }
  const Expr key = after(b.input(6), parts[1]);
  const Expr value = after(b.input(7), parts[2]);
  return only_declared(n, {contrib_attend(n, parts[0], key, value, b.input(4), b.input(5)), key, value});
}

/// Turns each pair (a, b) of the last axis into (a cos - b sin, b cos + a sin).
Expr rotate_pairs(Expr x, Expr cos, Expr sin, bool interleaved) {
  const Exprs pair = interleaved ? Exprs{trim(x, 3, 0, 0, 2), trim(x, 3, 1, 0, 2)} : halves(x, 3);
  const Expr first = pair[0] * cos;
  const Expr second = pair[1] * cos;
  const Exprs turned{first - pair[1] * sin, second + pair[0] * sin};
  if (!interleaved) return concat(turned, 3);
  const Shape column{product(pair[0].shape()), 1};
  return reshape(concat({reshape(turned[0], column), reshape(turned[1], column)}, 1), x.shape());
}

/// `cos` and `sin` are [batch, sequence, rotated / 2].
Expr rotate(const Node& n, Expr input, Expr cos, Expr sin, int64_t head_size) {
  const bool packed = input.rank() == 3;
  const Expr x = packed ? unmerge_axis(input, 2, head_size) : input;
  const int64_t rotated = n.int_attr("rotary_embedding_dim", 0) > 0 ? n.int_attr("rotary_embedding_dim") : head_size;
  const auto per_head = [&](Expr angles) { return unsqueeze(slice(angles, 2, 0, rotated / 2), {packed ? 2 : 1}); };
  const Expr own_cos = per_head(cos);
  return reshape(rotate_front(x, rotated, own_cos, per_head(sin), n.int_attr("interleaved", 0) != 0), input.shape());
}

Outcome rotary_embedding_as_products(const Node& n, Builder& b) {
  const Expr x = b.input(0);
  const bool contrib = n.op != "RotaryEmbedding";
  const Expr cos = b.input(contrib ? 2 : 1);
  const Expr sin = b.input(contrib ? 3 : 2);
  Expr places = b.input(contrib ? 1 : 3);
  if (contrib) {
    require(n.float_attr("scale", 1) == 1 && n.int_attr("is_packed_batching", 0) == 0,
            "it must be neither scaled nor packed");
    // A single position is that of the first token.
    if (places.rank() < 2) places = unsqueeze(positions(b, places.dtype(), x.dim(-2)) + places, {0});
  }
  const int64_t heads = x.rank() == 4 ? 1 : n.int_attr("num_heads", 0);
  const int64_t head_size = heads > 0 ? x.size(-1) / heads : 2 * cos.size(-1);
  const auto angles = [&](Expr cache) { return places ? b.op("Gather", {cache, places}) : cache; };
  const Expr own_cos = angles(cos);
  return rotate(n, x, own_cos, angles(sin), head_size);
}

}  // namespace

Expr split_heads(Expr x, int64_t heads) {
  require(heads > 0 && x.size(2) % heads == 0, "the heads must divide the hidden size");
  return move_axis(unmerge_axis(x, 2, x.size(2) / heads), 2, 1);
}

Expr join_heads(Expr x) { return merge_axes(move_axis(x, 1, 2), 2); }

Expr grouped_matmul(Expr x, Expr shared) {
  if (x.dim(1) == shared.dim(1)) return matmul(x, shared);
  require(shared.size(1) > 0 && x.size(1) % shared.size(1) == 0, "the key heads must divide the query heads");
  const Expr stacked = reshape(x, {x.dim(0), shared.dim(1), x.dim(2) * (x.size(1) / shared.size(1)), x.dim(3)});
  return reshape(matmul(stacked, shared), leading(x.shape(), 3, {shared.dim(3)}));
}

Expr scores_of(Expr query, Expr key, double scale) {
  const Expr scaled = query * (scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(query.size(3))));
  return grouped_matmul(scaled, transposed(key));
}

Expr penalty_unless(Expr allowed, DType type, double penalty) {
  return where(allowed, allowed.builder().scalar(type, 0), allowed.builder().scalar(type, penalty));
}

Expr rotate_front(Expr x, int64_t rotated, Expr cos, Expr sin, bool interleaved) {
  require(rotated % 2 == 0 && rotated <= x.size(3), "whole pairs within a head must rotate");
  const Expr y = rotate_pairs(trim(x, 3, 0, x.size(3) - rotated), cos, sin, interleaved);
  return rotated < x.size(3) ? concat({y, trim(x, 3, rotated, 0)}, 3) : y;
}

void add_attention_rules(Rules& rules) {
  rules.push_back({
      .name = "attention-as-matmul",
      .roots = "Attention",
      .identity = "Attention(q, k, v) = Softmax(scale * q * k' + mask) * v, without copies of shared heads.",
      .fires = {R"(<opset_import: ["" : 23]> (float[N,4,S,2] q, float[N,2,S,2] k, float[N,2,S,3] v) => (y) {
                   y = Attention<is_causal=1>(q, k, v) })",
                R"(<opset_import: ["" : 23]> (float[2,3,4] q, float[2,3,4] K, float[2,3,6] v, float[3,5] M,
                   float[2,2,2,2] PK, float[2,2,2,3] pv) => (y, k2, v2) {
                   y, k2, v2 = Attention<q_num_heads=2, kv_num_heads=2, scale=0.3, is_causal=1>(q, K, v, M, PK, pv) })",
                R"(<opset_import: ["" : 23]> (float[1,2,2,2] q, float[1,2,3,2] K, float[1,2,3,2] v) => (y)
                   <bool[2,3] m = {1,0,1,0,1,1}> { y = Attention(q, K, v, m) })",
                R"(<opset_import: ["" : 23]> (float[1,2,3,2] q, float[1,2,3,2] K, float[1,2,3,2] v) => (y)
                   <bool[3,3] m = {0,1,1,0,0,1,1,1,0}> { y = Attention<is_causal=1>(q, K, v, m) })",
                R"(<opset_import: ["" : 23]> (float[1,2,2,2] q, float[1,2,2,2] K, float[1,2,2,2] v) => (y)
                   <float[2,2] m = {-inf,-inf,0.5,-inf}> { y = Attention(q, K, v, m) })",
                R"(<opset_import: ["" : 23]> (float[1,2,3,2] Q, float[1,2,3,2] K, float[1,2,3,2] v) => (y, s) {
                   y, "", "", s = Attention<is_causal=1, qk_matmul_output_mode=2>(Q, K, v) })",
                R"(<opset_import: ["" : 23]> (float[1,2,3,2] Q, float[1,2,3,2] K, float[1,2,3,2] v) => (y, s) {
                   y, "", "", s = Attention<softcap=0.7, qk_matmul_output_mode=2>(Q, K, v) })"},
      .declines =
          {R"(<opset_import: ["" : 23]> (float[1,2,3,2] q) => (y) { y = Attention<softcap=0.7, is_causal=1>(q, q, q) })",
           R"(<opset_import: ["" : 23]> (float[1,2,3,2] q, float[3,3] m) => (y, s) {
                   y, "", "", s = Attention<qk_matmul_output_mode=1>(q, q, q, m) })"},
      .build = attention_as_matmul,
  });
  rules.push_back({
      .name = "contrib-attention-as-matmul",
      .roots = "com.microsoft:Attention",
      .identity = "Three projections, then Softmax(scale * q * k' + mask) * v for each head.",
      .fires = {R"((float[2,3,4] x, float[4,12] W, float[12] B) => (y)
                   <int32[2] lengths = {2,3}> { y = com.microsoft.Attention<num_heads=2>(x, W, B, lengths) })",
                R"((float[2,2,4] x, float[4,12] W, float[12] B, float[2,2,2,1,2] P)
                   => (y, present) <int32[2,3] mask = {1,1,0,1,1,1}> {
                   y, present = com.microsoft.Attention<num_heads=2, unidirectional=1, scale=0.4>(x, W, B, mask, P) })"},
      .build = contrib_attention_as_matmul,
  });
  rules.push_back({
      .name = "multi-head-attention-as-matmul",
      .roots = "com.microsoft:MultiHeadAttention",
      .identity = "Softmax(scale * q * k' + mask) * v for each head.",
      .fires = {R"((float[2,2,4] q, float[2,3,4] K, float[2,3,6] v, float[14] B, float[1,2,2,3] A) => (y)
                   <int32[2,3] mask = {1,1,0,1,1,1}> { y = com.microsoft.MultiHeadAttention<num_heads=2>(q, K, v, B, mask, A) })",
                R"((float[N,S,4] q) => (y) { k = Neg(q) v = Abs(q)
                   y = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(q, k, v) })"},
      .build = multi_head_attention_as_matmul,
  });
  rules.push_back({
      .name = "rotary-embedding-as-products",
      .roots = "RotaryEmbedding com.microsoft:RotaryEmbedding",
      .identity = "Each pair (a, b) of a head becomes (a cos - b sin, b cos + a sin).",
      .fires = {R"(<opset_import: ["" : 23]> (float[2,2,3,6] x, float[5,2] C, float[5,2] S) => (y)
                   <int64[2,3] p = {0,1,2,4,2,3}> { y = RotaryEmbedding<interleaved=1, rotary_embedding_dim=4>(x, C, S, p) })",
                R"(<opset_import: ["" : 23]> (float[N,T,8] x, float[N,T,2] c, float[N,T,2] s) => (y) {
                   y = RotaryEmbedding<num_heads=2>(x, c, s) })",
                R"((float[2,3,8] x, float[6,2] C, float[6,2] S) => (y)
                   <int64[1] p = {2}> { y = com.microsoft.RotaryEmbedding(x, p, C, S) })"},
      .build = rotary_embedding_as_products,
  });
}

}  // namespace onnxfit::layers
