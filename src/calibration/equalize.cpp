#include "calibration/equalize.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/progress.hpp"
#include "ops/infer.hpp"
#include "ops/linear_layer.hpp"
#include "ops/traits.hpp"

namespace onnxfit::calibration {
namespace {

using Numbers = std::vector<double>;

constexpr size_t most_samples = 32;
/// A channel counts as at least this part of the widest, since one that the samples left quiet may not stay so.
constexpr double least_share = 1.0 / 32;
/// The estimated noise must fall to this part, or the user's weights stay.
constexpr double worthwhile = 0.8;
/// What rounding by the effect on the output leaves of the weights' noise, roughly.
constexpr double weight_noise_left = 0.3;
/// Outliers are channels this many times as wide as all but a few.
constexpr double outlier_ratio = 4;
constexpr double usual_share = 0.95;

/// Tensors whose channels must all take the same factors, with the nodes around them.
struct Region {
  /// Counted from the end.
  int64_t axis = 0;
  int64_t channels = 0;
  std::vector<Value*> values;
  /// The layers that give them, and those that read them.
  std::vector<Node*> sources;
  std::vector<Node*> sinks;
  /// Biases and norms' factors, which are divided too.
  std::vector<Use> constants;
  /// Norms that read them. A Mul before each must undo the factors.
  std::vector<Node*> norms;
};

/// A layer with channels along that axis, whose weights are its own to change.
bool is_layer(const Node& node, int64_t axis) {
  const std::optional<LinearLayer> layer = linear_layer_of(node);
  return layer && layer->data_axis == axis && node.input(1)->uses().size() == 1;
}

/// Grows the region from its first value. False if a factor would reach a node that cannot take it.
bool grow(Region& region, const NodeSet& nodes, bool admits_norms) {
  const auto add = [&](Value* value) {
    if (std::ranges::count(region.values, value) == 0) region.values.push_back(value);
  };
  for (size_t i = 0; i < region.values.size(); ++i) {
    const Value& value = *region.values[i];
    Node* source = value.producer();
    if (!nodes.contains(source) || &value != source->output() || value.dtype() != DType::float32) return false;
    if (value.rank() < -region.axis || value.type.shape->end()[region.axis] != region.channels) return false;
    if (is_layer(*source, region.axis)) {
      region.sources.push_back(source);
      if (source->input(2)) region.constants.push_back({source, 2});
    } else if (ends_with_channel_factors(*source, region.axis)) {
      for (size_t slot = 1; source->input(slot); ++slot) region.constants.push_back({source, slot});
    } else {
      const std::vector<size_t> slots = channel_scaled_inputs(*source, region.axis);
      if (slots.empty()) return false;
      for (const size_t slot : slots) {
        const Tensor* constant = source->constant_input(slot);
        if (constant && (constant->rank() < -region.axis || constant->dims().end()[region.axis] != region.channels ||
                         constant->size() != region.channels))
          return false;
        constant ? region.constants.push_back({source, slot}) : add(source->input(slot));
      }
    }
    for (const Use& use : value.uses()) {
      if (!nodes.contains(use.node)) return false;
      if (is_layer(*use.node, region.axis)) {
        region.sinks.push_back(use.node);
      } else if (std::ranges::count(channel_scaled_inputs(*use.node, region.axis), use.slot) > 0) {
        add(use.node->output());
      } else if (admits_norms && use.slot == 0 && has(use.node, Trait::normalization) && region.axis == -1) {
        region.norms.push_back(use.node);
      } else {
        return false;
      }
    }
  }
  return true;
}

std::vector<Region> find_regions(const Graph& graph, const NodeSet& nodes, bool admits_norms) {
  std::vector<Region> regions;
  std::unordered_set<const Value*> seen;
  for (const Node* node : graph.nodes()) {
    const std::optional<LinearLayer> layer = nodes.contains(node) ? linear_layer_of(*node) : std::nullopt;
    if (!layer || seen.contains(node->input(0))) continue;
    Region region{layer->data_axis, layer->groups * layer->inputs, {node->input(0)}};
    const bool closed = grow(region, nodes, admits_norms);
    seen.insert(region.values.begin(), region.values.end());
    if (closed && region.channels > 1 && !region.sinks.empty() && region.norms.size() <= 1)
      regions.push_back(std::move(region));
  }
  return regions;
}

struct ChannelStatistics {
  Numbers low;
  Numbers high;
  /// The sum of the samples' mean squares.
  Numbers power;
  double samples = 0;

