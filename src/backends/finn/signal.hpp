#pragma once

#include <optional>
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
  [[nodiscard]] bool is_monotone() const;
};

/// A stream's integers as they are.
Signal signal_of(Stream* stream, View view);
void append_steps(Signal& x, int64_t channel, const Steps& steps);
/// The same in every channel.
Signal with_steps(Signal x, const Steps& steps);
/// Where a quantizer would make this signal usable, for a `Refusal`.
std::string missing_quantizer(const Signal& x);

/// Makes the scales, biases and steps follow streams whose channels were picked or repeated; -1 gives zeros.
void pick_facts(Signal& x, const Ints& channels);
/// Moves each bias that is a whole number of some lane's steps into that lane's integers.
void absorb_whole_biases(Circuit& circuit, Signal& x);
/// Moves the pixels `strides` apart, with true zeros between them. The view is left to the caller.
Signal insert_zeros(Circuit& circuit, Signal x, const Ints& strides);
/// Turns each pixel into its window. Padding is zero, whatever the biases. The view becomes the stream's own.
Signal unfold(Circuit& circuit, Signal x, const Window& window);

/// A signal whose pixels are those of a tensor with channels on some axis.
struct Arranged {
  Signal signal;
  /// The stream's channel for each index along that axis.
  Ints channels;
};
Arranged arrange(Circuit& circuit, Signal x, int64_t axis);
/// Crops or subsamples the streams, if that is what the view does to their pixels.
Signal drop_unused_pixels(Circuit& circuit, Signal x, int64_t axis);
/// The streams with their channels moved out into blocks of pixels, if the view does that and no values change.
std::optional<Signal> with_blocks_in_place(Circuit& circuit, const Signal& x);
/// An axis that is the channels of a signal, or the usual one if it has none.
int64_t channel_axis(const Signal& x);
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

/// Repeats a signal's pixels or channels up to a tensor of `dims`. `like` may be another operand of that size.
Signal broadcast(Circuit& circuit, Signal x, const Ints& dims, const Signal* like);
/// Gives two signals of one shape streams that lie alike.
void align(Circuit& circuit, Signal& a, Signal& b);
/// The sum or the product of two functions of one number, as steps; nothing for other signals.
std::optional<Signal> as_one_function(const Signal& a, const Signal& b, Step::Kind kind);

Signal multiply_signals(Circuit& circuit, Signal a, Signal b);
Signal add_signals(Circuit& circuit, Signal a, Signal b);
Signal concatenate(Circuit& circuit, std::vector<Signal> parts, int64_t axis);

/// A matrix of integers, with a scale for each column. The entries of a column lie together.
struct Weights {
  int64_t rows = 0;
  Floats codes;
  Numbers units;
};

/// Recovers the integers from quantized weights, whichever operators made them.
/// Throws `Refusal`, naming the tensor, if there are none.
Weights integer_weights(const Numbers& columns, int64_t rows, const std::string& name);

/// The product of each pixel of an affine signal with the weights, whose rows read these channels.
/// Channels with unrelated scales give partial sums in separate lanes. The view is left to the caller.
Signal apply_weights(Circuit& circuit, const Signal& x, const Weights& weights, const Ints& channels);

}  // namespace onnxfit::finn
