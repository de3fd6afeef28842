#include "partition/partition.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "ops/traits.hpp"
#include "ops/work.hpp"
#include "partition/schedule.hpp"
#include "partition/stages.hpp"
#include "partition/tail.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace {

/// Schedules that break a profile's rule are fixed one by one this often, and then all at once.
constexpr int patient_rounds = 8;

bool is_among(const Node& node, const Strings& ops) { return std::ranges::count(ops, node.op.name()) > 0; }

class Partitioner {
 public:
  Partitioner(const Model& model, const Profile& profile, const PartitionOptions& options)
      : model_(model), rules_(profile.partition), options_(options), table_(*model.graph) {}

  Partition run(const RunsOnDevice& runs_on_device) {
    std::vector<bool> runnable;
    for (int i = 0; i < table_.size(); ++i) {
      checkpoint();
      runnable.push_back(runs_on_device(table_.node(i)));
    }
    exclude_after_stop_ops(runnable);
    graph_ = make_units(table_, std::move(runnable), rules_);
    exclude_sealed_off(sealed_links_at_fixed_edges());

    Slots slots;
    for (int round = 1;; ++round) {
      slots = schedule(graph_, decide_needs(), !options_.maximal_cut);
      const bool impatient = round >= patient_rounds;
      if (!exclude_sealed_off(crossing_sealed_links(slots, impatient)) && !exclude_idle_stages(slots, impatient)) break;
    }
    note_returned_units(slots);
    Partition result{stages_of(slots), std::move(notes_)};
    note_unknown_ranks(result);
    return result;
  }

 private:
  [[nodiscard]] const Node& node_of(int unit) const { return table_.node(graph_.units[unit].nodes.front()); }
  [[nodiscard]] int unit_count() const { return static_cast<int>(graph_.units.size()); }

  /// "Relu 'a' and 2 more nodes".
  [[nodiscard]] std::string describe_nodes(const std::vector<int>& nodes) const {
    const std::string first = user_label(model_, table_.node(std::ranges::min(nodes)));
    return nodes.size() == 1 ? first : fmt::format("{} and {}", first, count_of(nodes.size() - 1, "more node"));
  }

  [[nodiscard]] std::string describe(const std::vector<int>& units) const {
    std::vector<int> nodes;
    for (const int unit : units) std::ranges::copy(graph_.units[unit].nodes, std::back_inserter(nodes));
    return describe_nodes(nodes);
  }

  void exclude_after_stop_ops(std::vector<bool>& runnable) {
    if (rules_.stop_ops.empty()) return;
    std::vector<bool> stopped;
    for (int i = 0; i < table_.size(); ++i) stopped.push_back(is_among(table_.node(i), rules_.stop_ops));
    const auto first = std::find(stopped.begin(), stopped.end(), true) - stopped.begin();
    table_.mark_descendants(stopped);
    bool changed = false;
    for (int i = 0; i < table_.size(); ++i) {
      changed |= stopped[i] && runnable[i];
      if (stopped[i]) runnable[i] = false;
    }
    if (changed) {
      notes_.push_back(fmt::format("The target takes nothing from {} on, so that stays on the host.",
                                   user_label(model_, table_.node(static_cast<int>(first)))));
    }
  }

  template <typename Test>
  [[nodiscard]] std::vector<int> sealed_links(const Test& test) const {
    std::vector<int> links;
    for (int i = 0; i < std::ssize(graph_.links); ++i) {
      if (graph_.links[i].sealed && test(graph_.links[i])) links.push_back(i);
    }
    return links;
  }

  /// Those that touch the host whatever the schedule.
  [[nodiscard]] std::vector<int> sealed_links_at_fixed_edges() const {
    const auto on_host = [&](int unit) { return unit == no_index || !graph_.units[unit].runnable; };
    return sealed_links([&](const Link& link) {
      return link.value->is_output() || on_host(link.producer) || std::ranges::any_of(link.readers, on_host);
    });
  }

