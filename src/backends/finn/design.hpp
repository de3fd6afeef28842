#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "backends/finn/circuit.hpp"
#include "backends/finn/thresholds.hpp"
#include "ir/model.hpp"
#include "rewrite/obstacle.hpp"

// The streamlined network, and the passes that make it, tidy it and write it.
namespace onnxfit::finn {

/// A tensor of the user's model that the host reads from a stream.
struct Exit {
  const Value* tensor = nullptr;
  Stream* stream = nullptr;
  /// As in `View`.
  int64_t stride = 1;
  Origin origin;
};

/// A model in three parts: the host's nodes before the streams, the streams, and its nodes after them.
struct Design {
  std::vector<const Node*> head;
  Circuit circuit;
  std::vector<Exit> exits;
  std::vector<const Node*> tail;

  std::vector<Obstacle> obstacles;
  Strings notes;
};

/// The streams that a design's exits need, as they are connected now.
struct Wiring {
  explicit Wiring(Design& design);

  /// Each after its sources.
  std::vector<Stream*> streams;
  /// Once for each operand, and null for an exit.
  std::unordered_map<const Stream*, std::vector<Stream*>> readers;

  [[nodiscard]] bool forks(const Stream* stream) const { return readers.at(stream).size() > 1; }
};

/// How many samples share each pixel of a stream. qonnx's Im2Col and FINN's windows take one image
/// at a time, so the images of a larger batch lie side by side in the channels.
int64_t samples_per_pixel(const std::vector<Stream*>& streams);

/// Walks a model with static shapes and folded parameters once, describing each tensor as a `Signal`.
/// The result points into the model.
Design streamline(const CanonicalModel& model, JoinBudget budget, Abilities abilities);

/// Folds signs into weights and offsets into thresholds, and gives the streams the forms and the datatypes
/// that FINN converts rightly. Returns the streams that the exits need, each after its sources.
std::vector<Stream*> tidy(Design& design);

/// The design as a canonical graph with the inputs and outputs of `original`, which lends it unused names.
std::unique_ptr<Graph> write_graph(Graph& original, const Design& design, const std::vector<Stream*>& streams);

// Datatypes, which `tidy` settles last.

/// FINN's hardware counts matches where both the inputs and the weights are BIPOLAR, and gives no sign of it.
/// So such products become XnorPopcountMatMul of bits. Streams stay BIPOLAR only before other weights.
void settle_bipolar(Design& design);

/// Sets each stream's `datatype`: the smallest that holds it, unless FINN needs a wider one.
void choose_datatypes(Design& design);

/// The bits in which QuantAvgPool2d shifts nothing out of a sum.
int pool_sum_bits(const Stream& pool);

}  // namespace onnxfit::finn
