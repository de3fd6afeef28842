// Operators that normalise by statistics.
#include <utility>

#include "base/limits.hpp"
#include "ops/families/family.hpp"
#include "ops/infer.hpp"

namespace onnxfit::families {
namespace {

void batch_normalization_type(Node& node) {
  const Shape* input = shape_of(node.input(0));
  const Shape* scale = shape_of(node.input(1));
  if (input && scale && input->size() > 1 && scale->size() == 1) same_size((*input)[1], (*scale)[0], "the channels");
  set_output(node, node.input(0)->type.shape);
  for (size_t slot = 1; slot < node.outputs().size(); ++slot) {
    set_output(node, slot, node.input(3)->dtype(), node.input(3)->type.shape);
  }
}

void layer_normalization_type(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  if (shape && shape_of(node.input(1))) broadcast_shapes(*shape, *shape_of(node.input(1)));
  set_output(node, 0, node.input(node.op == "RMSNormalization" ? 1 : 0)->dtype(), shape);
  if (shape) std::fill(shape->begin() + normal_axis(node.int_attr("axis"), std::ssize(*shape)), shape->end(), 1);
  for (const size_t slot : {1, 2}) set_output(node, slot, dtype_from_onnx(node.int_attr("stash_type")), shape);
}

void upgrade_batch_normalization(Node& node, int opset) {
  if (opset >= 14) return;
  if (node.int_attr("spatial", 1) != 1) fail("{} has spatial=0, which ONNX dropped in opset 9", node.label());
  node.attributes.erase("spatial");
  for (size_t slot = 1; slot < node.outputs().size(); ++slot) {
    if (node.is_output_used(slot)) fail("{} is in training mode: export the model for inference", node.label());
    node.omit_output(slot);
  }
}

void upgrade_group_normalization(Node& node, int opset) {
  if (opset < 21) defer(node);
}

/// Opset 18 has one scale and bias per group, and opset 21 one per channel.
void finish_group_normalization(Node& node) {
  const Shape* shape = shape_of(node.input(0));
  const int64_t groups = node.int_attr("num_groups");
  if (!shape || shape->size() < 2 || !(*shape)[1].is_static() || groups < 1) {
    fail("{} needs a known number of channels", node.label());
  }
  if (std::cmp_greater((*shape)[1].value(), limits::folded_growth / sizeof(int64_t))) {
    throw LimitError(fmt::format("the channels of {} pass the limit on folded size", node.label()));
  }
  Ints group_of = iota(0, (*shape)[1].value());
  for (int64_t& channel : group_of) channel = channel * groups / std::ssize(group_of);
  for (const size_t slot : {1, 2}) {
    if (node.input(slot)->dims() == Ints{std::ssize(group_of)}) continue;
    Node& spread =
        add_before(node, "Gather", {node.input(slot), &add_constant(node, "groups", Tensor::vector(group_of))});
    infer(spread);
    node.set_input(slot, spread.output());
    if (spread.output()->known) replace_with_constant(spread, *spread.output()->known);
  }
}

std::string_view newer_mean_variance(const Node& node, int /*opset*/) {
  return node.attributes.find("axes") && node.ints_attr("axes").empty() ? "has an empty list of axes" : "";
}

}  // namespace

void add_normalizations(OpTable& ops) {
  using enum Trait;
  // clang-format off
  ops.add({.traits = normalization, .roles = {Role::data, Role::weights}, .type = same_type,
           .special_values = defined_with_epsilon}, {
    {.ops = "BatchNormalization", .traits = affine, .type = batch_normalization_type, .special_values = defined_everywhere,
     .history = {.upgrade = upgrade_batch_normalization}},
    {.ops = "GroupNormalization", .history = {.upgrade = upgrade_group_normalization, .finish = finish_group_normalization}},
    {.ops = "InstanceNormalization"},
    {.ops = "LayerNormalization RMSNormalization", .traits = along_axis, .type = layer_normalization_type},
    {.ops = "LpNormalization", .traits = along_axis, .type = same_type_with_axis, .special_values = defined_everywhere},
  });
  ops.add({.type = same_type, .special_values = defined_everywhere}, {
    {.ops = "LRN"},
    {.ops = "MeanVarianceNormalization",
     .history = {.newer_attributes = [] { return Attributes{{"epsilon", 1e-9}}; }, .newer_meaning = newer_mean_variance}},
  });
  // clang-format on
}

}  // namespace onnxfit::families
