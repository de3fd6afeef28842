#pragma once

#include "driver/fitting.hpp"
#include "rewrite/rulebook.hpp"

namespace onnxfit {

/// Gives quantized work the types and the form that the target takes, and raises the device's opset if its quantizers
/// need that. It comes before the legalizer, which sees one node at a time and could only dissolve them.
void convert_quantized_forms(Fitting& fitting, const Target& target, const Rulebook& rules);

/// The last resort of a target without a host, for an operator that it takes only in floats: dissolves one pair of
/// quantizers next to it. Returns whether there is new arithmetic to legalize.
bool break_refused_groups(Fitting& fitting, const Target& target, const Rulebook& rules);

/// Binds for the host a refused quantizer of the model's input or output, if dissolving it would leave a Cast there.
void keep_edge_quantizers_on_host(Fitting& fitting, const Target& target);

}  // namespace onnxfit
