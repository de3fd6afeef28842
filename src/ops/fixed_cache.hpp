#pragma once

#include "ops/state.hpp"

// A cache of fixed length holds its entries at its end, oldest first. See docs/state.md.
namespace onnxfit {

struct FixedCaches {
  /// The caches, and then the counter if there is one.
  std::vector<StateTensor> state;
  /// The inputs whose last axis has an element for each slot of the cache and each new entry.
  Strings masks;
  /// The added input that says how many entries there are. Empty unless the model had no other way to tell.
  std::string counter;
};

/// Gives each cache of an inferred graph `length` slots, as an input and as an output.
/// Throws `Error` if there is none, or if the number of new entries is not static.
FixedCaches fix_cache_length(Graph& graph, int64_t length);

}  // namespace onnxfit
