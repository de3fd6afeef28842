#include "calibration/masks.hpp"

#include <algorithm>
#include <cmath>

#include "ir/graph.hpp"
#include "ops/infer.hpp"
#include "ops/ranges.hpp"
#include "ops/traits.hpp"

namespace onnxfit::calibration {
namespace {

constexpr size_t samples_for_masks = 8;
constexpr int most_steps = 24;
/// exp(-20) is lost beside 1.
constexpr double vanishing = 20;
/// New data may spread further than the samples.
constexpr double spread_margin = 1.5;

bool is_huge(float element) { return std::abs(element) >= -masked_score; }

/// Walks back from a Softmax through sums, choices, factors and views.
class MaskFinder {
 public:
  explicit MaskFinder(const NamedTensors& feed) : feed_(&feed) {}

  /// Whether a mask reaches this value, where it should be `mask`.
  bool walk(Value& value, double mask, int steps) {
    if (value.dtype() != DType::float32 || steps == 0) return false;
    if (!seen_.emplace(&value, false).second) return seen_[&value];
    bool found = value.is_input() && std::ranges::any_of(feed_->at(value.name).floats(), is_huge);
    Node* node = value.producer();
    const Trait passes = Trait::selection | Trait::additive | Trait::multiplicative | Trait::extremum | Trait::cast;
    for (size_t slot = 0; has(node, passes) && slot < node->inputs().size(); ++slot) {
      if (node->input(slot)) found = walk_operand({node, slot}, mask, steps - 1) || found;
    }
    if (found) paths[&value] = mask;
    return seen_[&value] = found;
  }

  MaskPaths paths;
  /// The constants to clamp, with their largest magnitude.
  std::vector<std::pair<Use, double>> constants;

 private:
  bool walk_operand(const Use& use, double mask, int steps) {
    Node& node = *use.node;
    Value& operand = *node.input(use.slot);
    const bool divides = role_of(node, 1) == Role::divisor;
    const bool multiplies = has(node, Trait::multiplicative);
    if (divides && use.slot == 1) return false;
    if (const Tensor* constant = operand.constant()) {
      if (constant->dtype() != DType::float32) return false;
      const std::vector<float> elements = constant->floats();
      const auto huge = std::ranges::find_if(elements, is_huge);
      // A large positive factor may be a temperature.
      if (huge == elements.end() ||
          (multiplies && *huge > 0 && *huge < 1e8 && !range_of(*node.input(1 - use.slot)).whole))
        return false;
      constants.emplace_back(use, std::abs(mask));
      return true;
    }
    const double factor = multiplies ? node.input(1 - use.slot)->scalar().value_or(1) : 1;
    if (factor == 0 || is_huge(static_cast<float>(factor))) return false;
    const bool negates = has(node, Trait::additive) && !has(node, Trait::commutative | Trait::reduction) &&
                         use.slot + 1 == node.inputs().size();
    return walk(operand, (negates ? -mask : mask) * (divides ? factor : 1 / factor), steps);
  }

  const NamedTensors* feed_;
  std::unordered_map<const Value*, bool> seen_;
};

double spread_of(const CanonicalModel& model, const Strings& scores, Feeds feeds) {
  double spread = 0;
  observe(model, scores, spread_over(feeds, samples_for_masks), "measuring attention scores",
          [&](const NamedTensors& seen) {
            for (const std::string& name : scores) {
              std::vector<float> elements = seen.at(name).floats();
              std::erase_if(elements, [](float element) { return !(element > masked_score); });
              if (!elements.empty())
                spread = std::max<double>(spread, std::ranges::max(elements) - std::ranges::min(elements));
            }
          });
  return spread;
}

}  // namespace

MaskPaths clamp_masks(CanonicalModel& model, Feeds feeds) {
  Graph& graph = *model.graph;
  MaskFinder finder(feeds.front());
  Strings scores;
  for (const Node* node : graph.nodes()) {
    if (has(node, Trait::softmax) && finder.walk(*node->input(0), -1, most_steps))
      scores.push_back(node->input(0)->name);
  }
  if (scores.empty()) return {};

  const double size = std::ceil((spread_margin * spread_of(model, scores, feeds)) + vanishing);
  for (const auto& [use, factor] : finder.constants) {
    const Value& constant = *use.node->input(use.slot);
    std::vector<float> elements = constant.known->floats();
    for (float& element : elements)
      element = is_huge(element) ? std::copysign(static_cast<float>(size * factor), element) : element;
    const Tensor clamped = Tensor::from_floats(constant.known->dims(), elements);
    use.node->set_input(use.slot, &graph.add_constant(graph.unique_name(constant.name + "_clamped"), clamped));
    use.node->origin.merge({.rules = {mask_rule}});
  }
  for (Node* node : graph.nodes()) {
    if (finder.paths.contains(node->output())) infer(*node);
  }
  for (auto& [value, mask] : finder.paths) mask *= size;
  return finder.paths;
}

}  // namespace onnxfit::calibration
