#include "calibration/quantize.hpp"

#include <algorithm>

#include "base/progress.hpp"
#include "calibration/encodings.hpp"
#include "calibration/insert.hpp"
#include "calibration/widths.hpp"
#include "ops/traits.hpp"

namespace onnxfit::calibration {
namespace {

/// Sensitivity takes many runs for each sample. One is enough for the report.
constexpr size_t samples_for_widths = 8;
constexpr size_t samples_for_report = 1;
constexpr size_t layers_reported = 5;

void calibrate(const CanonicalModel& model, Sites& sites, const MaskPaths& masks, int bits, bool widens, Feeds feeds) {
  std::vector<std::pair<const Node*, LayerCalibration>> layers;
  Strings names = recorded_tensors(sites);
  for (const Node* node : sites.operators) {
    if (!linear_layer_of(*node)) continue;
    layers.emplace_back(node, LayerCalibration(*node, *sites.scheme, feeds.size()));
    names.push_back(node->input(0)->name);
  }
  observe(model, names, feeds, "calibrating", [&](const NamedTensors& seen) {
    record_activations(sites, masks, seen);
    for (auto& [node, layer] : layers) layer.add(seen.at(node->input(0)->name));
  });
  choose_encodings(sites, masks, bits);
  report_progress("rounding weights");
  for (; !layers.empty(); layers.pop_back()) {
    const auto& [node, layer] = layers.back();
    const Activation& input = sites.activations[sites.activation_of.at(node->input(0))];
    sites.layers.emplace(node, layer.round((bits == 16 || widens ? input.wide : input.narrow).scale));
  }
}

/// A confident Softmax hides what a doubtful one would show, so its scores are watched instead.
Strings informative(const Graph& graph, Strings watched) {
  for (const Node* node : graph.nodes()) {
    if (has(node, Trait::softmax) && node->input(0)->producer())
      std::ranges::replace(watched, node->output()->name, node->input(0)->name);
  }
  return watched;
}

void summarize(const CanonicalModel& model, const Sites& sites, std::vector<NoiseSource> sources,
               Quantization& summary) {
  double total = 0;
  for (const NoiseSource& source : sources) total += source.error;
  std::ranges::stable_sort(sources, std::greater(), &NoiseSource::error);
  summary.estimated_error = std::sqrt(total);
  std::vector<LayerCost>& costs = summary.layers;
  for (const NoiseSource& source : sources) {
    if (costs.size() == layers_reported || source.error == 0) break;
    const Value* value = source.node ? source.node->output() : sites.activations[source.activation].values.front();
    const Node* node = sites.group_giving(*value) ? sites.group_giving(*value) : value->producer();
    const Strings names = node ? model.source_names(*node) : Strings();
    constexpr std::array causes = {"activations", "weights", "constants"};
    costs.push_back({names.empty() ? value->name : names.front(), node ? node->op.name() : "input",
                     causes.at(static_cast<size_t>(source.kind)), source.error / total});
  }
}

}  // namespace

void quantize(CanonicalModel& model, const NodeSet& nodes, const QuantizationScheme& scheme, int bits,
              const MaskPaths& masks, const Strings& watched, Feeds feeds, Quantization& summary) {
  Sites sites(*model.graph, nodes, scheme);
  if (bits == 16) sites.wide = sites.quantized;
  const bool widens = scheme.widens(bits);
  calibrate(model, sites, masks, bits, widens, feeds);
  std::vector<NoiseSource> sources =
      measure_sensitivity(model, sites, informative(*model.graph, watched),
                          spread_over(feeds, widens ? samples_for_widths : samples_for_report));
  if (widens) widen_sensitive_tensors(sites, sources);
  summarize(model, sites, std::move(sources), summary);
  insert_quantizers(*model.graph, sites);
}

}  // namespace onnxfit::calibration
