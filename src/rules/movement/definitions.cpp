#include "io/onnx_library.hpp"
#include "ir/schema.hpp"
#include "ops/opsets/import_steps.hpp"
#include "rules/helpers.hpp"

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

Outcome defaults_spelt_out(const Node& n, Builder& b) {
  using Kind = Schema::AttributeSpec::Kind;
  Attributes attributes;
  for (const Schema::AttributeSpec& spec : newest_schema(n.op)->attributes) {
    if (!spec.has_default || n.has_attr(spec.name)) continue;
    const std::string name(spec.name);
    if (spec.kind == Kind::text) attributes.set({name, std::string(spec.default_text)});
    if (spec.kind == Kind::real) attributes.set({name, spec.default_number});
    if (spec.kind == Kind::integer) attributes.set({name, static_cast<int64_t>(spec.default_number)});
  }
  if (attributes.empty()) return decline("no attribute is left to its default");
  return recomputed(n, b, b.inputs(), attributes);
}

Outcome axis_from_start(const Node& n, Builder& b) {
  if (n.int_attr("axis") >= 0) return decline("the axis is not negative");
  return recomputed(n, b, b.inputs(), {{"axis", n.int_attr("axis") + b.input(0).rank()}});
}

Outcome blank_inputs_left_out(const Node& n, Builder& b) {
  if (n.inputs().back()) return Declined{};
  return recomputed(n, b, b.inputs());
}

Outcome plain_scatter(const Node& n, Builder& b) {
  require(n.has_attr("reduction") && n.string_attr("reduction") == "none", "it does not spell out the default");
  return b.op(n.op, b.inputs());
}

}  // namespace

void add_definition_rules(Rules& rules) {
  rules.push_back({.name = "defaults-spelt-out",
                   .roots = "HardSigmoid InstanceNormalization LayerNormalization LogSoftmax Resize Softmax",
                   .accuracy = Accuracy::exact,
                   .identity = "An omitted attribute has its default, which not every runtime knows.",
                   .fires = {"(float[2,3,4] x) => (y) { y = Softmax(x) }",
                             "(float[2,3,4] x, float[3] G, float[3] B) => (y) { y = InstanceNormalization(x, G, B) }",
                             "(float[1,2,3,3] x) => (y) <float[4] s = {1,1,2,2}> { y = Resize(x, \"\", s) }"},
                   .declines = {"(float[2,3,4] x) => (y) { y = Softmax<axis = 1>(x) }"},
                   .build = defaults_spelt_out});
  rules.push_back(
      {.name = "axis-from-start",
       .roots = "ArgMax ArgMin Concat Flatten Gather GatherElements Hardmax LayerNormalization LogSoftmax "
                "LpNormalization ScatterElements Softmax Split TopK",
       .accuracy = Accuracy::exact,
       .identity = "A negative axis counts from the rank.",
       .fires = {"(float[2,3] x, float[2,1] z) => (y) { y = Concat<axis = -1>(x, z, x) }",
                 "(float[2,3,4] x) => (y) { y = Softmax(x) }", "(float[2,3,4] x) => (y) { y = Flatten<axis = -1>(x) }",
                 "(float[2,4,3] x) => (a, b) { a, b = Split<axis = -2, num_outputs = 2>(x) }"},
       .declines = {"(float[2,3,4] x) => (y) { y = Softmax<axis = 1>(x) }"},
       .build = axis_from_start});
  rules.push_back({
      .name = "standard-definition",
      .roots = "*",
      .identity = "An operator that ONNX defines by a function is that function's body.",
      .fires = {"(float[5,8,3] x) => (y) <int64[2] s = {7,4}> { y = CenterCropPad<axes = [0,1]>(x, s) }"},
      .declines = {"(float[4] x) => (y) { y = Softplus(x) }"},
      .build = standard_definition,
  });
  rules.push_back({.name = "blank-inputs-left-out",
                   .roots = "Conv ConvTranspose Gemm LayerNormalization Pad Slice Squeeze",
                   .accuracy = Accuracy::exact,
                   .identity = "Last inputs without a name need not be listed.",
                   .fires = {R"((float[1,2,3,3] x, float[2,2,1,1] W) => (y) { y = Conv(x, W, "") })"},
                   .declines = {"(float[1,2,3,3] x, float[2,2,1,1] W) => (y) { y = Conv(x, W) }"},
                   .build = blank_inputs_left_out});
  rules.push_back({.name = "scatter-without-reduction",
                   .roots = "ScatterND",
                   .accuracy = Accuracy::exact,
                   .identity = "The reduction 'none' is the default.",
                   .fires = {R"((float[4,2] x, float[1,2] u) => (y) <int64[1,1] i = {2}> {
                                 y = ScatterND<reduction = "none">(x, i, u) })"},
                   .declines = {R"((float[4,2] x, float[1,2] u) => (y) <int64[1,1] i = {2}> {
                                    y = ScatterND<reduction = "add">(x, i, u) })"},
                   .build = plain_scatter});
}

}  // namespace onnxfit
