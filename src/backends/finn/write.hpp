#pragma once

#include <memory>
#include <vector>

#include "backends/finn/streamline.hpp"

namespace onnxfit::finn {

/// How many samples share each pixel of a stream. qonnx's Im2Col and FINN's windows take one image
/// at a time, so the images of a larger batch lie side by side in the channels.
int64_t samples_per_pixel(const std::vector<Stream*>& streams);

/// The design as a canonical graph with the inputs and outputs of `original`, which lends it unused names.
std::unique_ptr<Graph> write_graph(Graph& original, const Design& design, const std::vector<Stream*>& streams);

}  // namespace onnxfit::finn
