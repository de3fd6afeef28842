#pragma once

#include "driver/request.hpp"

// The inputs and outputs that the user's app has, in place of those that were exported: see docs/edges.md.
// Pins and samples describe the new ones. Both functions throw `Error` for a request that the model does not suit.
namespace onnxfit {

/// The model that is fitted. `notes` says what changed.
FileModel with_app_edges(FileModel model, const Request& request, Strings& notes);

/// What the result is verified against. It has the same edges, but runs the exported graph on the exported batch.
FileModel reference_with_app_edges(FileModel model, const Request& request);

}  // namespace onnxfit