  void add(const Tensor& tensor, int64_t axis) {
    const int64_t channels = tensor.dims().end()[axis];
    const int64_t run = element_count(std::span(tensor.dims()).last(-axis - 1));
    for (Numbers* numbers : {&low, &high, &power}) numbers->resize(channels);
    const std::vector<float> elements = tensor.floats();
    for (int64_t start = 0; start < tensor.size(); start += run) {
      const int64_t channel = start / run % channels;
      float least = 0;
      float most = 0;
      float squares = 0;
      for (const float element : std::span(elements).subspan(start, run)) {
        least = std::min(least, element);
        most = std::max(most, element);
        squares += element * element;
      }
      low[channel] = std::min<double>(low[channel], least);
      high[channel] = std::max<double>(high[channel], most);
      power[channel] +=
          static_cast<double>(squares) * static_cast<double>(channels) / static_cast<double>(tensor.size());
    }
    ++samples;
  }
};
using Statistics = std::unordered_map<const Value*, ChannelStatistics>;

/// The largest magnitude and the sum of squares of each kernel, by output and then by input.
struct Kernels {
  Kernels(const Node& node, const QuantizationScheme& scheme)
      : layer(linear_layer_of(node).value()), per_channel(scheme.per_channel.contains(node.op)) {
    const std::vector<float> weights = node.constant_input(1)->floats();
    for (int64_t i = 0; i < layer.outputs * layer.inputs; ++i) {
      float& most = peak.emplace_back();
      float& squares = energy.emplace_back();
      for (const float weight :
           std::span(weights).subspan(layer.position(i / layer.inputs, i % layer.inputs), layer.taps)) {
        most = std::max(most, std::abs(weight));
        squares += weight * weight;
      }
    }
  }

