// com.microsoft's GroupQueryAttention: causal attention over a cache, of which each sequence fills its own part.
#include <algorithm>

#include "base/text.hpp"
#include "ops/operands.hpp"
#include "rules/helpers.hpp"
#include "rules/layers/attention.hpp"

namespace onnxfit::layers {
namespace {

enum Slot : uint8_t {
  past_keys = 3,
  past_values,
  last_positions,
  total_length,
  cosines,
  sines,
  position_ids,
  attention_bias,
  head_sinks,
  slot_count,
};

/// Newer versions keep adding inputs and attributes, such as for a quantized cache.
void require_known_form(const Node& n) {
  static const Strings known = split_text(
      "do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved scale smooth_softmax softcap",
      " ");
  for (const Attribute& attribute : n.attributes) {
    require(std::ranges::count(known, attribute.name) > 0, fmt::format("it must not have {}", attribute.name));
  }
  for (size_t slot = slot_count; slot < n.inputs().size(); ++slot)
    require(!n.input(slot), "it must have no input after head_sink");
  require(!n.input(position_ids), "versions of ONNX Runtime disagree on position_ids");
}

/// Queries, keys and values, which may come packed in the first input.
Exprs heads_of(const Node& n, Builder& b) {
  const Ints counts{n.int_attr("num_heads", 0), n.int_attr("kv_num_heads", 0), n.int_attr("kv_num_heads", 0)};
  require(b.input(0).rank() == 3 && counts[0] > 0 && counts[1] > 0, "the queries must have 3 axes, and heads");
  if (!b.input(1)) return split(split_heads(b.input(0), counts[0] + (2 * counts[1])), 1, counts);
  Exprs parts;
  for (size_t slot = 0; slot < counts.size(); ++slot) parts.push_back(split_heads(b.input(slot), counts[slot]));
  require(!provably_different(parts[0].dim(2), parts[1].dim(2)), "there must be one new key for each query");
  return parts;
}

Dim cache_length(const Node& n, Builder& b, const Dim& fresh) {
  if (!n.input(past_keys)) return fresh;
  // A size that the file declares counts only if it is static: exporters name it freely.
  const Dim length = b.output_shape(1).at(2);
  const Dim growth = length - b.input(past_keys).dim(2);
  require(length.is_static() || (known_dims(n.input(total_length)) && (growth.is_static() || growth == fresh)),
          "total_sequence_length must be known; pin it, or the shapes that it comes from");
  return length;
}

/// The first `kept` rows of the past, then the fresh ones, then zeros. `kept` is [batch, 1, 1, 1].
Expr updated_cache(Expr past, Expr fresh, Expr kept, const Dim& length) {
  if (!past) return fresh;
  Builder& b = fresh.builder();
  require(past.dtype() == fresh.dtype(), "the cache must not be quantized");
  const auto padded = [&](Expr rows) {
    const Dim missing = length - rows.dim(2);
    return missing == Dim(0) ? rows : b.op("Pad", {rows, b.shape_vector({0, 0, 0, 0, 0, 0, missing, 0})});
  };
  if (const Ints counts = kept.is_constant() ? kept.ints() : Ints(); !counts.empty() && all_equal(counts, counts[0]))
    return padded(concat({slice(past, 2, 0, counts[0]), fresh}, 2));
  const Expr rows = unsqueeze(positions(b, kept.dtype(), length), {1});
  const Expr is_place = binary("Equal", rows, kept + positions(b, kept.dtype(), fresh.dim(2)));
  const Expr placed = matmul(where(is_place, scalar_like(fresh, 1), scalar_like(fresh, 0)), fresh);
  return where(binary("Less", rows, kept), padded(past), placed);
}

/// A sink is one more score in each row, which takes its share of the Softmax and has no value.
Expr attention_weights(const Node& n, Builder& b, Expr scores) {
  if (!b.input(head_sinks) && n.int_attr("smooth_softmax", 0) != 1) return unary("Softmax", scores, {{"axis", 3}});
  const Expr sinks = b.input(head_sinks) ? along_axis(b.input(head_sinks), 1, 4) : scalar_like(scores, 0);
  const Expr all = concat({scores, expand(sinks, leading(scores.shape(), 3, {1}))}, 3);
  return slice(unary("Softmax", all, {{"axis", 3}}), 3, 0, -1);
}

/// Positions are computed in the type `counting`.
template <DType counting>
Outcome grouped_attention_as_matmul(const Node& n, Builder& b) {
  require_known_form(n);
  Exprs parts = heads_of(n, b);
  const Dim steps = parts[0].dim(2);
  const Dim length = cache_length(n, b, steps);
  require(counting == DType::int32 || (length.is_static() && length.value() <= 1 << 24),
          "float32 must hold each position");
  // A first prompt may be padded, and then has more steps than a sequence has tokens.
  const Expr last =
      reshape(cast(b.input(last_positions), counting), {product(b.input(last_positions).shape()), 1, 1, 1});
  const Expr kept = n.input(past_keys) ? binary("Max", last - size_as(b, counting, steps - 1), 0)
                                       : b.constant(counting, {1, 1, 1, 1}, {0});
  const Expr places = kept + unsqueeze(positions(b, counting, steps), {1});
  if (n.int_attr("do_rotary", 0) == 1) {
    const Expr rows = cast(squeeze(places, {3}), DType::int32);
    const Expr cos = b.op("Gather", {b.input(cosines), rows});
    const Expr sin = b.op("Gather", {b.input(sines), rows});
    for (const size_t i : {0, 1})
      parts[i] = rotate_front(parts[i], 2 * cos.size(-1), cos, sin, n.int_attr("rotary_interleaved", 0) == 1);
  }
  const Expr keys = updated_cache(b.input(past_keys), parts[1], kept, length);
  const Expr values = updated_cache(b.input(past_values), parts[2], kept, length);

  Expr scores = scores_of(parts[0], keys, n.float_attr("scale", 0));
  if (const double cap = n.float_attr("softcap", 0); cap > 0) scores = unary("Tanh", scores * (1 / cap)) * cap;
  if (const Expr bias = b.input(attention_bias)) {
    require(bias.dim(-1) == length, "the attention_bias must be as long as the cache");
    scores = scores + bias;
  }
  const Expr newest = binary("Min", places, last);
  const Expr columns = positions(b, counting, length);
  Expr seen = binary("LessOrEqual", columns, newest);
  if (const int64_t window = n.int_attr("local_window_size", -1); window >= 0) {
    require(window > 0 && window <= INT32_MAX, "the window must hold a key");
    seen = binary("And", seen, binary("Greater", columns, newest - static_cast<double>(window)));
  }
  // Every query sees a key, so half the lowest float hides the others, and no sum overflows.
  scores = scores + penalty_unless(seen, scores.dtype(), lowest_value(scores.dtype()) / 2);
  return Exprs{join_heads(grouped_matmul(attention_weights(n, b, scores), values)), keys, values};
}

}  // namespace

void add_grouped_attention_rules(Rules& rules) {
  rules.push_back({
      .name = "group-query-attention-as-matmul",
      .roots = "com.microsoft:GroupQueryAttention",
      .identity = "Each sequence's new keys follow its past ones in the cache, and Softmax(scale * q * k' + mask) * v "
                  "sees those up to the query's own.",
      .fires = {R"((float[1,3,32] Q, float[1,3,16] K, float[1,3,16] V) => (y, k, v) <int32[1] l = {2}, int32 t = {3}> {
                   y, k, v = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, local_window_size=2,
                   softcap=0.8>(Q, K, V, "", "", l, t) })",
                R"((float[2,1,64] X, float[2,1,5,16] PK, float[2,1,5,16] PV, float[8,8] C, float[8,8] S) => (y, k, v)
                   <int32[2] l = {3,1}, int32 t = {4}> { y, k, v = com.microsoft.GroupQueryAttention<num_heads=2,
                   kv_num_heads=1, do_rotary=1, smooth_softmax=1>(X, "", "", PK, PV, l, t, C, S) })"},
      .declines = {R"((float[1,1,8] q, float[1,1,5,8] p, int32[1] l, int32 t) => (y, k, v) {
                      y, k, v = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1>(q, q, q, p, p, l, t) })"},
      .build = grouped_attention_as_matmul<DType::int32>,
  });
  rules.push_back({
      .name = "group-query-attention-in-floats",
      .roots = rules.back().roots,
      .identity = "The same, with positions and masks computed in float32.",
      .fires = rules.back().fires,
      .declines = rules.back().declines,
      .build = grouped_attention_as_matmul<DType::float32>,
  });
}

}  // namespace onnxfit::layers
