#pragma once

#include "driver/data_sizes.hpp"

namespace onnxfit {

/// What the target runs of an imported model that nothing rewrites, and what blocks the rest.
/// `file_opset` is that of the user's file.
Coverage coverage_as_is(const CanonicalModel& imported, const Work& work, int file_opset, const Target& target);

Coverage coverage_after(const Fitting& fitting, const Work& work, const Target& target);

/// The nodes that are refused for their dynamic shapes.
size_t count_dynamic_nodes(const Coverage& coverage);

/// Says of each blocker what `fitting` made of its nodes.
void set_remedies(Coverage& coverage, const Fitting& fitting);
/// Marks the blockers of `as_is` that are gone from `pinned`.
void set_pinned_remedies(Coverage& as_is, const Coverage& pinned);

}  // namespace onnxfit
