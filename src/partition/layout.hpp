#pragma once

#include "partition/plan.hpp"

// With `Layout::nhwc`, host stages take and give what an NPU's runtime uses. A device stage's file
// keeps the model's layout, because its compiler expects that and reorders the edges by itself.
namespace onnxfit {

/// Puts Transposes at the edges of a host stage, in either form, so that it has the layout of its
/// ports. Does nothing to a device stage, or when all ports are `Layout::onnx`.
void apply_layout(Model& stage, const PlanStage& contract);

/// Wraps a stage that went through `apply_layout` in the inverse Transposes, so that the stages of
/// a folder can be chained by name and verified. Does nothing in the same cases.
void restore_layout(Model& stage, const PlanStage& contract);

/// The type of a port's tensor in another layout.
Type type_in_layout(const Port& port, Layout layout);

}  // namespace onnxfit
