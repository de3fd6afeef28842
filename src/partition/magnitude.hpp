#pragma once

#include <unordered_map>
#include <utility>
#include <vector>

#include "partition/node_table.hpp"

namespace onnxfit {

/// A guess at the size of a tensor's elements, from the graph's structure. It steers where a cut
/// goes, and never what is computed.
struct Magnitude {
  /// What a trained layer typically gives.
  static constexpr double typical = 8;

  double size = typical;
  /// The convolution whose raw map this is, perhaps rearranged.
  const Node* raw_map_of = nullptr;
};

/// The least and the greatest absolute value among the finite elements that are not zero. A tensor
/// too large to be anything but weights is not read, and counts as typical.
std::pair<double, double> extreme_sizes(const Tensor& tensor);

class Magnitudes {
 public:
  /// Follows arithmetic through the `followed` nodes only, so that no layer's weights are read.
  Magnitudes(const NodeTable& table, const std::vector<bool>& followed);

  [[nodiscard]] Magnitude of(const Value& value) const;

 private:
  [[nodiscard]] Magnitude derive(const Node& node) const;
  [[nodiscard]] double derive_binary(const Node& node) const;

  std::unordered_map<const Node*, Magnitude> results_;
};

}  // namespace onnxfit
