// Runs every rule on its examples and on their variants, against the original file in ONNX Runtime.

#include "rules/examples.hpp"

#include <gmock/gmock.h>

#include "base/text.hpp"
#include "ops/opsets/import.hpp"
#include "rewrite/expressions.hpp"
#include "rules/variants.hpp"
#include "support/compare.hpp"
#include "support/models.hpp"

namespace onnxfit::test {
namespace {

using Kind = Variant::Kind;

/// On empty tensors ONNX Runtime's kernel for the original departs from the specification. Reductions misread some axes
/// and neutral elements. Products of nothing, and an LSTM's cell after no step, are not set to 0. QLinearSoftmax gives
/// no result at all.
constexpr std::string_view without_reference_when_empty =
    "compress-as-gather conv-bias-as-add gemm-as-matmul gemm-bias-as-add gemm-plain imputer-via-where "
    "linear-classifier-via-gemm linear-regressor-via-gemm matmul-as-sum-of-products matmul-batch-into-rows "
    "matmul-expand-batches matmul-vectors-as-matrices qlinear-softmax-as-softmax recurrent-as-scan "
    "reduction-as-global-pool reduction-mirrored reduction-of-nothing reduction-with-other-keepdims unfuse-matmul";

struct Findings {
  Strings faults;
  /// Variants on which the results were compared, and valid ones on which the rule declined.
  int compared = 0;
  int declined = 0;
};

std::vector<NamedTensors> inputs_for(const Variant& variant) {
  std::vector<double> scales{1, 30};
  if (variant.kind == Kind::example || variant.kind == Kind::type) scales = {1, 3, 30, 1e4, 1e-4, 1e-20, 0};
  if (variant.kind == Kind::empty) scales = {1};
  std::vector<NamedTensors> inputs;
  for (const double scale : scales) {
    inputs.push_back(seeded_inputs(variant.original, scale, 3 + (std::ssize(inputs) % 3)));
    inputs.back().insert(variant.constants.begin(), variant.constants.end());
  }
  return inputs;
}

/// An invalid variant may be refused in any way but by an internal error.
testing::AssertionResult check(const Rule& rule, const Variant& variant, Findings& findings) {
  std::optional<CanonicalModel> rewritten;
  try {
    rewritten = import_model(variant.shown());
  } catch (const Error& error) {
    return testing::AssertionResult(variant.kind != Kind::example) << error.what();
  }
  const auto is_root = [&](const Node* node) { return node->is_any(rule.roots); };
  if (variant.kind == Kind::opset && std::ranges::none_of(rewritten->graph->nodes(), is_root))
    return testing::AssertionSuccess();
  const Attempt result = apply(rule, *rewritten);
  if (!result.patch && variant.kind == Kind::example) return testing::AssertionFailure() << result.reason;
  if (!result.patch && findings.declined > 0) return testing::AssertionSuccess();

  const std::vector<NamedTensors> inputs = inputs_for(variant);
  const auto expected = reference_results(variant.original, inputs);
  if (!expected) return testing::AssertionSuccess();
  ++(result.patch ? findings.compared : findings.declined);
  return result.patch ? reproduces(rule, *rewritten, inputs, *expected) : testing::AssertionSuccess();
}

Findings check(const Rule& rule) {
  Findings findings;
  for (const std::string_view example : rule.declines) {
    ++findings.declined;
    if (apply(rule, imported(example)).patch) findings.faults.push_back(fmt::format("{}\n  it fires", example));
  }
  for (const std::string& example : examples_of(rule)) {
    for (const Variant& variant : variants_of(example)) {
      if (variant.kind != Kind::example) continue;
      testing::AssertionResult result = testing::AssertionFailure();
      try {
        result = check(rule, variant, findings);
      } catch (const std::exception& error) {
        result << error.what();
        findings.faults.push_back(fmt::format("{}\n  {}: {}", example, variant.name, result.message()));
        continue;
      }
      if (!result && !(variant.kind == Kind::empty && is_listed(rule, without_reference_when_empty)))
        findings.faults.push_back(fmt::format("{}\n  {}: {}", example, variant.name, result.message()));
    }
  }
  return findings;
}

class RuleExamples : public testing::TestWithParam<const Rule*> {};

TEST_P(RuleExamples, KeepResults) {
  const Rule& rule = *GetParam();
  EXPECT_FALSE(rule.identity.empty());
  const Findings findings = check(rule);
  EXPECT_TRUE(findings.faults.empty()) << join(findings.faults, "\n");
}

// GoogleTest also refuses two rules of one name here.
INSTANTIATE_TEST_SUITE_P(All, RuleExamples, testing::ValuesIn(every_rule()), test_name);

std::string faults_of(const Rule& rule) { return join(check(rule).faults, "\n"); }

TEST(WrongRules, LosingTinyValuesIsCaught) {
  const Rule rule{.roots = "Neg", .build = [](const Node&, Builder& b) -> Outcome {
                    require(b.input(0).dtype() == DType::float32, "it is for float32");
                    return (1e-10 - b.input(0)) - 1e-10;
                  }};
  EXPECT_THAT(faults_of(rule), testing::ContainsRegex("as it is: y.* is 0, not .*e-2"));
}

TEST(WrongRules, AnUnderstatedBoundIsCaught) {
  Rule rule = *std::ranges::find(all_rules(), "gelu-in-other-form", &Rule::name);
  rule.absolute_error /= 2;
  EXPECT_THAT(faults_of(rule), testing::HasSubstr("as it is"));
}

}  // namespace
}  // namespace onnxfit::test
