#include "calibration/encodings.hpp"

#include <algorithm>

#include "base/progress.hpp"
#include "ir/range.hpp"
#include "ops/linear_layer.hpp"
#include "ops/ranges.hpp"
#include "ops/traits.hpp"

namespace onnxfit::calibration {
namespace {

/// The most room for new data. At 16 bits it is all taken, since clipping costs far more than coarser steps do.
constexpr double headroom = 2;
/// Rounding twice adds √2 times the noise of rounding once.
constexpr double most_coarsening = 1.35;
/// Keeps the products of scales within float32.
constexpr double least_width = 1e-12;

/// The part of `range` within `bounds`, with 0.
Range within(const Range& range, const Range& bounds) {
  return {std::min(std::max(range.low, bounds.low), 0.0), std::max(std::min(range.high, bounds.high), 0.0)};
}

const Node* softmax_reading(const Value& value) {
  const auto found = std::ranges::find_if(
      value.uses(), [](const Use& use) { return has_all(*use.node, Trait::softmax | Trait::exponential); });
  return found == value.uses().end() ? nullptr : found->node;
}

/// Wholly masked rows do not count: saturated, they come out uniform, as they do in float.
void record_rows(Activation& activation, const Tensor& scores, int64_t axis, double mask) {
  axis = normal_axis(axis, scores.rank());
  const int64_t length = scores.dims()[axis];
  const int64_t stride = element_count(std::span(scores.dims()).subspan(axis + 1));
  const std::vector<float> elements = scores.floats();
  for (int64_t row = 0; row * length < scores.size(); ++row) {
    const int64_t first = (row / stride * stride * length) + (row % stride);
    float peak = -HUGE_VALF;
    for (int64_t i = 0; i < length; ++i) peak = std::max(peak, elements[first + (i * stride)]);
    if (peak > mask / 2) activation.least_row_peak = std::min<double>(activation.least_row_peak, peak);
  }
  activation.row_length = std::max(activation.row_length, static_cast<double>(length));
}

Range sensitive_range_of(const Activation& activation, const Sites& sites, double steps) {
  Range all{0, 0};
  for (const Value* value : activation.values) {
    for (const Use& use : value->uses()) {
      if (sites.quantized.contains(use.node) && std::ranges::count(sites.shared_inputs(*use.node), use.slot) > 0 &&
          has(*use.node, Trait::selection | Trait::extremum))
        continue;
      // All that lies below this, in the flattest row, adds up to less than a step of the result.
      // The samples may hold only confident rows, whose peaks are high.
      const double floor = std::min(activation.least_row_peak, 0.0) - std::log(activation.row_length * steps);
      const bool has_floor = use.node == softmax_reading(*value) && std::isfinite(activation.least_row_peak);
      all = hull(all,
                 has_floor ? Range{.low = floor} : sensitive_range(use, steps, activation.histogram.extremes().high));
    }
  }
  return all;
}

std::optional<Encoding> fixed_encoding(const Activation& activation, const Sites& sites, DType type) {
  for (const Value* value : activation.rounded) {
    const Node* source = sites.group_giving(*value);
    const auto fixed = sites.scheme->fixed_ranges.find(source ? source->op : OpId());
    if (fixed == sites.scheme->fixed_ranges.end()) continue;
    const double scale = (fixed->second.high - fixed->second.low) / std::exp2(bit_width(type));
    return Encoding{scale, lowest_value(type) - std::nearbyint(fixed->second.low / scale), type};
  }
  return std::nullopt;
}

Encoding choose_encoding(const Activation& activation, const Sites& sites, const MaskPaths& masks, bool wide) {
  const QuantizationScheme& scheme = *sites.scheme;
  const DType type = activation_type(scheme, wide);
  if (const std::optional<Encoding> fixed = fixed_encoding(activation, sites, type)) return *fixed;
  const double steps = highest_value(type) - lowest_value(type);
  Range possible{0, 0};
  // What must be covered whether or not the samples showed it: a mask, a Pad's filler, small whole numbers.
  Range needed{0, 0};
  bool is_masked = false;
  for (const Value* value : activation.values) {
    const Node* source = value->producer();
    const Range own = sites.absorbed.contains(source) ? clipping_bounds(*source).value() : range_of(*value);
    possible = hull(possible, own);
    if (own.whole && own.high - own.low <= steps) needed = hull(needed, own);
    if (const auto mask = masks.find(value); mask != masks.end()) {
      needed = hull(needed, {mask->second, mask->second});
      is_masked = true;
    } else if (sites.quantized.contains(source) && has(source, Trait::movement) && role_of(*source, 2) == Role::bound &&
               source->input(2)) {
      const double filler = source->input(2)->scalar().value_or(0);
      if (std::abs(filler) < -masked_score) needed = hull(needed, {filler, filler});
    }
  }
  Range range = activation.histogram.extremes();
  const bool is_searched = !wide && scheme.takes(QuantizationStep::ranges);
  if ((wide || is_searched) && activation.tables.empty()) range = {range.low * headroom, range.high * headroom};
  if (is_masked && needed.low < 0) range.low = needed.low;
  const Range sensitive = sensitive_range_of(activation, sites, steps);
  range = within(within(range, possible), sensitive);
  if (is_searched) range = activation.histogram.best_range(range, steps, scheme.symmetric, is_masked);
  range = hull(range, within(needed, sensitive));
  // An absorbed Relu needs 0 to be the lowest code.
  if (range.high - range.low < least_width) range = within({-1, 1}, possible);
  Encoding encoding = encoding_for(range, type, scheme.symmetric);
  // Whole numbers may be compared, or become indices.
  const auto is_whole = [](const Value* value) { return range_of(*value).whole; };
  if (encoding.scale < 1 && !is_masked && std::ranges::all_of(activation.values, is_whole) && range.low == 0 &&
      !scheme.symmetric)
    encoding.scale = static_cast<float>(1 / std::floor((1 / encoding.scale) + 1e-3));
  return encoding;
}

/// Gives the result of a product or a sum with one number the codes of its operand, so that it is not rounded again.
/// A shift must be whole steps, for which the operand's may grow a little.
void carry_codes(Sites& sites, const Node& node) {
  if (node.inputs().size() != 2 || !is_broadcasting(node) || sites.group_giving(*node.output()) != &node) return;
  const size_t slot = node.constant_input(0) ? 1 : 0;
  const double number = node.input(1 - slot)->scalar().value_or(0);
  const bool commutes = has(node, Trait::commutative);
  const auto operand = sites.activation_of.find(node.input(slot));
  const auto result = sites.activation_of.find(node.output());
  if (number == 0 || (slot == 1 && !commutes) || operand == sites.activation_of.end() ||
      result == sites.activation_of.end())
    return;
  Activation& from = sites.activations[operand->second];
  Encoding& own = sites.activations[result->second].narrow;
  Encoding carried = from.narrow;
  if (has(node, Trait::multiplicative) && number > 0) {
    carried.scale = static_cast<float>(commutes ? carried.scale * number : carried.scale / number);
  } else if (has(node, Trait::additive) && !sites.scheme->symmetric && !fixed_encoding(from, sites, own.type)) {
    const double steps = std::trunc((commutes ? number : -number) / carried.scale);
    if (steps != 0) carried.scale = static_cast<float>(std::abs(number / steps));
    carried.zero_point -= steps;
    const bool is_in_range =
        carried.zero_point >= lowest_value(own.type) && carried.zero_point <= highest_value(own.type);
    if (!is_in_range || (steps == 0 && std::abs(number) > carried.scale / 8)) return;
  } else {
    return;
  }
  // The result's readers may have let it cover less.
  if (carried.scale > most_coarsening * own.scale) return;
  if (has(node, Trait::additive)) from.narrow.scale = carried.scale;
  own = carried;
}

}  // namespace

DType activation_type(const QuantizationScheme& scheme, bool wide) {
  if (scheme.signed_activations) return wide ? DType::int16 : DType::int8;
  return wide ? DType::uint16 : DType::uint8;
}

Encoding encoding_for(const Range& range, DType type, bool symmetric) {
  const bool is_empty = std::max(-range.low, range.high) < least_width;
  Encoding encoding = Encoding::covering(is_empty ? Range{-1, 1} : range, type, symmetric);
  encoding.scale = static_cast<float>(encoding.scale);
  return encoding;
}

Encoding constant_encoding(const Sites& sites, const Use& use) {
  const Node& node = *use.node;
  if (std::ranges::count(sites.shared_inputs(node), use.slot) > 0 && sites.activation_of.contains(node.output()))
    return sites.encoding(*node.output(), &node);
  const auto extremes = [&](size_t slot) {
    Histogram histogram;
    histogram.add(node.constant_input(slot)->floats());
    return histogram.extremes();
  };
  const bool is_weight = is_heavy(node) && use.slot == 1;
  const DType type = is_weight ? DType::int8 : activation_type(*sites.scheme, sites.wide.contains(&node));
  // Qualcomm's compiler refuses other 16-bit factors in a norm.
  const bool is_symmetric =
      is_weight || sites.scheme->symmetric || (bit_width(type) == 16 && has(node, Trait::normalization));
  Encoding encoding = encoding_for(extremes(use.slot), type, is_symmetric);
  if (use.slot == 1 && has_bias_slot(node) && node.constant_input(2) && !node.constant_input(0)) {
    const double for_bias = magnitude(extremes(2)) / sites.encoding(*node.input(0), &node).scale / most_bias_code;
    encoding.scale = static_cast<float>(std::max(encoding.scale, for_bias));
  }
  return encoding;
}

Strings recorded_tensors(const Sites& sites) {
  Strings names;
  for (const Activation& activation : sites.activations) {
    for (const Value* value : activation.values) {
      if (softmax_reading(*value) || std::ranges::count(activation.rounded, value) > 0) names.push_back(value->name);
    }
  }
  return names;
}

void record_activations(Sites& sites, const MaskPaths& masks, const NamedTensors& seen) {
  for (Activation& activation : sites.activations) {
    for (const Value* value : activation.rounded) activation.histogram.add(seen.at(value->name).floats());
    for (const Value* value : activation.values) {
      const Node* softmax = softmax_reading(*value);
      const double mask = masks.contains(value) ? masks.at(value) : -HUGE_VAL;
      if (softmax) record_rows(activation, seen.at(value->name), softmax->int_attr("axis"), mask);
    }
  }
}

void choose_encodings(Sites& sites, const MaskPaths& masks, int bits) {
  for (Activation& activation : sites.activations) {
    checkpoint();
    for (const Value* table : activation.tables) activation.histogram.add(table->known->floats());
    activation.sensitive = sensitive_range_of(activation, sites, std::exp2(bits));
    activation.narrow = choose_encoding(activation, sites, masks, false);
    activation.wide = choose_encoding(activation, sites, masks, true);
  }
  for (const Node* node : sites.scheme->takes(QuantizationStep::ranges) ? sites.operators : std::vector<Node*>()) {
    if (!masks.contains(node->output())) carry_codes(sites, *node);
  }
}

}  // namespace onnxfit::calibration
