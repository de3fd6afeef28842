#include "partition/schedule.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "partition/min_cut.hpp"

namespace onnxfit {
namespace {

int last_of(const Slots& slots) { return slots.empty() ? 0 : std::ranges::max(slots); }

int latest_source(const Unit& unit, const Slots& slots, int first) {
  for (const int source : unit.sources) first = std::max(first, slots[source]);
  return first;
}

/// Every unit as late as it can be without a further slot. Those with the `hurried` need do not wait.
Slots latest_slots(const UnitGraph& graph, const Needs& needs, const Slots& earliest,
                   std::optional<Need> hurried = {}) {
  Slots slots(graph.units.size(), last_of(earliest));
  for (int unit = static_cast<int>(slots.size()) - 1; unit >= 0; --unit) {
    if (needs[unit] == hurried) slots[unit] = earliest[unit];
    if (!suits(slots[unit], needs[unit])) --slots[unit];
    for (const int source : graph.units[unit].sources) slots[source] = std::min(slots[source], slots[unit]);
  }
  return slots;
}

int64_t price_of(const Link& link, bool weigh_bytes) { return weigh_bytes || link.penalised ? link.price : 0; }

/// Fills the slots from first to last. For each, a minimum cut parts the units that run now from
/// those that wait. A tensor that crosses already is free from then on, so each counts once.
class Filler {
 public:
  Filler(const UnitGraph& graph, const Needs& needs, const Slots& earliest, Slots latest, bool weigh_bytes)
      : graph_(graph),
        needs_(needs),
        earliest_(earliest),
        latest_(std::move(latest)),
        weigh_bytes_(weigh_bytes),
        slots_(earliest.size(), no_index),
        vertex_(earliest.size(), MinCut::sink) {}

  Slots fill() {
    // Offering a unit only the two ends of its window keeps the total work linear.
    std::vector<std::vector<int>> offered(last_of(earliest_) + 1);
    for (int unit = 0; unit < std::ssize(slots_); ++unit) {
      for (int slot = earliest_[unit]; slot <= latest_[unit]; ++slot) {
        if (slot > earliest_[unit] + 1) slot = std::max(slot, latest_[unit] - 1);
        if (suits(slot, needs_[unit])) offered[slot].push_back(unit);
      }
    }
    for (int slot = 0; slot < std::ssize(offered); ++slot) fill_slot(slot, offered[slot]);
    return std::move(slots_);
  }

 private:
  [[nodiscard]] bool is_ready(int unit) const {
    return std::ranges::all_of(graph_.units[unit].sources, [&](int source) {
      return slots_[source] != no_index || vertex_[source] != MinCut::sink;
    });
  }

  void fill_slot(int slot, const std::vector<int>& offered) {
    MinCut cut(is_device_slot(slot) ? MinCut::Ties::to_source : MinCut::Ties::to_sink);
    std::vector<int> candidates;
    for (const int unit : offered) {
      if (slots_[unit] != no_index || !is_ready(unit)) continue;
      vertex_[unit] = latest_[unit] == slot ? MinCut::source : cut.add_vertex();
      candidates.push_back(unit);
    }
    for (const int unit : candidates) {
      for (const int link : graph_.units[unit].results) add_link(cut, graph_.links[link]);
    }
    const std::vector<bool> runs_now = cut.solve();
    for (const int unit : candidates) {
      if (runs_now[vertex_[unit]]) slots_[unit] = slot;
      vertex_[unit] = MinCut::sink;
    }
  }

  void add_link(MinCut& cut, const Link& link) {
    const int from = vertex_[link.producer];
    std::vector<int> undecided;
    bool read_later = false;
    for (const int reader : link.readers) {
      const int to = vertex_[reader];
      read_later |= to == MinCut::sink;
      if (to == MinCut::sink || to == MinCut::source) continue;
      undecided.push_back(to);
      if (from != MinCut::source) cut.add_edge(to, from, MinCut::uncuttable);
    }
    const int64_t price = price_of(link, weigh_bytes_);
    if (read_later) {
      cut.add_edge(from, MinCut::sink, price);
    } else if (undecided.size() == 1) {
      cut.add_edge(from, undecided.front(), price);
    } else if (!undecided.empty()) {
      const int fork = cut.add_vertex();
      cut.add_edge(from, fork, price);
      for (const int to : undecided) cut.add_edge(fork, to, MinCut::uncuttable);
    }
  }

