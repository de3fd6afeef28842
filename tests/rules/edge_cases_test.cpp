// Runs every rule's own examples on NaN and infinities. docs/numerics.md says what must hold.

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include "base/text.hpp"
#include "ops/ranges.hpp"
#include "rules/examples.hpp"
#include "support/compare.hpp"
#include "support/models.hpp"

namespace onnxfit::test {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();

/// ONNX gives these no result for NaN, and ONNX Runtime's depends on where in the tensor it lies.
constexpr OpSet undefined_for_nan = "GlobalMaxPool Hardmax MaxPool QuantizeLinear ReduceMax ReduceMin TopK";
/// Weighted sums. Their operands are assumed finite, since rules add and drop weights of 0.
constexpr OpSet layers =
    "Attention Col2Im Conv ConvTranspose DeformConv DFT GridSample GRU LSTM Resize RNN RoiAlign STFT "
    "com.microsoft:MultiHeadAttention";

/// ONNX Runtime's kernel for the original departs from the specification. Erf is 1 for NaN, LRN keeps a running sum,
/// PRelu multiplies the other side by 0, and MaxPool gives the lowest float for -inf, with an index outside the window.
constexpr std::string_view without_reference =
    "erf-via-tanh log-sum-exp-via-max lrn-via-pool lrn-via-slices max-pool-indices-by-comparison "
    "normalizer-via-reduction pool-as-slices pool-pads-as-pad prelu-via-leaky-relu sloped-relu-via-relu "
    "window-spelt-out";
/// docs/numerics.md lists what these do not keep.
constexpr std::string_view documented = "pow-via-exp pow-via-products root-via-pow safe-softmax scatter-nd-as-gather";

bool holds_any(const Model& model, const OpSet& ops) {
  return std::ranges::any_of(model.graph->all_nodes(), [&](const Node* node) { return node->is_any(ops); });
}

/// ONNX leaves open what integer NaN or an infinity becomes.
bool makes_integers_of_floats(const Node* node) {
  return node->is_any("Cast DynamicQuantizeLinear") && is_float(node->input(0)->dtype()) &&
         is_integer(node->output()->dtype());
}

/// Seeded inputs in which about one float in `period` is one of `values`.
NamedTensors sprinkled(const Model& model, const std::vector<double>& values, unsigned period) {
  NamedTensors inputs = seeded_inputs(model, 1, 5);
  std::mt19937 random(period);
  for (auto& [name, tensor] : inputs) {
    if (!is_float(tensor.dtype())) continue;
    std::vector<double> elements = tensor.doubles();
    for (double& element : elements) element = random() % period == 0 ? values[random() % values.size()] : element;
    tensor = Tensor::from_doubles(tensor.dtype(), tensor.dims(), elements);
  }
  return inputs;
}

Strings faults_on_special_values(const Rule& rule, std::string_view example) {
  const CanonicalModel original = imported(example);
  const Node& root = last_root(rule, original);
  const auto is_behind_layer = [](const Value* input) {
    return input && !input->known && special_values_of(*input).nan == Presence::assumed_absent;
  };
  if (root.is_any(layers) || std::ranges::any_of(root.inputs(), is_behind_layer)) return {};
  // ONNX Runtime's running mean of a row with an infinity is NaN, and the specification's is infinite.
  if (root.op == "LayerNormalization" && root.is_output_used(1)) return {};
  if (std::ranges::any_of(original.graph->nodes(), makes_integers_of_floats)) return {};
  const CanonicalModel rewritten = imported(example);
  apply(rule, rewritten);
  struct Case {
    std::vector<double> values;
    unsigned period;
  };
  Strings faults;
  for (const auto& [values, period] : {Case{{nan}, 9}, {{-infinity}, 2}, {{infinity}, 7}, {{-infinity, infinity}, 3}}) {
    if (std::isnan(values.front()) && holds_any(original, undefined_for_nan)) continue;
    const std::vector inputs{sprinkled(written(example), values, period)};
    const auto expected = reference_results(written(example), inputs);
    if (!expected) continue;
    const testing::AssertionResult result = reproduces(rule, rewritten, inputs, *expected);
    if (!result)
      faults.push_back(fmt::format("{}\n  with {}: {}", example, fmt::join(values, " and "), result.message()));
  }
  return faults;
}

class EdgeCases : public testing::TestWithParam<const Rule*> {};

TEST_P(EdgeCases, KeepSpecialValues) {
  for (const std::string& example : examples_of(*GetParam())) {
    const Strings faults = faults_on_special_values(*GetParam(), example);
    EXPECT_TRUE(faults.empty()) << join(faults, "\n");
  }
}

std::vector<const Rule*> default_rules() {
  std::vector<const Rule*> rules = every_rule();
  std::erase_if(rules, [](const Rule* rule) {
    return rule->accuracy == Accuracy::approximate || is_listed(*rule, without_reference) ||
           is_listed(*rule, documented);
  });
  return rules;
}

INSTANTIATE_TEST_SUITE_P(All, EdgeCases, testing::ValuesIn(default_rules()), test_name);

}  // namespace
}  // namespace onnxfit::test
