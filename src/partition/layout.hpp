#pragma once

#include "partition/plan.hpp"

// With `Layout::nhwc`, host stages take and give what an NPU's runtime uses. A device stage's file
// keeps the model's layout, because its compiler expects that and reorders the edges by itself.
namespace onnxfit {

/// Gives `Layout::nhwc` to the 4-D tensors at the device's edges, except those that the model's own
/// Transposes show to have their channels last already.
void choose_nhwc_ports(const Partition& partition, Plan& plan);

/// Puts Transposes at the edges of a host stage, in either form, so that it has the layout of its
/// ports. Does nothing to a device stage, or when all ports are `Layout::onnx`.
void apply_layout(Model& stage, const PlanStage& contract);

/// Wraps a stage that went through `apply_layout` in the inverse Transposes, so that the stages of
/// a folder can be chained by name and verified. Does nothing in the same cases.
void restore_layout(Model& stage, const PlanStage& contract);

/// The type of a port's tensor in another layout.
Type type_in_layout(const Port& port, Layout layout);
/// The elements of a 4-D tensor in another layout.
Tensor change_layout(const Tensor& tensor, Layout from, Layout to);

}  // namespace onnxfit