  LinearLayer layer;
  bool per_channel;
  std::vector<float> peak;
  std::vector<float> energy;
};

/// The noise that quantizing a layer's input and weights adds, over the signal, as a mean over its outputs.
double reading_noise(const Kernels& kernels, const ChannelStatistics& x, const Numbers& factors, double steps) {
  const LinearLayer& layer = kernels.layer;
  Range range{0, 0};
  for (size_t c = 0; c < factors.size(); ++c)
    range = {std::min(range.low, x.low[c] / factors[c]), std::max(range.high, x.high[c] / factors[c])};
  const double step = (range.high - range.low) / steps;
  Numbers signal(layer.outputs);
  Numbers gain(layer.outputs);
  Numbers peak(layer.outputs);
  Numbers power(layer.outputs);
  for (int64_t o = 0; o < layer.outputs; ++o) {
    for (int64_t i = 0, c = layer.first_input(o); i < layer.inputs; ++i, ++c) {
      const double square = factors[c] * factors[c];
      signal[o] += kernels.energy[(o * layer.inputs) + i] * x.power[c] / x.samples;
      gain[o] += kernels.energy[(o * layer.inputs) + i] * square;
      peak[o] = std::max(peak[o], kernels.peak[(o * layer.inputs) + i] * factors[c]);
      power[o] += static_cast<double>(layer.taps) * x.power[c] / x.samples / square;
    }
  }
  if (!kernels.per_channel) std::ranges::fill(peak, std::ranges::max(peak));
  const double floor = least_share * least_share * std::reduce(signal.begin(), signal.end()) / layer.outputs;
  double noise = 0;
  for (int64_t o = 0; o < layer.outputs; ++o)
    noise +=
        ((step * step * gain[o]) + (weight_noise_left * std::pow(peak[o] / 127, 2) * power[o])) / (signal[o] + floor);
  return noise / static_cast<double>(layer.outputs);
}

/// The same for the weights of a layer that gives the channels. A scale per channel makes it independent of them.
double giving_noise(const Kernels& kernels, const Numbers& factors) {
  const LinearLayer& layer = kernels.layer;
  Numbers energy(layer.outputs);
  double peak = 0;
  for (int64_t i = 0; i < layer.outputs * layer.inputs; ++i) {
    const double factor = factors[i / layer.inputs];
    peak = std::max(peak, kernels.peak[i] / factor);
    energy[i / layer.inputs] += kernels.energy[i] / (factor * factor) / static_cast<double>(layer.inputs * layer.taps);
  }
  double noise = 0;
  for (const double own : energy) noise += weight_noise_left / (1 + (own / std::pow(peak / 127, 2)));
  return noise / static_cast<double>(layer.outputs);
}

void limit_spread(Numbers& sizes) {
  const double most = std::ranges::max(sizes);
  for (double& size : sizes) size = (size / most) + least_share;
}

/// Tries factors of the form range^a / weight^b. Empty if none is worthwhile.
Numbers best_factors(const Region& region, const Statistics& statistics, const QuantizationScheme& scheme, int bits) {
  std::vector<Kernels> sinks;
  Numbers ranges(region.channels);
  Numbers weights(region.channels);
  for (const Node* node : region.sinks) {
    const Kernels& kernels = sinks.emplace_back(*node, scheme);
    const ChannelStatistics& x = statistics.at(node->input(0));
    const double widest = std::max(std::ranges::max(x.high), -std::ranges::min(x.low));
    for (int64_t c = 0; c < region.channels; ++c)
      ranges[c] = std::max({ranges[c], x.high[c] / widest, -x.low[c] / widest});
    for (int64_t i = 0; i < std::ssize(kernels.peak); ++i) {
      double& weight = weights[kernels.layer.first_input(i / kernels.layer.inputs) + (i % kernels.layer.inputs)];
      weight = std::max<double>(weight, kernels.peak[i]);
    }
  }
  limit_spread(ranges);
  limit_spread(weights);
  std::vector<Kernels> sources;
  for (const Node* node : region.sources) {
    if (!scheme.per_channel.contains(node->op)) sources.emplace_back(*node, scheme);
  }
  const auto noise = [&](const Numbers& factors) {
    double sum = 0;
    for (size_t i = 0; i < sinks.size(); ++i)
      sum += reading_noise(sinks[i], statistics.at(region.sinks[i]->input(0)), factors, std::exp2(bits));
    for (const Kernels& kernels : sources) sum += giving_noise(kernels, factors);
    return sum;
  };
  Numbers best;
  double least = worthwhile * noise(Numbers(region.channels, 1));
  for (const auto& [a, b] : {std::pair{0.5, 0.0}, {0.5, 0.5}, {0.75, 0.25}, {0.9, 0.0}, {0.25, 0.75}}) {
    Numbers factors;
    for (int64_t c = 0; c < region.channels; ++c) factors.push_back(std::pow(ranges[c], a) / std::pow(weights[c], b));
    // NaN, from a tensor of zeros, is never less.
    if (const double own = noise(factors); own < least) std::tie(best, least) = std::pair(std::move(factors), own);
  }
  return best;
}

/// A transformer's residual sums have a few huge channels. Shrunk, they let the layer and the sum do with 8 bits, and
/// only the Mul and the norm need 16. Empty if there are none.
Numbers outlier_factors(const ChannelStatistics& x) {
  Numbers factors(x.low.size());
  std::ranges::transform(x.low, x.high, factors.begin(), [](double low, double high) { return std::max(-low, high); });
  Numbers sorted = factors;
  std::ranges::sort(sorted);
  const double usual = sorted[static_cast<size_t>(usual_share * static_cast<double>(sorted.size() - 1))];
  if (!(usual > 0 && sorted.back() > outlier_ratio * usual)) return {};
  // The sum's other term is read by layers too. Up to here, a shrunk channel at most doubles the noise that they get.
  const double most = std::sqrt(static_cast<double>(factors.size()));
  for (double& factor : factors) factor = std::clamp(factor / usual, 1.0, most);
  return factors;
}

void undo_factors(Node& norm, const Numbers& factors) {
  Graph& graph = norm.graph();
  Value& scaled = *norm.input(0);
  const Tensor elements = Tensor::from_doubles(DType::float32, {std::ssize(factors)}, factors);
  Value& constant = graph.add_constant(graph.unique_name(scaled.name + "_factors"), elements);
  Node& product = graph.add_node("Mul", {&scaled, &constant}, &norm);
  product.name = graph.unique_name(norm.name + "_input");
  product.origin = {norm.origin.nodes, {equalization_rule}};
  norm.set_input(0, &product.add_output(scaled.name));
}

void change_constant(const Use& use, const std::function<void(std::vector<float>&)>& change) {
  const Value& old = *use.node->input(use.slot);
  std::vector<float> elements = old.known->floats();
  change(elements);
  Graph& graph = use.node->graph();
  const Tensor changed = Tensor::from_floats(old.known->dims(), elements);
  use.node->set_input(use.slot, &graph.add_constant(graph.unique_name(old.name), changed));
  use.node->origin.merge({.rules = {equalization_rule}});
}

void scale_weights(Node& node, const std::function<double(int64_t output, int64_t input)>& factor) {
  const LinearLayer layer = linear_layer_of(node).value();
  change_constant({&node, 1}, [&](std::vector<float>& weights) {
    for (int64_t o = 0; o < layer.outputs; ++o) {
      for (int64_t i = 0; i < layer.inputs; ++i) {
        const auto own = static_cast<float>(factor(o, layer.first_input(o) + i));
        for (float& weight : std::span(weights).subspan(layer.position(o, i), layer.taps)) weight *= own;
      }
    }
  });
}

void apply_factors(const Region& region, const Numbers& factors) {
  for (Node* node : region.sources) scale_weights(*node, [&](int64_t output, int64_t) { return 1 / factors[output]; });
  for (Node* node : region.sinks) scale_weights(*node, [&](int64_t, int64_t input) { return factors[input]; });
  for (const Use& use : region.constants) {
    change_constant(use, [&](std::vector<float>& elements) {
      for (size_t c = 0; c < elements.size(); ++c) elements[c] /= static_cast<float>(factors[c]);
    });
  }
  for (Node* norm : region.norms) undo_factors(*norm, factors);
  for (Value* value : region.values) {
    // A name promises the same values.
    value->name = value->graph().unique_name(value->name + "_equalized");
    value->range = {};
  }
}

}  // namespace

size_t equalize_channels(CanonicalModel& model, const NodeSet& nodes, const QuantizationScheme& scheme, int bits,
                         Feeds feeds) {
  const std::vector<Region> regions = find_regions(*model.graph, nodes, scheme.widens(bits));
  if (regions.empty()) return 0;
  std::unordered_map<const Value*, int64_t> axes;
  Strings names;
  for (const Region& region : regions) {
    for (const Node* sink : region.norms.empty() ? region.sinks : region.norms) {
      if (axes.emplace(sink->input(0), region.axis).second) names.push_back(sink->input(0)->name);
    }
  }
  Statistics statistics;
  observe(model, names, spread_over(feeds, most_samples), "measuring channels", [&](const NamedTensors& seen) {
    // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): each tensor has its own statistics.
    for (const auto& [value, axis] : axes) statistics[value].add(seen.at(value->name), axis);
  });

  size_t count = 0;
  for (const Region& region : regions) {
    checkpoint();
    const Numbers factors = region.norms.empty() ? best_factors(region, statistics, scheme, bits)
                                                 : outlier_factors(statistics.at(region.norms.front()->input(0)));
    if (factors.empty()) continue;
    apply_factors(region, factors);
    ++count;
  }
  for (Node* node : count > 0 ? model.graph->nodes() : std::vector<Node*>()) infer(*node);
  return count;
}

}  // namespace onnxfit::calibration
