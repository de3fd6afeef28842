#pragma once

#include "ir/model.hpp"
#include "ops/pins.hpp"

namespace onnxfit {

/// The canonical form of a model as written, with `pins` applied and all facts inferred:
/// - standard nodes have the newest signature (axes and bounds are inputs, Upsample is Resize);
/// - Constant nodes are constants, and local functions are inlined;
/// - value names are unique across bodies, and each node's `Origin` is its source node.
/// Nothing is folded or simplified. Throws `Error` for an invalid node or an impossible size.
CanonicalModel import_model(const FileModel& written, const Pins& pins = {});

}  // namespace onnxfit