  const UnitGraph& graph_;
  const Needs& needs_;
  const Slots& earliest_;
  Slots latest_;
  bool weigh_bytes_;
  Slots slots_;
  /// In the present cut; the sink for a unit that is no candidate.
  std::vector<int> vertex_;
};

/// What crosses, then how many units are on the host.
std::pair<int64_t, int64_t> cost_of(const UnitGraph& graph, const Slots& slots, bool weigh_bytes) {
  int64_t crossing = 0;
  for (const Link& link : graph.links) {
    if (link.producer == no_index) continue;
    const bool crosses = std::ranges::any_of(link.readers, [&](int r) { return slots[r] != slots[link.producer]; });
    if (crosses) crossing += price_of(link, weigh_bytes);
  }
  return {crossing, std::ssize(slots) - std::ranges::count_if(slots, is_device_slot)};
}

/// For each slot up to `last`: the first of the `most` busiest device slots from there on, if any.
Slots busiest_slots(const Needs& needs, const std::vector<double>& work, const Slots& earliest, const Slots& latest,
                    int most) {
  const int last = last_of(earliest);
  std::vector<double> load(last + 3);
  for (size_t unit = 0; unit < needs.size(); ++unit) {
    if (needs[unit] != Need::device) continue;
    load[earliest[unit]] += work[unit];
    load[latest[unit] + 2] -= work[unit];
  }
  Slots ranking;
  for (int slot = 1; slot <= last; slot += 2) {
    if (slot > 1) load[slot] += load[slot - 2];
    ranking.push_back(slot);
  }
  std::ranges::stable_sort(ranking, [&](int a, int b) { return load[a] > load[b]; });

  Slots next(last + 3, no_index);
  for (int i = 0; i < most; ++i) next[ranking[i]] = ranking[i];
  for (int slot = last; slot >= 0; --slot) {
    if (next[slot] == no_index) next[slot] = next[slot + 1];
  }
  return next;
}

}  // namespace

Slots earliest_slots(const UnitGraph& graph, const Needs& needs, int first) {
  Slots slots;
  slots.reserve(needs.size());
  for (const Unit& unit : graph.units) {
    const int slot = latest_source(unit, slots, first);
    slots.push_back(suits(slot, needs[slots.size()]) ? slot : slot + 1);
  }
  return slots;
}

int device_slot_count(const Slots& slots, const Needs& needs) {
  int count = 0;
  for (size_t unit = 0; unit < slots.size(); ++unit) {
    if (needs[unit] == Need::device) count = std::max(count, (slots[unit] + 1) / 2);
  }
  return count;
}

std::vector<int> limit_device_stages(const UnitGraph& graph, Needs& needs, const std::vector<double>& work, int most) {
  const Slots earliest = earliest_slots(graph, needs);
  if (device_slot_count(earliest, needs) <= most) return {};
  const Slots latest = latest_slots(graph, needs, earliest);
  const Slots next_kept = busiest_slots(needs, work, earliest, latest, most);

  std::vector<int> returned;
  Slots slots;
  for (int unit = 0; unit < std::ssize(needs); ++unit) {
    const int slot = latest_source(graph.units[unit], slots, 0);
    if (needs[unit] == Need::device) {
      const int kept = next_kept[slot];
      if (kept != no_index && kept <= std::max(slot, latest[unit])) {
        slots.push_back(kept);
        continue;
      }
      needs[unit] = Need::host;
      returned.push_back(unit);
    }
    slots.push_back(suits(slot, needs[unit]) ? slot : slot + 1);
  }
  return returned;
}

Slots schedule(const UnitGraph& graph, const Needs& needs, bool weigh_bytes) {
  Slots host_first = earliest_slots(graph, needs, 0);
  const Slots device_first = earliest_slots(graph, needs, 1);
  const std::pair host_first_counts(device_slot_count(host_first, needs), last_of(host_first) + 1);
  const std::pair device_first_counts(device_slot_count(device_first, needs), last_of(device_first));
  if (host_first_counts.first == 0) return host_first;

  Slots best;
  const auto try_filling = [&](const Slots& earliest, std::optional<Need> hurried) {
    Slots slots = Filler(graph, needs, earliest, latest_slots(graph, needs, earliest, hurried), weigh_bytes).fill();
    if (best.empty() || cost_of(graph, slots, weigh_bytes) < cost_of(graph, best, weigh_bytes)) best = std::move(slots);
  };
  const auto try_row = [&](const Slots& earliest, int length) {
    try_filling(earliest, std::nullopt);
    if (length <= 2) return;
    // One cut cannot see that a unit which waits may spoil a later cut.
    try_filling(earliest, Need::host);
    try_filling(earliest, Need::device);
  };
  if (device_first_counts <= host_first_counts) try_row(device_first, device_first_counts.second);
  if (host_first_counts <= device_first_counts) try_row(host_first, host_first_counts.second);
  return best;
}

}  // namespace onnxfit
