#pragma once

#include <memory>
#include <vector>

#include "backends/finn/streamline.hpp"

namespace onnxfit::finn {

/// The design as a canonical graph with the inputs and outputs of `original`, which lends it unused names.
std::unique_ptr<Graph> write_graph(Graph& original, const Design& design, const std::vector<Stream*>& streams);

}  // namespace onnxfit::finn
