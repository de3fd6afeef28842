#include "rewrite/goals.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/ranges.hpp"

namespace onnxfit {
namespace {

/// An operand that repeats one further back goes unnoticed, which keeps a wide node linear.
constexpr size_t repeats_sought = 8;

template <typename Number>
void append_bits(std::string& key, Number number) {
  key.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void append_sizes(std::string& key, const std::optional<Shape>& sizes) {
  if (!sizes) return;
  for (const Dim& size : *sizes) {
    if (size.is_static()) {
      append_bits(key += '#', size.value());
    } else {
      key += ',' + size.key();
    }
  }
  key += ';';
}

/// Rules read whole numbers' bounds exactly, but of others only the sign and the rough size.
void append_bound(std::string& key, double bound, bool whole) {
  if (whole) return append_bits(key += '#', bound);
  constexpr std::array steps = {0.0, 1.0, 0x1p7, 0x1p24, 0x1p64, 0x1p128};
  key += bound < 0 ? '-' : '+';
  key += static_cast<char>(std::ranges::lower_bound(steps, std::abs(bound)) - steps.begin());
}

void append_exact_facts(std::string& key, const Value& value) {
  append_sizes(key, value.type.shape);
  if (value.known) {
    key += value.known->is_small() || !is_float(value.dtype()) ? value.known->key() : "weights";
    return;
  }
  append_sizes(key, value.contents.optional());
  append_bound(key, value.range.low, value.range.whole);
  append_bound(key, value.range.high, value.range.whole);
}

void append_rough_facts(std::string& key, const Value& value) {
  key += value.known ? 'c' : value.range.whole ? 'w' : 'v';
  if (!value.type.shape) return;
  for (const Dim& size : *value.type.shape) key += !size.is_static() ? '?' : size.value() == 1 ? '1' : 'n';
  key += ';';
}

std::string key_of(const Node& node, const Legality& legality, void (*append_facts)(std::string&, const Value&)) {
  std::string key;
  key.reserve(256);
  key.append(node.op.name()).append("\n").append(legality.need).append("\n").append(node.attributes.key());
  const std::vector<Value*>& inputs = node.inputs();
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    const Value* input = inputs[slot];
    key += '(';
    if (!input) continue;
    for (size_t back = 1; back <= std::min(slot, repeats_sought) && !input->known; ++back) {
      key += inputs[slot - back] == input ? '=' : '.';
    }
    key += static_cast<char>(input->dtype());
    key += input->type.opaque;
    append_facts(key, *input);
    if (!input->known) append_bits(key, special_values_of(*input));
  }
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) key += node.is_output_used(slot) ? '+' : '-';
  return key;
}

}  // namespace

std::string signature(const Node& node, const Legality& legality) { return key_of(node, legality, append_exact_facts); }
std::string coarse_key_of(const Node& node, const Legality& legality) {
  return key_of(node, legality, append_rough_facts);
}

}  // namespace onnxfit
