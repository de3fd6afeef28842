#pragma once

#include "rewrite/simplifier.hpp"

namespace onnxfit {

/// Removes Transposes from the main graph. A region of operators that work in any order of axes is computed in the
/// order of its neighbours, if that leaves fewer Transposes or fewer illegal nodes, and more of neither. A Transpose
/// beside a dense layer goes into its weights. QDQ groups, norms that are written out, and the host's nodes stay.
/// Returns whether anything changed; the graph should then be simplified.
bool move_transposes(Graph& graph, const CleanupPolicy::IsLegal& is_legal, RuleCounts& applied);

}  // namespace onnxfit
