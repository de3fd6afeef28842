#include "rewrite/cost.hpp"

#include <algorithm>

#include "ops/traits.hpp"
#include "ops/work.hpp"

namespace onnxfit {
namespace {

constexpr double dispatch = 2000;
constexpr double view = 500;
constexpr double per_element_read = 0.5;
constexpr double per_multiply_add = 0.1;

double elements(const Value* value) { return value && element_estimate(*value) > 0 ? typical_elements(*value) : 0; }

}  // namespace

double node_cost(const Node& node) {
  if (is_view(node)) return view;
  double written = 0;
  double read = 0;
  for (const Value* output : node.outputs()) written += elements(output);
  for (const Value* input : node.inputs()) read += elements(input);
  // A selection reads no more than it writes.
  if (is_data_movement(node)) read = std::min(read, 2 * written);
  const double arithmetic = node.bodies().empty() ? typical_multiply_adds(node) : 0;
  return dispatch + (written * effort_of(node)) + (read * per_element_read) + (arithmetic * per_multiply_add);
}

}  // namespace onnxfit
