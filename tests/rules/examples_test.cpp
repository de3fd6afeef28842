// Runs every rule's own examples on ONNX Runtime.

#include <gtest/gtest.h>

#include "ops/opsets/export.hpp"
#include "ops/opsets/import.hpp"
#include "rules/examples.hpp"
#include "runtime/session.hpp"
#include "support/compare.hpp"
#include "support/models.hpp"

namespace onnxfit::test {
namespace {

bool runtime_has_kernels(const Model& model) {
  try {
    const Session session(model, {.threads = 1});
    return true;
  } catch (const Unsupported&) {
    return false;
  }
}

void expect_same_results(const Rule& rule, const Model& before, const Model& after) {
  const Session original(before, {.threads = 1});
  const Session rewritten(after, {.threads = 1});
  const bool approximate = rule.accuracy == Accuracy::approximate;
  const double tolerance = rule.accuracy == Accuracy::exact ? 0 : approximate ? 5e-2 : 2e-5;
  int64_t dynamic_size = 2;
  for (const double scale : {1.0, 3.0, 30.0, 1e4, 1e-4, 1e-20, 0.0}) {
    SCOPED_TRACE(testing::Message() << "inputs of scale " << scale);
    const NamedTensors inputs = seeded_inputs(before, scale, 3 + (++dynamic_size % 3));
    // A rounding rule may also be off by 1e-6 wherever its function is near zero.
    ASSERT_TRUE(agree(original.run(inputs), rewritten.run(inputs), tolerance, approximate ? 1 : 0.05));
  }
}

class RuleExamples : public testing::TestWithParam<const Rule*> {};

TEST_P(RuleExamples, KeepResults) {
  const Rule& rule = *GetParam();
  ASSERT_FALSE(rule.fires.empty());
  ASSERT_FALSE(rule.identity.empty());
  for (const std::string_view example : rule.fires) {
    SCOPED_TRACE(example);
    const FileModel before = written(example);
    const CanonicalModel after = import_model(before);
    const Attempt result = apply(rule, after);
    ASSERT_TRUE(result.patch) << "declined: " << result.reason;
    const FileModel original = export_model(import_model(before));
    if (!runtime_has_kernels(original))
      GTEST_SKIP() << "ONNX Runtime cannot run it; the Python tests use ONNX's reference";
    expect_same_results(rule, original, after);
  }
  for (const std::string_view example : rule.declines) {
    SCOPED_TRACE(example);
    const CanonicalModel model = imported(example);
    const Attempt result = attempt(rule, last_root(rule, model));
    EXPECT_FALSE(result.patch);
    EXPECT_FALSE(result.faulty) << result.reason;
  }
}

// GoogleTest also refuses two rules of one name here.
INSTANTIATE_TEST_SUITE_P(All, RuleExamples, testing::ValuesIn(every_rule()), test_name);

}  // namespace
}  // namespace onnxfit::test
