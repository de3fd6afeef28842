#include "verify/test_data.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <unordered_set>

#include "base/text.hpp"
#include "ir/elements.hpp"
#include "ir/schema.hpp"
#include "ops/traits.hpp"
#include "quant/input_datatype.hpp"
#include "runtime/session.hpp"

namespace onnxfit::verification {
namespace {

/// SplitMix64. The standard's distributions differ between libraries, and a result must not.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t bits() {
    uint64_t z = state_ += 0x9E3779B97F4A7C15;
    z = (z ^ (z >> 30U)) * 0xBF58476D1CE4E5B9;
    z = (z ^ (z >> 27U)) * 0x94D049BB133111EB;
    return z ^ (z >> 31U);
  }
  /// In (0, 1).
  double uniform() { return (static_cast<double>(bits() >> 12U) + 0.5) * 0x1p-52; }
  /// In [low, high].
  double between(double low, double high) { return low + std::floor(uniform() * (high - low + 1)); }
  /// Mean 0 and variance 1: a sum of three uniform numbers, which is quick and nearly normal.
  double bell() {
    const uint64_t all = bits();
    constexpr uint64_t mask = (1U << 21U) - 1;
    return (static_cast<double>((all & mask) + ((all >> 21U) & mask) + (all >> 43U)) * 0x1p-20) - 3;
  }

 private:
  uint64_t state_;
};

/// What the readers of an input demand of its elements.
struct Demands {
  /// It indexes an axis of this length.
  std::optional<int64_t> index_bound;
  /// Nothing but Gathers reads it, and they also count from the end.
  bool only_gathered = true;
  /// It is a size or a count: at least 1, and small.
  std::optional<int64_t> count_bound;
  bool divides = false;
  /// An operator that ONNX does not define reads it, and may trust it.
  bool is_trusted = false;
  /// It is taken from 1, as an attention mask is before it is multiplied with the lowest float.
  bool is_complemented = false;
  /// It is summed into lengths.
  bool is_mask = false;
  /// It must give the one length that the cache and the new tokens have together: less one, or as it is.
  std::optional<int64_t> exact_length;
  /// Constants that it is compared with.
  std::vector<double> special;
};

void tighten(std::optional<int64_t>& bound, std::optional<int64_t> other) {
  if (other) bound = std::max<int64_t>(1, std::min(bound.value_or(*other), *other));
}

/// Follows an input through moves, casts and integer arithmetic.
Demands demands_on(const Value& input) {
  Demands demands;
  std::vector<const Value*> pending{&input};
  std::unordered_set<const Value*> seen{&input};
  while (!pending.empty()) {
    const Value& value = *pending.back();
    pending.pop_back();
    for (const auto& [node, slot] : value.uses()) {
      if (node->is_return() || has(node, Trait::shape_only)) continue;
      const Role role = role_of(*node, slot);
      const std::optional<int64_t> limit = operand_limit(*node, slot);
      if (role == Role::index) tighten(demands.index_bound, limit);
      if (role == Role::count) tighten(demands.count_bound, limit);
      if (role == Role::total_length) demands.exact_length = limit;
      demands.only_gathered &= role == Role::index && has(node, Trait::gather);
      demands.divides |= role == Role::divisor;
      demands.is_trusted |= !node->op.domain().empty() && !newest_schema(node->op);
      const bool subtracts = has_all(*node, Trait::additive | Trait::broadcasting) && !has(node, Trait::commutative);
      demands.is_complemented |= subtracts && slot == 1 && node->input(0)->scalar() == 1.0;
      const bool sums = has(node, Trait::additive) && !has(node, Trait::unary | Trait::broadcasting);
      if (sums && slot == 0 && is_integer(input.dtype())) {
        const Demands on_sum = demands_on(*node->output());
        demands.is_mask |= on_sum.count_bound || on_sum.index_bound || on_sum.is_trusted;
        if (on_sum.exact_length) demands.exact_length = on_sum.exact_length;
      }
      if (has_all(*node, Trait::comparison | Trait::commutative) && node->input(1 - slot)->scalar())
        demands.special.push_back(*node->input(1 - slot)->scalar());

      const bool moves =
          (slot == 0 && has(node, Trait::movement | Trait::cast)) || has_all(*node, Trait::movement | Trait::join);
      for (const Value* output : node->outputs()) {
        const bool computes =
            output && is_integer(output->dtype()) && (is_broadcasting(*node) || is_unary_elementwise(*node));
        if (output && (moves || computes) && seen.insert(output).second) pending.push_back(output);
      }
    }
  }
  std::ranges::sort(demands.special);
  return demands;
}

