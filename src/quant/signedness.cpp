#include "quant/regions.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/progress.hpp"
#include "ops/quantized.hpp"
#include "ops/saturation.hpp"
#include "quant/group.hpp"

namespace onnxfit {
namespace {

constexpr size_t saturation_cost = 1;
constexpr size_t refusal_cost = 1000;
constexpr size_t missing_kernel_cost = 1000 * refusal_cost;
/// A region's best type depends on its neighbours', but seldom on more.
constexpr int most_sweeps = 3;

/// In ONNX Runtime, so that the result could neither be verified nor fall back to the host.
bool lacks_kernel(Node& node) {
  if (!is_integer_product(node)) return false;
  const std::vector<QuantizedTensor> tensors = quantized_tensors(node);
  return !tensors.empty() && tensors[0].codes()->dtype() == DType::int8 && tensors[1].codes()->dtype() == DType::uint8;
}

/// A local search, from several starts: an operator may need all its operands to change before any of them gains.
class Search {
 public:
  Search(Graph& graph, const NodeTest& refused) : regions_(graph), refused_(&refused), affected_(regions_.size()) {
    for (size_t i = 0; i < regions_.size(); ++i) {
      std::unordered_set<Node*>& nodes = affected_[i];
      for (Node* node : regions_.nodes(i)) {
        nodes.insert(node);
        if (node->origin.rules.empty() && may_saturate(*node)) saturates_as_written_.insert(node);
        if (is_quantize(*node) && node->input(0)->producer()) nodes.insert(node->input(0)->producer());
        if (!is_dequantize(*node)) continue;
        for (const Use& use : node->output()->uses()) {
          if (!use.node->is_return()) nodes.insert(use.node);
        }
      }
      all_affected_.insert(nodes.begin(), nodes.end());
    }
  }

  size_t run() {
    std::vector<bool> best(regions_.size());
    std::pair<size_t, ptrdiff_t> least = {total_cost(), 0};
    const auto improve_from = [&](const auto& is_flipped) {
      if (least.first == 0) return;
      for (size_t i = 0; i < regions_.size(); ++i) set(i, is_flipped(i));
      descend();
      std::vector<bool> choice;
      for (size_t i = 0; i < regions_.size(); ++i) choice.push_back(regions_.is_flipped(i));
      const std::pair price = {total_cost(), std::ranges::count(choice, true)};
      if (price >= least) return;
      least = price;
      best = std::move(choice);
    };
    improve_from([](size_t) { return false; });
    for (const auto& [activations, weights] : {std::pair{false, false}, {false, true}, {true, true}}) {
      improve_from([&](size_t i) {
        const bool was_signed = regions_.is_signed(i) != regions_.is_flipped(i);
        return was_signed != (regions_.is_weight(i) ? weights : activations);
      });
    }
    for (size_t i = 0; i < regions_.size(); ++i) set(i, best[i]);
    return regions_.finish(signedness_rule);
  }

 private:
  void set(size_t region, bool flipped) {
    if (regions_.is_flipped(region) != flipped) regions_.flip(region);
  }

  /// An operator also pays for the refused quantizers of its group, since it would run in floats.
  [[nodiscard]] size_t cost(Node& node) const {
    size_t refusals = (*refused_)(node) ? 1 : 0;
    if (const std::optional<QdqGroup> group = qdq_group(node))
      refusals += std::ranges::count_if(group->members(), [&](const Node* member) { return (*refused_)(*member); });
    if (lacks_kernel(node)) return missing_kernel_cost;
    const bool saturates = may_saturate(node) && !saturates_as_written_.contains(&node);
    return (refusals * refusal_cost) + (saturates ? saturation_cost : 0);
  }

  [[nodiscard]] size_t sum_of_costs(const auto& nodes) const {
    size_t total = 0;
    for (Node* node : nodes) total += cost(*node);
    return total;
  }

  [[nodiscard]] size_t converter_cost(size_t region) const {
    return regions_.is_flipped(region) ? sum_of_costs(regions_.converters(region)) : 0;
  }

  [[nodiscard]] size_t total_cost() const {
    size_t total = sum_of_costs(all_affected_);
    for (size_t i = 0; i < regions_.size(); ++i) total += converter_cost(i);
    return total;
  }

  /// On a tie, the user's type wins.
  void descend() {
    bool changed = true;
    for (int sweep = 0; changed && sweep < most_sweeps; ++sweep) {
      changed = false;
      for (size_t i = 0; i < regions_.size(); ++i) {
        checkpoint();
        const auto price = [&] {
          return std::pair(sum_of_costs(affected_[i]) + converter_cost(i), regions_.is_flipped(i));
        };
        const auto before = price();
        if (before.first == 0 && !before.second) continue;
        regions_.flip(i);
        if (price() < before) {
          changed = true;
        } else {
          regions_.flip(i);
        }
      }
    }
  }

  CodeRegions regions_;
  const NodeTest* refused_;
  /// For each region, the nodes whose verdict may depend on its type.
  std::vector<std::unordered_set<Node*>> affected_;
  std::unordered_set<Node*> all_affected_;
  std::unordered_set<const Node*> saturates_as_written_;
};

}  // namespace

size_t choose_signedness(Graph& graph, const NodeTest& refused) {
  const auto is_at_fault = [&](Node* node) {
    return refused(*node) || (may_saturate(*node) && !node->origin.rules.empty());
  };
  return std::ranges::any_of(graph.all_nodes(), is_at_fault) ? Search(graph, refused).run() : 0;
}

}  // namespace onnxfit
