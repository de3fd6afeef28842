#pragma once

#include <string>
#include <vector>

#include "backends/finn/circuit.hpp"
#include "backends/finn/steps.hpp"
#include "backends/finn/view.hpp"

namespace onnxfit::finn {

struct Lane {
  Stream* stream = nullptr;
  Numbers scales;
  /// The user's tensor that it was before it met other lanes.
  std::string name;
  /// It is only a share of that tensor: some of its channels, or its bias.
  bool is_partial = false;
};

/// A tensor of the user's model in terms of integer streams. In each channel it is
/// `steps(bias + sum(scale * stream))`, over lanes whose streams have one shape.
struct Signal {
  View view;
  std::vector<Lane> lanes;
  Numbers biases;
  /// The first step of a channel, if it has any, is not affine.
  std::vector<Steps> steps;
  /// The latest of the user's nodes since the last quantizer.
  std::vector<const Node*> trail;
  /// The node at which the lanes met.
  const Node* join = nullptr;

  [[nodiscard]] const Ints& stream_dims() const { return lanes.front().stream->dims; }
  [[nodiscard]] int64_t channels() const { return stream_dims().back(); }
  [[nodiscard]] bool is_affine() const;
};

/// A stream's integers as they are.
Signal signal_of(Stream* stream, View view);
void append_steps(Signal& x, int64_t channel, const Steps& steps);
/// Where a quantizer would make this signal usable, for a `Refusal`.
std::string missing_quantizer(const Signal& x);

/// Turns each pixel into its window. Padding is zero, whatever the biases. The view becomes the stream's own.
Signal unfold(Circuit& circuit, Signal x, const Window& window);

/// A signal whose pixels are those of a tensor with channels on some axis.
struct Arranged {
  Signal signal;
  /// The stream's channel for each index along that axis.
  Ints channels;
};
Arranged arrange(Circuit& circuit, Signal x, int64_t axis);
/// Picks channels; -1 gives zeros.
Signal select(Circuit& circuit, Signal x, const Ints& channels);
/// Both at once: the stream's channels become that axis.
Signal along(Circuit& circuit, Signal x, int64_t axis);
/// An operand's value for each channel of `x`, which is rearranged if that is needed.
Numbers spread(Circuit& circuit, Signal& x, const Ints& operand, const Numbers& values);

/// Adds up the lanes whose scales are small multiples of one step in every channel.
Signal merge_lanes(Circuit& circuit, Signal x);
/// An affine signal with as few lanes as can be. Clipping at whole numbers becomes thresholds.
Signal settle(Circuit& circuit, Signal x);
/// The sum of the lanes' streams times whole numbers, with its line for the report.
Stream* weighted_sum(Circuit& circuit, const Signal& x, const std::vector<Numbers>& multipliers);

Signal add_signals(Circuit& circuit, Signal a, Signal b);
Signal concatenate(Circuit& circuit, std::vector<Signal> parts, int64_t axis);

}  // namespace onnxfit::finn
