#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.hpp"

// Outputs that the next run takes as inputs. They are found from an inferred graph's structure, never from names.
namespace onnxfit {

/// One entry of a plan's `state`.
struct StateTensor {
  std::string input;
  std::string output;
  /// For a cache of fixed length: the axis of its entries, and how many each run appends.
  std::optional<int64_t> axis;
  int64_t added = 0;
};

/// The final states of recurrent layers whose initial states are an input of the same type.
std::vector<StateTensor> find_recurrent_state(const Graph& graph);

/// An output that is an input with further entries along one axis, as a decoder's keys and values are.
struct Cache {
  Value* input;
  Value* output;
  int64_t axis;
  Dim added;
};
std::vector<Cache> find_caches(const Graph& graph);

}  // namespace onnxfit