double draw_real(Random& random, Distribution distribution, DType dtype) {
  switch (distribution) {
    case Distribution::normal:
      return random.bell();
    case Distribution::positive:
      return random.uniform();
    case Distribution::negative:
      return -4 * random.uniform();
    case Distribution::large:
      return random.bell() * (dtype == DType::float16 ? 6 : 60);
    case Distribution::tiny:
      return random.bell() * (dtype == DType::float16 ? 3e-2 : 1e-3);
    case Distribution::steps:
      return random.between(-8, 8) / 2;
    case Distribution::far_below:
      return -(dtype == DType::float16 ? 6 : 30) * (1 + random.uniform());
    case Distribution::non_finite: {
      constexpr double infinity = std::numeric_limits<double>::infinity();
      const std::array values{std::nan(""), infinity, -infinity, random.bell(), random.bell()};
      return values.at(random.bits() % values.size());
    }
  }
  return 0;
}

/// An integer without a known use may be a mask, so only extreme data leaves 0 and 1.
std::pair<double, double> integer_range(const Demands& demands, Distribution distribution, DType dtype) {
  if (demands.count_bound && !demands.index_bound) return {1, *demands.count_bound};
  if (demands.index_bound) {
    const auto length = static_cast<double>(std::min(*demands.index_bound, demands.count_bound.value_or(INT64_MAX)));
    return {demands.only_gathered && distribution == Distribution::steps ? -length : 0, length - 1};
  }
  if (bit_width(dtype) == 8) return {demands.divides ? 1 : lowest_value(dtype), highest_value(dtype)};
  if (demands.divides) return {1, 9};
  if (demands.is_trusted || demands.is_complemented) return {0, 1};
  if (distribution == Distribution::large) return {-1000, 1000};
  return is_extreme(distribution) ? std::pair(-8.0, 8.0) : std::pair(0.0, 1.0);
}

template <typename Next>
Tensor filled(DType dtype, const Ints& dims, const Next& next) {
  std::vector<std::byte> bytes(byte_size(dtype, dims));
  const auto width = static_cast<size_t>(bit_width(dtype) / 8);
  std::vector<double> block;
  for (size_t done = 0; done < bytes.size(); done += block.size() * width) {
    block.resize(std::min<size_t>(4096, (bytes.size() - done) / width));
    for (double& element : block) element = next();
    encode_elements(dtype, block.data(), block.size(), &bytes[done]);
  }
  return {dtype, dims, Bytes::owning(std::move(bytes))};
}

/// Moves a number that lies outside into the range.
double inside(const Range& range, double number, Random& random) {
  if (number < range.low || number > range.high) {
    const bool is_narrow = range.high - range.low <= 1e4;
    if (is_narrow) number = range.low + (random.uniform() * (range.high - range.low));
    number = number < range.low    ? range.low + std::abs(number)
             : number > range.high ? range.high - std::abs(number)
                                   : number;
  }
  return std::clamp(range.whole ? std::round(number) : number, range.low, range.high);
}

/// Each row has ones, then zeros.
Tensor mask(DType dtype, const Ints& dims, bool is_full, Random& random) {
  const int64_t width = dims.empty() ? 1 : dims.back();
  int64_t position = 0;
  double length = 0;
  return filled(dtype, dims, [&] {
    if (position % width == 0)
      length = is_full ? static_cast<double>(width) : random.between(1, static_cast<double>(width));
    return static_cast<double>(position++ % width) < length ? 1.0 : 0.0;
  });
}

