#include "rewrite/cost.hpp"

#include <algorithm>

#include "ir/op_traits.hpp"
#include "ops/work.hpp"

namespace onnxfit {
namespace {

constexpr double dispatch = 2000;
constexpr double view = 500;
constexpr double per_element_read = 0.5;
constexpr double per_multiply_add = 0.1;
/// Stands in for each dynamic size, which `element_estimate` counts as 1.
constexpr double typical_dynamic_size = 16;

double dynamic_factor(const Value* value) {
  double factor = 1;
  if (!value || !value->type.shape) return factor;
  for (const Dim& size : *value->type.shape) factor *= size.is_static() ? 1 : typical_dynamic_size;
  return factor;
}

double elements(const Value* value) { return value ? element_estimate(*value) * dynamic_factor(value) : 0; }

/// Relative to Add.
double effort(const Node& node) {
  if (node.is_any("Pow Gather GatherElements GatherND ScatterElements ScatterND Resize Tile Expand Where")) return 4;
  if (node.is_any("Erf Exp Gelu Log Sigmoid Softmax Softplus Tanh Sin Cos Tan Transpose")) return 2;
  return node.is_any("Div Sqrt Reciprocal Min Max") ? 1.25 : 1;
}

}  // namespace

double node_cost(const Node& node) {
  if (is_view(node)) return view;
  double written = 0;
  double read = 0;
  for (const Value* output : node.outputs()) written += elements(output);
  for (const Value* input : node.inputs()) read += elements(input);
  // A selection reads no more than it writes.
  if (is_data_movement(node)) read = std::min(read, 2 * written);
  const double arithmetic = node.bodies().empty() ? multiply_adds(node) * dynamic_factor(node.output()) : 0;
  return dispatch + (written * effort(node)) + (read * per_element_read) + (arithmetic * per_multiply_add);
}

}  // namespace onnxfit
