// Runs every rule on its examples and on their variants, against the original file in ONNX Runtime.

#include "rules/examples.hpp"

#include <gmock/gmock.h>

#include "base/text.hpp"
#include "ops/opsets/import.hpp"
#include "rewrite/rule_fault.hpp"
#include "rules/helpers.hpp"
#include "rules/variants.hpp"
#include "support/compare.hpp"
#include "support/models.hpp"

namespace onnxfit::test {
namespace {

using Kind = Variant::Kind;

/// These hold for every valid node of their roots.
constexpr std::string_view without_preconditions =
    "bitwise-not-via-sub bitwise-via-dual cast-like-via-cast comparison-swapped comparison-with-equality de-morgan "
    "fill-as-expand gelu-in-other-form hard-swish-via-hard-sigmoid matmul-integer-as-int32 mish-via-softplus "
    "not-via-xor qgemm-as-gemm qlinear-conv-as-conv range-as-cumsum size-as-product unfuse-embed-layer-norm "
    "unfuse-gelu xor-via-and-or";

/// Variants, by a part of their name, on which ONNX Runtime's kernel for the original is no reference.
struct Departure {
  std::string_view variant;
  std::string_view rules;
};
constexpr Departure departures[] = {
    // Reductions misread some axes and neutral elements. Products of nothing, and an LSTM's cell after no step, are not
    // set to 0. QLinearSoftmax gives no result at all.
    {" as 0",
     "compress-as-gather conv-bias-as-add gemm-as-matmul gemm-bias-as-add gemm-plain imputer-via-where "
     "linear-classifier-via-gemm linear-regressor-via-gemm matmul-as-sum-of-products matmul-batch-into-rows "
     "matmul-expand-batches matmul-vectors-as-matrices qlinear-softmax-as-softmax recurrent-as-scan "
     "reduction-as-global-pool reduction-mirrored reduction-of-nothing reduction-with-other-keepdims unfuse-matmul"},
    {"in int", "reduction-of-nothing"},
    // These are invalid, and it runs them all the same.
    {" as 0", "affine-grid-as-matmul grid-sample-as-gathers roi-align-as-gathers svm-via-differences svm-via-matmul"},
    {" as 1", "affine-grid-as-matmul conv-bias-as-add deform-conv-as-gathers roi-align-as-gathers"},
    {"in uint8", "integer-mod-via-div"},
    {"[5] as 1", "axis-as-channels axis-as-height axis-in-fewest"},
    {"without its first axis", "dft-as-matmul"},
    // QLinearSoftmax wraps a result of 1 around to 0.
    {"[4] as 1", "qlinear-softmax-as-softmax"},
    // Attention overflows into NaN, and QuantizeLinear truncates.
    {"in float16", "attention-as-matmul contrib-quantize-as-standard quantize-via-arithmetic"},
    // Attention shows a hidden score as -inf, unlike in float32. Shrink computes in float32.
    {"in float64", "attention-as-matmul shrink-via-where"},
};

bool has_reference(const Rule& rule, const Variant& variant) {
  return std::ranges::none_of(departures, [&](const Departure& departure) {
    return variant.name.find(departure.variant) != std::string::npos && is_listed(rule, departure.rules);
  });
}

struct Findings {
  Strings faults;
  bool was_compared = false;
  /// On a valid node.
  bool has_declined = false;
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

bool lacks_kernel(const std::string& error) {
  return error.find("Could not find an implementation") != std::string::npos;
}

/// ONNX Runtime runs it, or only lacks a kernel.
bool is_valid(const Variant& variant) {
  try {
    static_cast<void>(IsolatedSession(variant.original).run(inputs_for(variant).front()));
    return true;
  } catch (const Error& error) {
    return lacks_kernel(error.what());
  }
}

/// The planner shows a node to every rule for its operator, so all of them must fire or decline.
void attempt_other_rules(const Node& root) {
  for (const Rule& rule : all_rules()) {
    if (root.is_any(rule.roots)) attempt(rule, root);
  }
}

/// What is wrong, if anything.
std::string check(const Rule& rule, const Variant& variant, Findings& findings) {
  const bool is_derived = variant.kind != Kind::example;
  try {
    const CanonicalModel model = import_model(variant.shown());
    const auto is_root = [&](const Node* node) { return node->is_any(rule.roots); };
    if (is_derived && std::ranges::none_of(model.graph->nodes(), is_root)) return {};
    attempt_other_rules(last_root(rule, model));
    if (const Attempt result = apply(rule, model); !result.patch) {
      findings.has_declined = findings.has_declined || is_valid(variant);
      return is_derived ? "" : "it declines: " + result.reason;
    }
    const std::vector<NamedTensors> inputs = inputs_for(variant);
    const auto expected = reference_results(variant.original, inputs);
    if (!expected || !has_reference(rule, variant)) return {};
    std::string difference = reproduces(rule, model, inputs, *expected).message();
    // The device may have what ONNX Runtime lacks.
    if (is_derived && lacks_kernel(difference)) return {};
    findings.was_compared = true;
    return difference;
  } catch (const RuleFault& fault) {
    return is_derived && !(has_reference(rule, variant) && is_valid(variant)) ? "" : fault.what();
  } catch (const Error& error) {
    return is_derived ? "" : error.what();
  }
}

Findings check(const Rule& rule) {
  Findings findings{.has_declined = !rule.declines.empty()};
  for (const std::string_view example : rule.declines) {
    if (apply(rule, imported(example)).patch) findings.faults.push_back(fmt::format("{}\n  it fires", example));
  }
  for (const std::string& example : examples_of(rule)) {
    for (const Variant& variant : variants_of(example)) {
      if (const std::string fault = check(rule, variant, findings); !fault.empty())
        findings.faults.push_back(fmt::format("{}\n  {}: {}", example, variant.name, fault));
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
  EXPECT_TRUE(findings.was_compared) << "ONNX Runtime ran none of the examples";
  EXPECT_NE(findings.has_declined, is_listed(rule, without_preconditions))
      << "a rule needs a `declines` example, or a variant that it declines, unless it is in `without_preconditions`";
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

TEST(WrongRules, AFaultOfOneTypeOrRankIsCaught) {
  const Rule rule{.roots = "Neg", .build = [](const Node&, Builder& b) -> Outcome {
                    const Expr x = b.input(0);
                    return x.dtype() == DType::float16 || x.rank() == 3 ? x * 2 : -x;
                  }};
  EXPECT_THAT(faults_of(rule), testing::AllOf(testing::HasSubstr("in float16"), testing::HasSubstr("new first axis"),
                                              testing::Not(testing::HasSubstr("as it is"))));
}

TEST(WrongRules, AnUnderstatedBoundIsCaught) {
  Rule rule = *std::ranges::find(all_rules(), "gelu-in-other-form", &Rule::name);
  rule.absolute_error /= 2;
  EXPECT_THAT(faults_of(rule), testing::HasSubstr("as it is"));
}

}  // namespace
}  // namespace onnxfit::test