  [[nodiscard]] std::vector<int> crossing_sealed_links(const Slots& slots, bool or_all) const {
    auto links = sealed_links([&](const Link& link) {
      return link.producer != no_index && std::ranges::any_of(link.readers, [&](int reader) {
               const int from = slots[link.producer];
               return slots[reader] != from && (is_device_slot(from) || is_device_slot(slots[reader]));
             });
    });
    return or_all && !links.empty() ? sealed_links([](const Link&) { return true; }) : links;
  }

  /// Sends to the host all units that are tied to these links by sealed ones. True if there were any.
  bool exclude_sealed_off(std::vector<int> pending) {
    if (pending.empty()) return false;
    const auto ends_of = [&](int link) {
      std::vector<int> ends = graph_.links[link].readers;
      if (graph_.links[link].producer != no_index) ends.push_back(graph_.links[link].producer);
      return ends;
    };
    std::vector<std::vector<int>> ties(graph_.units.size());
    for (const int link : sealed_links([](const Link&) { return true; })) {
      for (const int unit : ends_of(link)) ties[unit].push_back(link);
    }
    std::vector<bool> visited(graph_.links.size());
    std::vector<int> excluded;
    const Value* cause = nullptr;
    for (size_t i = 0; i < pending.size(); ++i) {
      const int link = pending[i];
      if (visited[link]) continue;
      visited[link] = true;
      for (const int unit : ends_of(link)) {
        if (!std::exchange(graph_.units[unit].runnable, false)) continue;
        excluded.push_back(unit);
        pending.insert(pending.end(), ties[unit].begin(), ties[unit].end());
        if (!cause) cause = graph_.links[link].value;
      }
    }
    if (!cause) return false;
    notes_.push_back(fmt::format("On the host, because {} ({}) cannot enter or leave the device: {}.",
                                 in_quotes(cause->name), printable(cause->type.text()), describe(excluded)));
    return true;
  }

  /// Applies the profile's rules on stages that are not worth a launch. True if one was dropped.
  bool exclude_idle_stages(const Slots& slots, bool or_all) {
    if (rules_.trivial_ops.empty() && rules_.single_ops.empty()) return false;
    std::map<int, std::vector<int>> stages;
    for (int unit = 0; unit < unit_count(); ++unit) {
      if (is_device_slot(slots[unit])) stages[slots[unit]].push_back(unit);
    }
    const auto is_trivial = [&](int unit) { return is_among(node_of(unit), rules_.trivial_ops); };
    const auto is_lone = [&](int unit) { return is_among(node_of(unit), rules_.single_ops); };
    std::vector<int> excluded;
    for (const auto& [slot, units] : stages) {
      if (std::ranges::all_of(units, is_trivial) || (units.size() == 1 && is_lone(units.front()))) {
        excluded.insert(excluded.end(), units.begin(), units.end());
      }
    }
    if (excluded.empty()) return false;
    notes_.push_back(fmt::format("On the host, because the target drops so slight a stage: {}.", describe(excluded)));
    for (const int unit : excluded) graph_.units[unit].runnable = false;
    for (int unit = 0; or_all && unit < unit_count(); ++unit) {
      if (is_trivial(unit) || is_lone(unit)) graph_.units[unit].runnable = false;
    }
    return true;
  }

  [[nodiscard]] std::optional<int> stage_limit() const {
    const auto& [asked, ruled] = std::pair(options_.max_device_stages, rules_.max_device_stages);
    return asked && ruled ? std::min(asked, ruled) : (asked ? asked : ruled);
  }

  /// Heavy units anchor the device stages, so an island of light ones never gets a stage.
  Needs decide_needs() {
    const bool has_heavy = std::ranges::any_of(graph_.units, [](const Unit& u) { return u.runnable && u.heavy; });
    Needs needs;
    for (const Unit& unit : graph_.units) {
      const Need need = unit.heavy || !has_heavy ? Need::device : Need::either;
      needs.push_back(unit.runnable ? need : Need::host);
    }
    std::optional<int> limit = stage_limit();
    if (!has_heavy) limit = std::min(limit.value_or(1), 1);
    if (limit) over_limit_ = limit_device_stages(graph_, needs, work_of_units(), std::max(*limit, 0));
    if (has_heavy) return needs;

    // The only island stays. Its entries hold it there, and its exit goes where the crossing is cheapest.
    over_limit_.clear();
    for (int unit = unit_count() - 1; unit >= 0; --unit) {
      const auto& sources = graph_.units[unit].sources;
      const bool inside = std::ranges::any_of(sources, [&](int source) { return needs[source] == Need::device; });
      if (inside && needs[unit] == Need::device) needs[unit] = Need::either;
    }
    return needs;
  }

