#include "partition/partition.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "ops/traits.hpp"
#include "ops/work.hpp"
#include "partition/node_table.hpp"
#include "partition/stages.hpp"
#include "partition/units.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace {

// Shares of the model's work. A small model is worth no launch at all, yet its user asked for the device.
/// An island with this much stays, whatever it costs.
constexpr double major_share = 0.25;
/// The device as a whole needs this much if it is not worth its crossings, and `least_share` if it is.
constexpr double least_share_at_a_loss = 0.05;
constexpr double least_share = 0.01;

/// Without costs in the profile, a byte that crosses counts as a multiply-add, and a launch as this many.
/// That is about 10 microseconds of a host, and less than any device takes.
constexpr double launch_work = 1e5;

/// Nodes of one device stage that depend on each other.
struct Island {
  std::vector<const Node*> heavy_nodes;
  double work = 0;
  double bytes = 0;
};

class Payoff {
 public:
  Payoff(const Model& model, const Target& target) : table_(*model.graph), costs_(target.profile().costs) {
    for (int i = 0; i < table_.size(); ++i) {
      total_ += work_of(i);
      least_total_ += work_of(i, element_estimate);
    }
  }

  /// The heavy nodes of the islands that are not worth their crossings. The busiest island is never among them.
  [[nodiscard]] std::vector<const Node*> wasteful_nodes(const Partition& partition) const {
    std::vector<Island> islands;
    for (const Stage& stage : partition.stages) {
      if (stage.place == Place::device) std::ranges::move(islands_of(stage), std::back_inserter(islands));
    }
    if (!islands.empty()) islands.erase(std::ranges::max_element(islands, {}, &Island::work));
    std::vector<const Node*> nodes;
    for (const Island& island : islands) {
      if (island.work >= major_share * total_ || pays(island)) continue;
      nodes.insert(nodes.end(), island.heavy_nodes.begin(), island.heavy_nodes.end());
    }
    return nodes;
  }

  /// The device's share of the work, if that is next to nothing.
  [[nodiscard]] std::optional<double> negligible_share(const Partition& partition) const {
    Island all;
    for (const Stage& stage : partition.stages) {
      for (const Island& island : stage.place == Place::device ? islands_of(stage) : std::vector<Island>()) {
        all.work += island.work;
        all.bytes += island.bytes;
      }
    }
    // A guess at dynamic sizes never refuses a stage that pays.
    if (all.work >= (pays(all) ? least_share * least_total_ : least_share_at_a_loss * total_)) return std::nullopt;
    return all.work / total_;
  }

 private:
  /// Multiply-adds, or the elements that a light node writes. Views, sizes and constants take none.
  [[nodiscard]] double work_of(int index, double (*count)(const Value&) = typical_elements) const {
    const Node& node = table_.node(index);
    const Value* result = node.output() ? node.output() : node.output(1);
    if (!result || result->contents || is_view(node) || table_.is_fixed(index)) return 0;
    const double elements = count(*result);
    return is_heavy(node) ? multiply_adds(node) * elements / std::max(element_estimate(*result), 1.0) : elements;
  }

  [[nodiscard]] bool pays(const Island& island) const {
    if (!costs_) return island.work > island.bytes + std::min(launch_work, least_share * total_);
    return island.work / costs_->host_multiply_adds_per_second > device_seconds(*costs_, island.work, island.bytes);
  }

  [[nodiscard]] std::vector<Island> islands_of(const Stage& stage) const {
    std::unordered_map<int, int> leader;
    const auto leader_of = [&](int index) {
      while (leader.at(index) != index) index = leader[index] = leader.at(leader.at(index));
      return index;
    };
    std::vector<int> members;
    for (const Node* node : stage.nodes) {
      const int index = table_.index_of(node);
      if (table_.is_fixed(index)) continue;
      leader[members.emplace_back(index)] = index;
      for (const int source : table_.sources(index)) {
        if (leader.contains(source)) leader[leader_of(source)] = index;
      }
    }
    std::unordered_set<const Value*> crossing(stage.inputs.begin(), stage.inputs.end());
    crossing.insert(stage.outputs.begin(), stage.outputs.end());
    std::map<int, Island> by_leader;
    for (const int index : members) {
      const Node& node = table_.node(index);
      Island& island = by_leader[leader_of(index)];
      island.work += work_of(index);
      if (is_heavy(node)) island.heavy_nodes.push_back(&node);
      for (const std::vector<Value*>* values : {&table_.operands(index), &node.outputs()}) {
        for (const Value* value : *values) island.bytes += crossing.erase(value) > 0 ? typical_bytes(*value) : 0;
      }
    }
    std::vector<Island> islands;
    for (auto& entry : by_leader) islands.push_back(std::move(entry.second));
    return islands;
  }

  NodeTable table_;
  std::optional<Costs> costs_;
  double total_ = 0;
  /// With each dynamic size as 1.
  double least_total_ = 0;
};

std::string wasteful_note(const Model& model, const std::vector<const Node*>& nodes) {
  const std::string others = nodes.size() == 1 ? "" : " and " + count_of(nodes.size() - 1, "more node");
  return fmt::format("On the host, because so little work is not worth a device stage and its crossings: {}{}.",
                     user_label(model, *nodes.front()), others);
}

std::string negligible_note(double share) {
  return fmt::format(
      "The device would do {} of the work, which is not worth the crossings. --maximal-cut uses it all the same.",
      share < 0.001 ? "less than 0.1%" : fmt::format("only {:.1f}%", 100 * share));
}

}  // namespace

Partition worthwhile_partition(const Model& model, const Target& target, const RunsOnDevice& runs_on_device,
                               const PartitionOptions& options) {
  if (options.maximal_cut || !options.host_fallback) return partition(model, target, runs_on_device, options);
  std::unordered_set<const Node*> runnable;
  for (const Node* node : model.graph->nodes()) {
    checkpoint();
    if (runs_on_device(*node)) runnable.insert(node);
  }
  const auto place = [&] {
    return partition(model, target, [&](const Node& node) { return runnable.contains(&node); }, options);
  };
  Partition best = place();
  if (best.stages.size() < 2) return best;

  const Payoff payoff(model, target);
  const std::vector<const Node*> wasteful =
      best.device_stage_count() > 1 ? payoff.wasteful_nodes(best) : std::vector<const Node*>();
  if (!wasteful.empty()) {
    for (const Node* node : wasteful) runnable.erase(node);
    // An island that shares its stage with a busier one may cost no stage of its own.
    if (Partition fewer = place(); fewer.device_stage_count() < best.device_stage_count()) {
      best = std::move(fewer);
      best.notes.push_back(wasteful_note(model, wasteful));
    }
  }
  if (const std::optional<double> share = payoff.negligible_share(best)) {
    runnable.clear();
    best.stages = place().stages;
    best.notes.insert(best.notes.begin(), negligible_note(*share));
  }
  return best;
}

}  // namespace onnxfit
