#pragma once

#include <cstdint>
#include <vector>

#include "partition/units.hpp"

// Stages are numbered slots: even ones are the host's and odd ones the device's. No unit is in an
// earlier slot than its sources, so stages cannot form a cycle.
namespace onnxfit {

enum class Need : uint8_t { host, device, either };

using Needs = std::vector<Need>;
using Slots = std::vector<int>;

inline bool is_device_slot(int slot) { return slot % 2 != 0; }
inline bool suits(int slot, Need need) {
  return need == Need::either || is_device_slot(slot) == (need == Need::device);
}

/// Every unit as early as it can be. This takes the fewest slots from `first` on: some path visits
/// each of them.
Slots earliest_slots(const UnitGraph& graph, const Needs& needs, int first = 0);

/// How many device stages the units that need the device take up.
int device_slot_count(const Slots& slots, const Needs& needs);

/// Sends units from the device to the host until `most` device stages are enough, keeping the
/// stages with the most `work`. Returns those units.
std::vector<int> limit_device_stages(const UnitGraph& graph, Needs& needs, const std::vector<double>& work, int most);

/// The fewest device stages, then the fewest in all, with each stage's edge at a minimum cut.
/// Without `weigh_bytes`, only penalties count, so the device takes all that it can.
Slots schedule(const UnitGraph& graph, const Needs& needs, bool weigh_bytes);

}  // namespace onnxfit