  [[nodiscard]] std::vector<double> work_of_units() const {
    std::vector<double> work;
    for (int unit = 0; unit < unit_count(); ++unit) {
      const Node& node = node_of(unit);
      work.push_back(1 + multiply_adds(node) + (node.output() ? element_estimate(*node.output()) : 0));
    }
    return work;
  }

  void note_returned_units(const Slots& slots) {
    if (!graph_.kept_with_converters.empty()) {
      notes_.push_back(
          fmt::format("On the host, with the quantizers that the device cannot run: {}. A float model may fit better.",
                      describe_nodes(graph_.kept_with_converters)));
    }
    if (!over_limit_.empty()) {
      notes_.push_back(fmt::format("On the host, to keep to {}: {}.",
                                   count_of(std::max(*stage_limit(), 0), "device stage"), describe(over_limit_)));
    }
    std::vector<int> light;
    for (int unit = 0; unit < unit_count(); ++unit) {
      if (graph_.units[unit].runnable && !graph_.units[unit].heavy && !is_device_slot(slots[unit]))
        light.push_back(unit);
    }
    if (light.empty()) return;
    notes_.push_back(
        fmt::format("Light work on the host, where it saves a stage or a larger crossing: {}.", describe(light)));
  }

  [[nodiscard]] std::vector<Stage> stages_of(const Slots& slots) const {
    std::vector<int> stage_of(table_.size(), no_index);
    std::vector<Place> places;
    for (int unit = 0; unit < unit_count(); ++unit) {
      for (const int node : graph_.units[unit].nodes) stage_of[node] = slots[unit];
      while (std::ssize(places) <= slots[unit]) {
        places.push_back(is_device_slot(static_cast<int>(places.size())) ? Place::device : Place::host);
      }
    }
    return assemble_stages(table_, stage_of, places);
  }

  const Model& model_;
  const PartitionRules& rules_;
  const PartitionOptions& options_;
  NodeTable table_;
  UnitGraph graph_;
  std::vector<int> over_limit_;
  Strings notes_;
};

}  // namespace

Partition partition(const Model& model, const Target& target, const RunsOnDevice& runs_on_device,
                    const PartitionOptions& options) {
  if (!options.host_fallback) return {{whole_stage(*model.graph, Place::device)}};
  return Partitioner(model, target.profile(), options).run(runs_on_device);
}

HostTail host_tail(const Model& model, const Target& target, const PartitionOptions& options) {
  if (!spares_tail(target.profile(), options)) return {};
  const NodeTable table(*model.graph);
  const DecodingTail tail = find_decoding_tail(table, options.observed_ranges);
  const auto is_outside = [&](int source) { return tail.merge_of[source] == no_index && !table.is_fixed(source); };
  HostTail result;
  for (int i = 0; i < table.size(); ++i) {
    if (tail.merge_of[i] == no_index) continue;
    Node& node = table.node(i);
    result.nodes.insert(&node);
    const bool is_arithmetic =
        has(node, Trait::additive | Trait::multiplicative) && has(node, Trait::unary | Trait::broadcasting);
    if (is_arithmetic && std::ranges::any_of(table.sources(i), is_outside)) result.entries.push_back(&node);
  }
  if (tail.merges.empty()) return result;
  const auto worst = std::ranges::max_element(tail.merges, {}, &DecodingTail::Merge::ratio) - tail.merges.begin();
  result.note = fmt::format("The decoding tail ({}) stays in float on the host: {}.",
                            count_of(result.nodes.size(), "node"), tail.reason(model, table, static_cast<int>(worst)));
  return result;
}

}  // namespace onnxfit
