#include "quant/regions.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <unordered_set>

#include "ops/quantized.hpp"
#include "quant/encoding.hpp"

namespace onnxfit {
namespace {

struct TypePair {
  DType signed_type;
  DType unsigned_type;
  /// The sign bits of two bytes of little-endian elements.
  std::array<std::byte, 2> sign_bits;
};

const TypePair* pair_of(DType type) {
  static constexpr auto pairs = std::to_array<TypePair>({
      {DType::int4, DType::uint4, {std::byte{0x88}, std::byte{0x88}}},
      {DType::int8, DType::uint8, {std::byte{0x80}, std::byte{0x80}}},
      {DType::int16, DType::uint16, {std::byte{0}, std::byte{0x80}}},
  });
  const auto* found = std::ranges::find_if(
      pairs, [&](const TypePair& pair) { return type == pair.signed_type || type == pair.unsigned_type; });
  return found == pairs.end() ? nullptr : found;
}

DType other_type(DType type) {
  return type == pair_of(type)->signed_type ? pair_of(type)->unsigned_type : pair_of(type)->signed_type;
}

/// In two's complement, moving by half the range inverts the highest bit.
Tensor flipped(const Tensor& codes) {
  const auto compute = [codes] {
    const auto sign_bits = pair_of(codes.dtype())->sign_bits;
    const Bytes source = codes.bytes();
    std::vector<std::byte> result(source.size);
    for (size_t i = 0; i < source.size; ++i) result[i] = source.data[i] ^ sign_bits[i % 2];
    source.release_pages();
    return Bytes::owning(std::move(result));
  };
  return Tensor::lazy(other_type(codes.dtype()), codes.dims(), compute, {&codes, 1});
}

Facts flipped(Facts facts) {
  const DType type = facts.type.dtype;
  const double half = 1U << static_cast<unsigned>(bit_width(type) - 1);
  const double offset = type == pair_of(type)->signed_type ? half : -half;
  facts.type.dtype = other_type(type);
  facts.range.low += offset;
  facts.range.high += offset;
  facts.contents.reset();
  if (facts.known) facts.known = flipped(*facts.known);
  return facts;
}

template <typename Item>
void append(std::vector<Item>& items, const std::vector<Item>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

bool casts_to_same_type(const Node& node) {
  return has(node, Trait::cast) && !node.input(1) && node.input(0)->dtype() == node.output()->dtype();
}

void state_result_type(Node& node) {
  for (const char* name : {"output_dtype", "to"}) {
    if (!is_dequantize(node) && node.has_attr(name) && node.int_attr(name) != 0)
      node.attributes.set({name, static_cast<int64_t>(node.output()->dtype())});
  }
}

}  // namespace

/// What one node needs to be of one type. Nothing if its parameters are computed at run time.
std::vector<CodeRegions::Region> CodeRegions::regions_within(Node& node) {
  std::vector<Region> regions;
  const auto add_operand = [&](Region& region, size_t slot) {
    Value* operand = node.input(slot);
    if (operand && !operand->constant()) return region.uses.push_back({&node, slot});
    region.constants.push_back({&node, slot, operand});
  };
  const std::vector<QuantizedTensor> tensors = quantized_tensors(node);
  for (const QuantizedTensor& tensor : tensors) {
    const DType type = tensor.codes()->dtype();
    const bool is_second_factor = is_integer_product(node) && &tensor == &tensors[1];
    if (regions.empty() || is_second_factor || type != regions.front().type)
      regions.push_back({.type = type, .nodes = {&node}});
    Region& region = is_second_factor || type != regions.front().type ? regions.back() : regions.front();
    Value* zero_point = tensor.zero_point();
    const std::optional<Ints> dims = tensor.scale() ? tensor.scale()->dims() : Ints();
    if (zero_point ? !zero_point->known || zero_point->dtype() != type : !dims) return {};
    region.constants.push_back({&node, tensor.zero_point_slot, zero_point, dims.value_or(Ints())});
    if (tensor.slot) {
      add_operand(region, *tensor.slot);
    } else {
      region.results.push_back(node.output());
    }
  }
  if (tensors.empty() && node.output() && pair_of(node.output()->dtype())) {
    Region region{.type = node.output()->dtype(), .nodes = {&node}, .results = node.outputs()};
    std::erase(region.results, nullptr);
    const std::vector<size_t> slots = casts_to_same_type(node) ? std::vector<size_t>{0} : selected_inputs(node);
    for (const size_t slot : slots) add_operand(region, slot);
    if (!slots.empty()) regions.push_back(std::move(region));
  }
  std::erase_if(regions, [](const Region& region) { return !pair_of(region.type); });
  return regions;
}

CodeRegions::CodeRegions(Graph& graph) : graph_(&graph) {
  std::vector<Region> parts;
  for (Node* node : graph.all_nodes()) append(parts, regions_within(*node));

  // Union-find: parts that share a value are one region. Each reader of a constant can have a copy of its own.
  std::vector<size_t> parent(parts.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root_of = [&](size_t part) {
    while (parent[part] != part) part = parent[part] = parent[parent[part]];
    return part;
  };
  std::unordered_map<const Value*, size_t> first_part;
  for (size_t i = 0; i < parts.size(); ++i) {
    std::vector<Value*> values = parts[i].results;
    for (const Use& use : parts[i].uses) values.push_back(use.node->input(use.slot));
    for (const Value* value : values) {
      const size_t a = root_of(i);
      const size_t b = root_of(first_part.try_emplace(value, i).first->second);
      parent[std::max(a, b)] = std::min(a, b);
    }
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    if (root_of(i) == i) continue;
    Region& whole = parts[root_of(i)];
    append(whole.nodes, parts[i].nodes);
    append(whole.uses, parts[i].uses);
    append(whole.results, parts[i].results);
    append(whole.constants, parts[i].constants);
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto is_quantized = [](Node* node) { return !quantized_tensors(*node).empty(); };
    if (root_of(i) == i && std::ranges::any_of(parts[i].nodes, is_quantized)) regions_.push_back(std::move(parts[i]));
  }
  std::erase_if(regions_, [](Region& region) { return !add_converters(region); });
}

bool CodeRegions::add_converters(Region& region) {
  std::set<std::pair<const Node*, size_t>> inside;
  for (const Use& use : region.uses) inside.emplace(use.node, use.slot);
  const auto uses_of = [&](const Value& value, bool in_region) {
    std::vector<Use> uses;
    std::ranges::copy_if(value.uses(), std::back_inserter(uses), [&](const Use& use) {
      return in_region ? inside.contains({use.node, use.slot})
                       : !inside.contains({use.node, use.slot}) && !ignores_offset(*use.node);
    });
    return uses;
  };
  std::unordered_set<const Value*> seen(region.results.begin(), region.results.end());
  std::vector<std::pair<Value*, bool>> edges;
  for (const Use& use : region.uses) {
    if (Value* codes = use.node->input(use.slot); seen.insert(codes).second) edges.emplace_back(codes, false);
  }
  for (Value* codes : region.results) {
    if (!uses_of(*codes, false).empty()) edges.emplace_back(codes, true);
  }
  if (!edges.empty() && !is_integer(region.type)) return false;

  for (Value* codes : region.results) region.values.emplace_back(codes, *codes);
  for (const auto& [codes, leaves] : edges) {
    // Any scale converts exactly, but a target fuses best what has the scale of its neighbours.
    Origin origin;
    const Encoding encoding = find_encoding(*codes, origin).value_or(Encoding{.type = region.type});
    const std::vector<Use> readers = uses_of(*codes, !leaves);
    Value& reals = add_dequantize(*codes, encoding, origin);
    Value& converted = add_quantize(reals, encoding, origin);
    for (const Use& use : readers) use.node->set_input(use.slot, &converted);
    Node* inner = leaves ? reals.producer() : converted.producer();
    region.constants.push_back({inner, 2, inner->input(2)});
    region.converters.push_back({reals.producer(), converted.producer(), leaves});
    if (!leaves) region.values.emplace_back(&converted, converted);
  }
  return true;
}

bool CodeRegions::is_signed(size_t region) const {
  return (regions_[region].type == pair_of(regions_[region].type)->signed_type) != is_flipped(region);
}

std::vector<Node*> CodeRegions::converters(size_t region) const {
  std::vector<Node*> nodes;
  for (const Converter& converter : regions_[region].converters)
    nodes.insert(nodes.end(), {converter.dequantize, converter.quantize});
  return nodes;
}

Value* CodeRegions::flipped_constant(const Constant& constant, DType type) {
  const auto add = [&](const std::string& name, const Tensor& codes) {
    const std::string suffix(dtype_name(other_type(type)));
    return &graph_->add_constant(graph_->unique_name(name + "_" + suffix), flipped(codes));
  };
  if (constant.original) {
    Value*& known = flipped_constants_[constant.original];
    return known = known ? known : add(constant.original->name, *constant.original->known);
  }
  const Tensor zeros(type, constant.dims, Bytes::owning(std::vector<std::byte>(byte_size(type, constant.dims))));
  return add(constant.node->output()->name + "_zero", zeros);
}

void CodeRegions::flip(size_t region) {
  Region& changed = regions_[region];
  changed.flipped = !changed.flipped;
  for (Constant& constant : changed.constants) {
    if (!constant.flipped) constant.flipped = flipped_constant(constant, changed.type);
    std::vector<Value*> inputs = constant.node->inputs();
    inputs.resize(std::max(inputs.size(), constant.slot + 1));
    inputs[constant.slot] = changed.flipped ? constant.flipped : constant.original;
    while (!inputs.back()) inputs.pop_back();
    constant.node->set_inputs(std::move(inputs));
  }
  for (const auto& [value, facts] : changed.values) {
    static_cast<Facts&>(*value) = changed.flipped ? flipped(facts) : facts;
    state_result_type(*value->producer());
  }
}

size_t CodeRegions::finish(std::string_view rule) {
  for (size_t i = 0; i < size(); ++i) {
    for (const auto& [dequantize, quantize, leaves_region] : regions_[i].converters) {
      Value& codes = *dequantize->input(0);
      if (!is_flipped(i)) {
        quantize->output()->replace_uses_with(codes);
        quantize->graph().erase(*quantize);
        dequantize->graph().erase(*dequantize);
      } else if (leaves_region) {
        std::swap(codes.name, quantize->output()->name);
        std::swap(codes.extra, quantize->output()->extra);
        std::swap(codes.annotations, quantize->output()->annotations);
      }
    }
    if (!is_flipped(i)) continue;
    for (const std::vector<Node*>& changed : {nodes(i), converters(i)}) {
      for (Node* node : changed) node->origin.merge({.rules = {rule}});
    }
    for (const auto& [value, facts] : regions_[i].values) {
      // A name promises the same values.
      value->name = graph_->unique_name(value->name + "_" + std::string(dtype_name(value->dtype())));
      value->annotations.clear();
    }
  }
  graph_->sort();
  return std::ranges::count(regions_, true, &Region::flipped);
}

}  // namespace onnxfit
