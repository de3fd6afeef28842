#include "driver/coverage.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <unordered_set>

#include "base/progress.hpp"
#include "driver/edge_faults.hpp"
#include "ir/schema.hpp"
#include "ops/traits.hpp"
#include "partition/partition.hpp"
#include "rewrite/fold.hpp"
#include "runtime/isolated_session.hpp"

namespace onnxfit {
namespace {

using Cause = Legality::Cause;

/// Whether nodes of different operators can share this fault.
bool spans_operators(Cause cause) {
  return cause == Cause::dynamic_shape || cause == Cause::dtype || cause == Cause::rank || cause == Cause::size ||
         cause == Cause::unknown;
}

struct Judgement {
  std::vector<Blocker> blockers;
  /// The nodes of each blocker.
  std::vector<std::vector<const Node*>> groups;
  /// Nodes of the main graph that are refused, or hold a node that is.
  NodeSet refused;
};

Judgement judge_all(const CanonicalModel& model, const Target& target, int opset) {
  Judgement judgement;
  std::map<std::tuple<Cause, std::string, std::string>, size_t> group_of;
  // The bodies of a refused node would only repeat its fault.
  NodeSet closed;
  for (Node* node : model.graph->all_nodes()) {
    checkpoint();
    if (closed.contains(node->graph().owner())) {
      closed.insert(node);
      continue;
    }
    Legality legality = target.check(*node, opset);
    if (legality.legal()) continue;
    closed.insert(node);
    judgement.refused.insert(enclosing_node(*node, *model.graph));

    const auto key = std::tuple(legality.cause, spans_operators(legality.cause) ? "" : node->op.name(), legality.need);
    const size_t group = group_of.emplace(key, group_of.size()).first->second;
    if (group == judgement.blockers.size()) {
      judgement.blockers.push_back({.cause = legality.cause, .need = legality.need});
      judgement.groups.emplace_back();
    }
    const Strings names = model.source_names(*node);
    judgement.groups[group].push_back(node);
    judgement.blockers[group].nodes.push_back(
        {names.empty() ? node->name : names.front(), node->op.name(), std::move(legality.found), node->origin.nodes});
  }
  return judgement;
}

Strings ops_by_frequency(const Blocker& blocker) {
  std::map<std::string, size_t> counts;
  for (const Blocker::Instance& node : blocker.nodes) ++counts[node.op];
  Strings ops;
  for (const auto& [op, count] : counts) ops.push_back(op);
  std::ranges::stable_sort(ops, std::greater(), [&](const std::string& op) { return counts.at(op); });
  return ops;
}

Coverage count_work(const CanonicalModel& model, const Work& work, const RunsOnDevice& on_device) {
  Coverage coverage;
  for (const Node* node : model.graph->nodes()) {
    ++coverage.nodes;
    work.add_to(coverage, *node);
    if (!on_device(*node)) continue;
    ++coverage.device_nodes;
    coverage.device_multiply_adds += work.of(*node);
  }
  return coverage;
}

Coverage judged_coverage(const CanonicalModel& model, const Work& work, const Target& target, int opset) {
  Judgement judgement = judge_all(model, target, opset);
  const RunsOnDevice on_device = [&](const Node& node) { return !judgement.refused.contains(&node); };
  const Fragmentation fragmentation = blocker_costs(model, on_device, judgement.groups);

  Coverage coverage = count_work(model, work, on_device);
  coverage.fit = judgement.blockers.empty() ? Coverage::Fit::whole : Coverage::Fit::no;
  coverage.partitions = fragmentation.partitions;
  coverage.blockers = std::move(judgement.blockers);
  for (size_t i = 0; i < coverage.blockers.size(); ++i) {
    coverage.blockers[i].partitions = fragmentation.costs[i];
    coverage.blockers[i].ops = ops_by_frequency(coverage.blockers[i]);
  }
  // A blocker that takes most of the model leaves few partitions to count, yet matters most.
  std::ranges::stable_sort(coverage.blockers, std::greater(), [&](const Blocker& blocker) {
    const bool everywhere = blocker.ops.size() > 1 && 2 * blocker.nodes.size() > coverage.nodes;
    return std::tuple(everywhere, blocker.partitions, blocker.nodes.size());
  });
  for (Blocker& blocker : coverage.blockers) {
    blocker.partitions = std::min(blocker.partitions, std::max<size_t>(coverage.partitions, 1) - 1);
  }
  return coverage;
}

std::string opset_need(int opset, const Target& target) {
  const std::string range = target.min_opset() == target.max_opset()
                                ? std::to_string(target.max_opset())
                                : fmt::format("{} to {}", target.min_opset(), target.max_opset());
  return fmt::format("its opset is {}, and the target reads {}", opset, range);
}

}  // namespace

Coverage coverage_as_is(const CanonicalModel& imported, const Work& work, int file_opset, const Target& target) {
  std::optional<CanonicalModel> folded;
  if (target.profile().folds_constants) {
    folded = imported.clone();
    fold_known_values(*folded->graph);
    for (Node* node : folded->graph->is_quantized ? folded->graph->nodes() : std::vector<Node*>()) {
      if (!has(node, Trait::quantize) || !node->constant_input(0)) continue;
      if (const auto codes = constant_outputs(*node, evaluate_on_runtime)) replace_with_constants(*node, *codes);
    }
  }
  const CanonicalModel& model = folded ? *folded : imported;
  const int nearest = nearest_opset(model, target);
  const int own = model.opset() == 0 ? nearest : model.opset();
  Coverage coverage = judged_coverage(model, work, target, own);
  // An opset that the target cannot read is one blocker, and not one for each operator.
  if (own != nearest) coverage.blockers = judged_coverage(model, work, target, nearest).blockers;
  if (coverage.blockers.empty()) {
    for (Obstacle& obstacle : edge_obstacles(model, target)) {
      coverage.fit = Coverage::Fit::no;
      coverage.blockers.push_back({.cause = Cause::constraint, .need = std::move(obstacle.need)});
    }
  }

  // A profile names no opset below the oldest that onnxfit writes, whatever the runtime reads.
  const bool too_old = file_opset < target.min_opset() && target.min_opset() > oldest_opset;
  if (file_opset != 0 && (too_old || file_opset > target.max_opset())) {
    coverage.fit = Coverage::Fit::no;
    coverage.blockers.insert(coverage.blockers.begin(),
                             {.cause = Cause::opset, .need = opset_need(file_opset, target)});
  }
  return coverage;
}

Coverage coverage_after(const Fitting& fitting, const Work& work, const Target& target) {
  if (!fitting.fits && fitting.partition.device_stage_count() == 0) {
    Coverage coverage = count_work(fitting.model, work, [](const Node&) { return false; });
    coverage.fit = Coverage::Fit::no;
    return coverage;
  }
  if (!fitting.fits) {
    Coverage coverage = judged_coverage(fitting.model, work, target, fitting.device_opset);
    coverage.fit = Coverage::Fit::no;
    coverage.blockers.clear();
    return coverage;
  }
  NodeSet on_device;
  for (const Stage& stage : fitting.partition.stages) {
    if (stage.place == Place::device) on_device.insert(stage.nodes.begin(), stage.nodes.end());
  }
  Coverage coverage = count_work(fitting.model, work, [&](const Node& node) { return on_device.contains(&node); });
  coverage.partitions = fitting.partition.device_stage_count();
  const bool whole = coverage.partitions == fitting.partition.stages.size();
  coverage.fit = whole ? Coverage::Fit::whole : Coverage::Fit::with_host;
  return coverage;
}

size_t count_dynamic_nodes(const Coverage& coverage) {
  size_t count = 0;
  for (const Blocker& blocker : coverage.blockers) {
    if (blocker.cause == Cause::dynamic_shape) count += blocker.nodes.size();
  }
  return count;
}

void set_remedies(Coverage& coverage, const Fitting& fitting) {
  std::unordered_set<std::string> stuck;
  for (const Obstacle& obstacle : fitting.obstacles) stuck.insert(obstacle.nodes.begin(), obstacle.nodes.end());
  // The user's nodes of which nothing is on the device.
  std::unordered_set<uint32_t> hosted;
  // And those that are there themselves, whatever the host converts for them.
  std::set<std::pair<uint32_t, std::string>> on_device;
  for (const Stage& stage : fitting.partition.stages) {
    if (stage.place == Place::device) continue;
    for (const Node* node : stage.nodes) hosted.insert(node->origin.nodes.begin(), node->origin.nodes.end());
  }
  for (const Stage& stage : fitting.partition.stages) {
    if (stage.place == Place::host) continue;
    for (const Node* node : stage.nodes) {
      for (const uint32_t origin : node->origin.nodes) {
        hosted.erase(origin);
        if (!stuck.empty()) on_device.emplace(origin, node->op.name());
      }
    }
  }
  using enum Blocker::Remedy;
  // A back end that refuses may stop at its first obstacle.
  const bool fixed = fitting.fits || !fitting.applied_rules.empty();
  for (Blocker& blocker : coverage.blockers) {
    blocker.remedy = fixed ? rewritten : unknown;
    const bool at_edge = blocker.nodes.empty() && blocker.cause == Cause::constraint;
    if (at_edge) blocker.remedy = fitting.fits ? host : none;
    for (const Blocker::Instance& node : blocker.nodes) {
      const bool on_host = std::ranges::any_of(node.origins, [&](uint32_t origin) { return hosted.contains(origin); });
      const bool runs =
          std::ranges::any_of(node.origins, [&](uint32_t origin) { return on_device.contains({origin, node.op}); });
      if (!fitting.fits && stuck.contains(node.name)) blocker.remedy = none;
      if (!fitting.fits || !(on_host || (stuck.contains(node.name) && !runs))) continue;
      blocker.remedy = host;
      ++blocker.host_nodes;
    }
  }
}

void set_pinned_remedies(Coverage& as_is, const Coverage& pinned) {
  for (Blocker& blocker : as_is.blockers) {
    const bool stays = std::ranges::any_of(pinned.blockers, [&](const Blocker& other) {
      return other.cause == blocker.cause && other.need == blocker.need &&
             (spans_operators(blocker.cause) || other.ops == blocker.ops);
    });
    if (!stays) blocker.remedy = Blocker::Remedy::pinned;
  }
}

}  // namespace onnxfit
