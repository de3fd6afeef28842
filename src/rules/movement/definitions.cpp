#include "formats/onnx_library.hpp"
#include "graph/op_traits.hpp"
#include "graph/schema.hpp"
#include "opsets/functions.hpp"
#include "rules/movement/families.hpp"

namespace onnxfit {
namespace {

/// These have rules of their own: their bodies overflow, cancel or only rename the problem.
bool has_better_rules(const Node& n) {
  return (is_unary_elementwise(n) || is_broadcasting(n) || is_reduction(n) ||
          n.is_any("CastLike GroupNormalization LayerNormalization LogSoftmax MeanVarianceNormalization Range "
                   "RMSNormalization Softmax"));
}

Outcome standard_definition(const Node& n, Builder& b) {
  const Schema* schema = newest_schema(n.op);
  if (!schema || !schema->has_function_body || has_better_rules(n) || is_random(n)) return Declined{};
  const std::optional<Function> function = libonnx::function_body(n);
  if (!function) return Declined{};
  return b.inline_graph(*instantiate(*function, n), b.inputs());
}

}  // namespace

void add_definition_rules(Rules& rules) {
  rules.push_back({
      .name = "standard-definition",
      .roots = "*",
      .identity = "An operator that ONNX defines by a function is that function's body.",
      .fires = {"(float[5,8,3] x) => (y) <int64[2] s = {7,4}> { y = CenterCropPad<axes = [0,1]>(x, s) }"},
      .declines = {"(float[4] x) => (y) { y = Softplus(x) }"},
      .build = standard_definition,
  });
}

}  // namespace onnxfit