Tensor numbers(const Value& input, const Ints& dims, const Demands& demands, const Draw& draw, Random& random) {
  const DType dtype = input.dtype();
  if (const std::optional<InputDatatype> type = input_datatype(input)) {
    const double low = std::max(type->range.low, lowest_value(dtype));
    const double high = std::min(type->range.high, highest_value(dtype));
    return filled(dtype, dims,
                  [&] { return type->is_bipolar() ? (2 * random.between(0, 1)) - 1 : random.between(low, high); });
  }
  if (is_float(dtype) && !demands.index_bound && !demands.count_bound) {
    // A single divisor is a speed or a temperature, and a small one may ask for vast tensors.
    const bool is_rate = demands.divides && element_count(dims) == 1 && !is_extreme(draw.distribution);
    return filled(dtype, dims, [&] {
      return inside(input.range, is_rate ? 0.5 + random.uniform() : draw_real(random, draw.distribution, dtype),
                    random);
    });
  }
  if (demands.is_mask) return mask(dtype, dims, demands.exact_length || draw.plain_integer, random);
  if (demands.exact_length) return filled(dtype, dims, [&] { return static_cast<double>(*demands.exact_length); });
  if (draw.plain_integer) return filled(dtype, dims, [&] { return inside(input.range, *draw.plain_integer, random); });
  const auto [low, high] = integer_range(demands, draw.distribution, dtype);
  return filled(dtype, dims,
                [&, least = std::max(low, lowest_value(dtype)), most = std::min(high, highest_value(dtype))] {
                  const bool special = !demands.special.empty() && !demands.index_bound && random.bits() % 2 == 0;
                  const double number =
                      special ? demands.special[random.bits() % demands.special.size()] : random.between(least, most);
                  return inside(input.range, number, random);
                });
}

/// The words that the model knows, and one that it does not.
Tensor words(const Graph& graph, const Ints& dims, Random& random) {
  Strings known{"unheard of"};
  for (const Node* node : graph.all_nodes()) {
    for (const Attribute& attribute : node->attributes) {
      if (const auto* texts = std::get_if<Strings>(&attribute.value))
        known.insert(known.end(), texts->begin(), texts->end());
    }
  }
  Strings chosen(static_cast<size_t>(element_count(dims)));
  for (std::string& word : chosen) word = known[random.bits() % known.size()];
  return Tensor::from_strings(dims, std::move(chosen));
}

}  // namespace

NamedTensors make_sample(const Graph& graph, const Reference& reference, const InputShapes& shapes, NamedTensors given,
                         const Draw& draw) {
  Random random(Random(draw.seed).bits());
  unsigned switches = 0;
  for (const Value* input : graph.inputs()) {
    if (given.contains(input->name)) continue;
    const Ints& dims = shapes.at(input->name);
    const DType dtype = input->dtype();
    const Value* inferred = reference.find(input->name);
    const Demands demands = inferred ? demands_on(*inferred) : Demands();
    Tensor& data = given[input->name];
    if (dtype == DType::string) {
      data = words(graph, dims, random);
    } else if (!is_arithmetic(dtype)) {
      throw Unsupported(fmt::format("there is no test data for the input {}, which is {}", in_quotes(input->name),
                                    input->type.opaque.empty() ? dtype_name(dtype) : "not a tensor"));
    } else if (dtype == DType::boolean && element_count(dims) == 1) {
      // Switches count through their combinations, so that each branch is taken.
      data = Tensor::scalar(dtype, static_cast<double>((~draw.seed >> (switches++ % 3)) & 1U)).reshaped(dims);
    } else if (is_integer(dtype) && element_count(dims) == 1 && draw.seed % 8 < demands.special.size() &&
               !draw.plain_integer) {
      data = Tensor::scalar(dtype, demands.special[draw.seed % 8]).reshaped(dims);
    } else {
      data = numbers(*input, dims, demands, draw, random);
    }
  }
  return given;
}

}  // namespace onnxfit::verification
