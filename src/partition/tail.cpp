#include "partition/tail.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "base/text.hpp"
#include "ops/traits.hpp"
#include "partition/magnitude.hpp"
#include "partition/stages.hpp"

namespace onnxfit {
namespace {

/// A shared scale that is this many times too coarse costs a tensor more than two of its eight bits.
constexpr double harmful_ratio = 4;

using Merge = DecodingTail::Merge;

bool is_product(const Node& node) { return has_all(node, Trait::bilinear | Trait::broadcasting); }

/// The mean of a predicted distribution: a Softmax, times one constant vector. It is written as a
/// convolution or a matrix product, but it is decoding.
bool is_expectation(const NodeTable& table, const Node& node) {
  if (!has(node, Trait::bilinear) || !node.input(0) || !node.input(1)) return false;
  const auto weights = node.input(1)->dims();
  if (!weights || weights->empty() || !table.is_fixed(*node.input(1))) return false;
  if (std::ranges::max(*weights) != element_count(*weights)) return false;

  constexpr int most_steps = 8;
  const Node* source = node.input(0)->producer();
  for (int step = 0; source && source->input(0) && step < most_steps; ++step) {
    if (!has(source, Trait::movement | Trait::cast | Trait::quantize | Trait::dequantize)) break;
    source = source->input(0)->producer();
  }
  return has(source, Trait::softmax);
}

/// x * Sigmoid(x) and its like.
bool is_self_gated(const Node& node) {
  const auto gates = [&](size_t gate, size_t data) {
    const Node* source = node.input(gate)->producer();
    return has(source, Trait::unary) && node.input(gate)->range.within(0, 1) && source->input(0) == node.input(data);
  };
  return is_product(node) && node.input(0) && node.input(1) && (gates(0, 1) || gates(1, 0));
}

/// Unlike a grid of anchors, a bias varies along one axis at most.
bool is_bias(const Value& constant) {
  return constant.type.shape && std::ranges::count_if(*constant.type.shape, [](const Dim& d) { return d != 1; }) <= 1;
}

/// Where each node stands in relation to the network's layers.
struct Anatomy {
  explicit Anatomy(const NodeTable& table) : layer(table.size()), after_layer(table.size()), last(table.size()) {
    std::vector<bool> learned(table.size());
    for (int i = 0; i < table.size(); ++i) {
      const Node& node = table.node(i);
      if (!table.is_live(i) || table.is_fixed(i)) continue;
      if (is_heavy(node) && !is_expectation(table, node)) {
        layer[i] = after_layer[i] = true;
        learned[i] = std::ranges::any_of(table.operands(i), [&](const Value* v) { return table.is_fixed(*v); });
      } else {
        layer[i] = finishes_layer(table, i);
      }
    }
    table.mark_descendants(after_layer);
    table.mark_ancestors(learned);
    for (int i = 0; i < table.size(); ++i) last[i] = table.is_live(i) && !table.is_fixed(i) && !learned[i];
  }

  /// A bias, an activation, a normalisation or a pool, straight after a layer.
  [[nodiscard]] bool finishes_layer(const NodeTable& table, int index) const {
    const Node& node = table.node(index);
    const auto from_layer = [&](const Value* value) {
      const int source = table.producer_of(*value);
      return source != no_index && layer[source];
    };
    const auto& operands = table.operands(index);
    if (std::ranges::none_of(operands, from_layer)) return false;
    if (has_all(node, Trait::additive | Trait::commutative)) {
      return std::ranges::all_of(operands,
                                 [&](const Value* v) { return table.is_fixed(*v) ? is_bias(*v) : from_layer(v); });
    }
    return is_self_gated(node) || has(node, Trait::normalization | Trait::activation | Trait::pool | Trait::quantize |
                                                Trait::dequantize | Trait::identity);
  }

