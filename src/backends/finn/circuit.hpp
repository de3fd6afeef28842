#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/finn/hint.hpp"
#include "backends/finn/integers.hpp"
#include "ir/node.hpp"
#include "ops/geometry.hpp"

namespace onnxfit::finn {

/// Thrown when a node cannot become integer hardware. The fields are an `Obstacle`'s.
struct Refusal {
  std::string need;
  std::string found;
  /// No quantizer would help: FINN has nothing like this node.
  bool is_foreign = false;
  /// The earlier node that is at fault, if the one at hand is not.
  const Node* culprit = nullptr;
};

/// Where FINN's versions differ. Without any of these, a result suits them all.
struct Abilities {
  /// The lanes of an Add or a Concat may have different datatypes.
  bool mixed_datatypes = false;
  /// It can multiply two streams.
  bool stream_products = false;
  /// It can upsample and subsample images that are not square, and each axis by its own factor.
  bool oblong_resampling = false;
};

/// What the report says about a sum of lanes.
struct Join {
  std::string node;
  Strings lanes;
  std::vector<int> lane_bits;
  /// For each lane, over all channels.
  std::vector<Range> multipliers;
  /// The bound on the error, in steps of the quantizer that follows.
  double error = 0;
  /// The error is more than float32's rounding explains.
  bool approximate = false;
};

/// One operation of the streamlined network, and its result: [N,H,W,C], with a range per channel.
struct Stream {
  enum class Kind : uint8_t {
    input,
    window,
    pad,
    insert_zeros,
    matmul,
    xnor,
    threshold,
    multiply,
    offset,
    add,
    product,
    concat,
    max_pool,
    sum_pool,
    upsample,
    round
  };

  Kind kind = Kind::input;
  std::vector<Stream*> sources;
  Ints dims;
  /// Empty for the floats of the host.
  std::vector<Range> ranges;
  /// Weights or thresholds, all of one output channel together; or one operand per channel.
  Floats numbers;
  Window window;
  /// Of a threshold: the level below its first step, up to its last.
  Range levels{0, 0};
  /// It holds -1 and 1 alone. A threshold's levels are then 0 and 1.
  bool bipolar = false;
  bool on_host = false;
  /// It is arithmetic whose results are a quantizer's codes.
  bool gives_codes = false;

  // Set by `tidy`.
  /// All that its FINN datatype holds. That is BIPOLAR if `bipolar` is still set.
  Range datatype{0, 0};
  /// Of a window and the matrix product that reads it.
  bool depthwise = false;
  /// It alone reads a dense matrix product, with which FINN can fuse thresholds.
  bool follows_matrix = false;

  /// Of an input: the host's tensor, and its `View::stride`.
  const Value* tensor = nullptr;
  int64_t stride = 1;

  std::string name;
  Origin origin;
  std::optional<Join> join;
  std::optional<Hint> hint;

  [[nodiscard]] int64_t channels() const { return dims.back(); }
  [[nodiscard]] int64_t pixels() const { return dims[0] * dims[1] * dims[2]; }
  /// Its values are those of its sources, or zeros.
  [[nodiscard]] bool passes_values_on() const;
  /// Its values are a quantizer's codes, perhaps moved about, and not sums.
  [[nodiscard]] bool holds_codes() const;
};

/// The streams of a network, each after its sources. An operation that would change nothing
/// returns its source. All throw `Refusal` when a result passes 32 bits.
class Circuit {
 public:
  Abilities abilities;
  /// What new streams are named after, and stand for.
  std::string name;
  Origin origin;

  Stream* input(const Value& tensor, Ints dims, int64_t stride, std::optional<Range> range);
  /// Each pixel becomes its window: by row, by column, then by channel. Padding is 0, and crops if it is negative.
  Stream* window(Stream* source, Window window);
  /// A depthwise convolution that has the same taps for all channels.
  Stream* filter(Stream* source, const Window& window, const Numbers& taps);
  /// Drops rows and columns: the first of each, then the last of each.
  Stream* crop(Stream* source, const Ints& amounts);
  /// Moves the pixels `strides` apart, with zeros between them.
  Stream* insert_zeros(Stream* source, Ints strides);
  Stream* matmul(Stream* source, Floats weights);
  Stream* threshold(Stream* source, Floats thresholds, Range levels, bool bipolar);
  Stream* multiply(Stream* source, const Numbers& factors);
  Stream* offset(Stream* source, const Numbers& amounts);
  Stream* add(Stream* a, Stream* b);
  /// Needs `Abilities::stream_products`.
  Stream* product(Stream* a, Stream* b);
  /// A multiplication by 1, which gives the values a tensor and a datatype of their own.
  Stream* copy(Stream* source);
  Stream* concat(const std::vector<Stream*>& sources);
  /// `kind` is max_pool or sum_pool. The window has no dilation and no stride above its kernel.
  Stream* pool(Stream::Kind kind, Stream* source, const Window& window);
  /// Repeats each pixel.
  Stream* upsample(Stream* source, const Ints& factors);
  /// Float arithmetic on the host: multiply, offset, add or round.
  Stream* on_host(Stream::Kind kind, std::vector<Stream*> sources, const Numbers& operand = {});

  std::deque<Stream> streams;

 private:
  Stream& append(Stream::Kind kind, std::vector<Stream*> sources);
  Stream* slide_window(Stream* source, const Window& window);
  Stream* narrowest_source(Stream* source, Floats& weights);
};

bool is_padded(const Window& window);
/// A window of one pixel, which pads or subsamples.
Window pixel_window(Ints strides, Ints pads);
/// The window that shows each pixel to a whole block of pixels, once zeros have moved them a block apart.
Window block_window(const Ints& block);
/// Zeros, for a matrix of weights. Throws `Refusal` if that is too large to store.
Floats zero_matrix(int64_t rows, int64_t columns);

/// What stays in place when an image grows.
enum class Alignment : uint8_t { centres, first_pixel, corners };
/// From Resize's `coordinate_transformation_mode`, for whole factors.
std::optional<Alignment> alignment_of(std::string_view mode);

struct Interpolated {
  Stream* stream = nullptr;
  /// The stream is this many times the result, which makes it whole.
  double gain = 1;
};

/// Bilinear upsampling by whole factors. The edge pixels continue beyond the image.
Interpolated interpolate(Circuit& circuit, Stream* source, const Ints& factors, Alignment alignment);

}  // namespace onnxfit::finn
