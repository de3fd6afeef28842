#pragma once

#include <map>
#include <span>
#include <string>

#include "driver/data_sizes.hpp"

// --inner-shape gives static sizes to a tensor inside the model, and so to what follows from it. See docs/commands.md.
namespace onnxfit {

using InnerShapes = std::map<std::string, Ints>;

/// Puts a guard after each of these tensors: nodes on the host that give the shape, and fail on any other.
/// Throws `Error` for a name or a shape that does not suit the model.
void pin_inner_shapes(CanonicalModel& model, const InnerShapes& shapes);

/// Throws `Error` if the user's own sample would fail at a guard.
void check_inner_shapes(const InnerShapes& shapes, const std::map<std::string, Ints>& measured);

/// Test data would hardly ever pass a guard. So for verification, each guarded tensor becomes an output on both
/// sides, and its readers get a new input of the pinned shape. The original is opened once at each.
void open_at_guards(FileModel& original, std::span<FileModel> stages);

/// The few tensors to pin so that most of the model's work gets static sizes; none if there are no such tensors.
/// Their sizes are those that `work` measured, or else made up.
InnerShapes suggest_inner_shapes(const CanonicalModel& model, const Work& work);

}  // namespace onnxfit