  std::vector<bool> layer;
  std::vector<bool> after_layer;
  /// Nothing with weights depends on it.
  std::vector<bool> last;
};

/// The float tensors that a node puts side by side after the last learned layers, if two or more.
std::vector<const Value*> joined_values(const NodeTable& table, const Anatomy& anatomy, int index) {
  if (!anatomy.last[index] || !anatomy.after_layer[index]) return {};
  if (!has(table.node(index), Trait::join)) return {};
  std::vector<const Value*> parts;
  for (const Value* part : table.operands(index)) {
    if (is_float(part->dtype()) && !table.is_fixed(*part)) parts.push_back(part);
  }
  if (parts.size() < 2) parts.clear();
  return parts;
}

struct Spread {
  const Value* widest;
  const Value* narrowest;
  double ratio;
};

template <typename Size>
Spread spread_of(const std::vector<const Value*>& parts, const Size& size) {
  const auto [narrowest, widest] = std::ranges::minmax(parts, {}, size);
  return {widest, narrowest, size(widest) / std::max(size(narrowest), 1e-30)};
}

std::optional<Merge> judge_by_ranges(int node, std::vector<const Value*> parts, const ObservedRanges& observed) {
  const auto width = [&](const Value* part) {
    const Range& range = observed.at(part->name);
    return std::max(range.high, 0.0) - std::min(range.low, 0.0);
  };
  const auto text = [&](const Value* part) {
    const Range& range = observed.at(part->name);
    return fmt::format("{} ({:.3g} to {:.3g})", in_quotes(part->name), range.low, range.high);
  };
  // Zeros survive any scale.
  std::erase_if(parts, [&](const Value* part) { return width(part) == 0; });
  if (parts.empty()) return std::nullopt;
  const Spread spread = spread_of(parts, width);
  if (!(spread.ratio > harmful_ratio)) return std::nullopt;
  return Merge{node, fmt::format("joins {} and {}", text(spread.widest), text(spread.narrowest)), spread.ratio};
}

std::optional<Merge> judge_by_structure(int node, const std::vector<const Value*>& parts,
                                        const Magnitudes& magnitudes) {
  const Spread spread = spread_of(parts, [&](const Value* part) { return magnitudes.of(*part).size; });
  if (spread.ratio > harmful_ratio) {
    return Merge{node,
                 fmt::format("joins {} and {}, whose range the graph suggests is far narrower",
                             in_quotes(spread.widest->name), in_quotes(spread.narrowest->name)),
                 spread.ratio};
  }
  const Node* first = nullptr;
  for (const Value* part : parts) {
    const Node* head = magnitudes.of(*part).raw_map_of;
    if (!first) first = head;
    if (head && head != first) return Merge{node, "joins the raw outputs of several heads, whose ranges are unrelated"};
  }
  return std::nullopt;
}

/// A decoder without a Concat multiplies one Sigmoid's channels by factors such as [640, 640, 1, 1].
/// Returns the constant factors of a Mul that may be one.
const Value* decoding_factors(const NodeTable& table, const Anatomy& anatomy, int index) {
  const auto& operands = table.operands(index);
  if (!anatomy.last[index] || !anatomy.after_layer[index] || !is_product(table.node(index))) return nullptr;
  const auto found = std::ranges::find_if(operands, [](const Value* v) { return v->known && v->known->size() > 1; });
  return operands.size() == 2 && found != operands.end() && is_float((*found)->dtype()) ? *found : nullptr;
}

std::optional<Merge> judge_factors(int index, const Node& node, const Value& factors, const Magnitudes& magnitudes) {
  const Value& data = *node.input(node.input(0) == &factors ? 1 : 0);
  // A normalisation's learned scales vary widely too, but they apply to unbounded data.
  if (magnitudes.of(data).size > 1) return std::nullopt;
  const auto [least, most] = extreme_sizes(*factors.known);
  if (!(most > harmful_ratio * harmful_ratio * least)) return std::nullopt;
  return Merge{index, fmt::format("multiplies parts of {} by {:.3g} and by {:.3g}", in_quotes(data.name), least, most),
               most / least};
}

/// The merges, what leads to them from the last layers, and all that follows.
std::vector<bool> nodes_of_tail(const NodeTable& table, const Anatomy& anatomy, const std::vector<Merge>& merges) {
  std::vector<bool> in_tail(table.size());
  for (const Merge& merge : merges) in_tail[merge.node] = true;
  table.mark_descendants(in_tail);
  for (int i = table.size() - 1; i >= 0; --i) {
    if (!in_tail[i]) continue;
    for (const int source : table.sources(i)) {
      if (anatomy.last[source] && anatomy.after_layer[source] && !anatomy.layer[source]) in_tail[source] = true;
    }
  }
  table.mark_descendants(in_tail);
  return in_tail;
}

/// Hands the worst merge backwards to what feeds it, and then forwards to the rest.
std::vector<int> blame_merges(const NodeTable& table, const std::vector<bool>& in_tail,
                              const std::vector<Merge>& merges) {
  std::vector<int> merge_of(table.size(), no_index);
  const auto offer = [&](int node, int merge) {
    if (!in_tail[node] || merge == no_index) return;
    if (merge_of[node] == no_index || merges[merge].ratio > merges[merge_of[node]].ratio) merge_of[node] = merge;
  };
  const auto hand_forwards = [&] {
    for (int i = 0; i < table.size(); ++i) {
      for (const int source : table.sources(i)) offer(i, merge_of[source]);
    }
  };
  for (int merge = 0; merge < std::ssize(merges); ++merge) offer(merges[merge].node, merge);
  hand_forwards();
  for (int i = table.size() - 1; i >= 0; --i) {
    for (const int source : table.sources(i)) offer(source, merge_of[i]);
  }
  hand_forwards();
  return merge_of;
}

}  // namespace

std::string DecodingTail::reason(const Model& model, const NodeTable& table, int merge) const {
  return fmt::format("{} {}, and one int8 scale cannot serve them all",
                     user_label(model, table.node(merges[merge].node)), merges[merge].what);
}

DecodingTail find_decoding_tail(const NodeTable& table, const ObservedRanges& observed) {
  const Anatomy anatomy(table);
  std::optional<Magnitudes> magnitudes;
  const auto guesses = [&]() -> const Magnitudes& {
    return magnitudes ? *magnitudes : magnitudes.emplace(table, anatomy.last);
  };
  DecodingTail tail;
  for (int i = 0; i < table.size(); ++i) {
    std::optional<Merge> merge;
    if (const auto parts = joined_values(table, anatomy, i); !parts.empty()) {
      const bool seen = std::ranges::all_of(parts, [&](const Value* part) { return observed.contains(part->name); });
      merge = seen ? judge_by_ranges(i, parts, observed) : judge_by_structure(i, parts, guesses());
    } else if (const Value* factors = decoding_factors(table, anatomy, i)) {
      merge = judge_factors(i, table.node(i), *factors, guesses());
    }
    if (merge) tail.merges.push_back(*std::move(merge));
  }
  tail.merge_of = blame_merges(table, nodes_of_tail(table, anatomy, tail.merges), tail.merges);
  return tail;
}

Strings merged_tensors(const NodeTable& table) {
  const Anatomy anatomy(table);
  Strings names;
  for (int i = 0; i < table.size(); ++i) {
    for (const Value* part : joined_values(table, anatomy, i)) names.push_back(part->name);
  }
  return names;
}

}  // namespace onnxfit
