#include "rules/movement/families.hpp"

namespace onnxfit {
namespace {

Outcome blank_inputs_left_out(const Node& n, Builder& b) {
  if (n.inputs().back()) return Declined{};
  return b.op_with_outputs(n.op, b.inputs(), n.outputs().size(), n.attributes);
}

Outcome plain_scatter(const Node& n, Builder& b) {
  require(n.has_attr("reduction") && n.string_attr("reduction") == "none", "it does not spell out the default");
  return b.op(n.op, b.inputs());
}

}  // namespace

void add_spelling_rules(Rules& rules) {
  add_exact(rules, {.name = "blank-inputs-left-out",
                    .roots = "Conv ConvTranspose Gemm LayerNormalization Pad Slice Squeeze",
                    .identity = "Last inputs without a name need not be listed.",
                    .fires = {R"((float[1,2,3,3] x, float[2,2,1,1] W) => (y) { y = Conv(x, W, "") })"},
                    .declines = {"(float[1,2,3,3] x, float[2,2,1,1] W) => (y) { y = Conv(x, W) }"},
                    .build = blank_inputs_left_out});
  add_exact(rules, {.name = "scatter-without-reduction",
                    .roots = "ScatterND",
                    .identity = "The reduction 'none' is the default.",
                    .fires = {R"((float[4,2] x, float[1,2] u) => (y) <int64[1,1] i = {2}> {
                                 y = ScatterND<reduction = "none">(x, i, u) })"},
                    .declines = {R"((float[4,2] x, float[1,2] u) => (y) <int64[1,1] i = {2}> {
                                    y = ScatterND<reduction = "add">(x, i, u) })"},
                    .build = plain_scatter});
}

}  // namespace onnxfit
