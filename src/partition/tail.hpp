#pragma once

#include <map>
#include <string>
#include <vector>

#include "partition/node_table.hpp"
#include "partition/partition.hpp"
#include "target/profile.hpp"

// A device that quantizes gives each tensor one scale. Where boxes (0 to 640) and scores (0 to 1) are
// joined, that scale rounds every score to zero. No later layer can absorb a rescaling once the last
// learned layers are past, so from those layers on, such a branch belongs on the host in float.
namespace onnxfit {

inline bool spares_tail(const Profile& profile, const PartitionOptions& options) {
  return profile.quantizes && options.host_fallback && !options.maximal_cut;
}

using ObservedRanges = std::map<std::string, Range>;

struct DecodingTail {
  /// A node that joins differently ranged tensors.
  struct Merge {
    int node = 0;
    /// "joins 'boxes' (0 to 640) and 'scores' (0 to 1)".
    std::string what;
    /// The widest input's range over the narrowest's; 1 if they are only unrelated.
    double ratio = 1;
  };

  std::vector<Merge> merges;
  /// For each node of the table: the worst merge of its part of the tail, or `no_index`.
  std::vector<int> merge_of;

  /// Why a merge cannot be quantized, as one clause.
  [[nodiscard]] std::string reason(const Model& model, const NodeTable& table, int merge) const;
};

/// Judges a merge by `observed` if that has all of its inputs, and else by the graph's structure.
DecodingTail find_decoding_tail(const NodeTable& table, const ObservedRanges& observed);

/// The tensors whose observed ranges `find_decoding_tail` would use.
Strings merged_tensors(const NodeTable& table);

}  // namespace onnxfit
