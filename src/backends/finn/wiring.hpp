#pragma once

#include <unordered_map>
#include <vector>

#include "backends/finn/streamline.hpp"

namespace onnxfit::finn {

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

}  // namespace onnxfit::finn
