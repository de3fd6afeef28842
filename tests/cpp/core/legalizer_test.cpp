#include <gtest/gtest.h>

#include "flow/fitting.hpp"
#include "opsets/lift.hpp"
#include "opsets/lower.hpp"
#include "rewrite/expressions.hpp"
#include "support/models.hpp"
#include "verify/verify.hpp"

namespace onnxfit::test {
namespace {

constexpr std::string_view sigmoid = "(float[4,8] x) => (y) { r = Relu(x) [gate] s = Sigmoid(r) y = Abs(s) }";

Outcome sigmoid_as_tanh(const Node& /*n*/, Builder& b) { return (unary("Tanh", b.input(0) * 0.5) * 0.5) + 0.5; }
Outcome tanh_as_sigmoid(const Node& /*n*/, Builder& b) { return (unary("Sigmoid", b.input(0) * 2) * 2) - 1; }
Outcome tanh_as_exp(const Node& /*n*/, Builder& b) { return 1 - (2 / (unary("Exp", b.input(0) * 2) + 1)); }
Outcome sigmoid_as_exp(const Node& /*n*/, Builder& b) { return 1 / (unary("Exp", -b.input(0)) + 1); }

Rules cycle() {
  return {{.name = "sigmoid-as-tanh", .roots = "Sigmoid", .build = sigmoid_as_tanh},
          {.name = "tanh-as-sigmoid", .roots = "Tanh", .build = tanh_as_sigmoid}};
}

Fitting fit(std::string_view text, const Strings& denied, const Rules& rules, bool approximate = false) {
  return fit_to_target(lifted(text), Target::load("", {.deny = denied}), {.approximate = approximate, .rules = &rules});
}

TEST(Legalizer, ACycleOfRulesIsARefusalThatNamesTheRoute) {
  const Fitting fitting = fit(sigmoid, {"Sigmoid", "Tanh"}, cycle());
  EXPECT_FALSE(fitting.fits);
  EXPECT_EQ(ops(fitting.model), "Relu Sigmoid Abs");
  ASSERT_EQ(fitting.obstacles.size(), 1);
  EXPECT_EQ(fitting.obstacles[0].nodes, Strings{"gate"});
  ASSERT_EQ(fitting.obstacles[0].routes.size(), 1);
  EXPECT_EQ(fitting.obstacles[0].routes[0].rule, "sigmoid-as-tanh");
  EXPECT_TRUE(fitting.obstacles[0].routes[0].blocked_by.starts_with("needs Tanh"));
}

TEST(Legalizer, ChainsRulesToLeaveACycle) {
  Rules rules = cycle();
  rules.push_back({.name = "tanh-as-exp", .roots = "Tanh", .build = tanh_as_exp});
  const Fitting fitting = fit(sigmoid, {"Sigmoid", "Tanh"}, rules);
  EXPECT_TRUE(fitting.fits);
  EXPECT_EQ(fitting.applied_rules, (std::map<std::string, size_t>{{"sigmoid-as-tanh", 1}, {"tanh-as-exp", 1}}));
}

TEST(Legalizer, TakesTheCheapestRouteNotTheFirst) {
  Rules rules = cycle();
  rules.push_back({.name = "tanh-as-exp", .roots = "Tanh", .build = tanh_as_exp});
  rules.push_back({.name = "sigmoid-as-exp", .roots = "Sigmoid", .build = sigmoid_as_exp});
  EXPECT_EQ(ops(fit(sigmoid, {"Sigmoid", "Tanh"}, rules).model), "Relu Neg Exp Add Div Abs");
}

TEST(Legalizer, GivesUpOnRulesThatNeverRepeatAForm) {
  const Rules rules = {{.name = "steeper", .roots = "LeakyRelu", .build = [](const Node& n, Builder& b) -> Outcome {
                          return b.like(n, {b.input(0)}, {{"alpha", n.float_attr("alpha") + 1}});
                        }}};
  EXPECT_FALSE(fit("(float[4] x) => (y) { y = LeakyRelu(x) }", {"LeakyRelu"}, rules).fits);
}

TEST(Legalizer, UsesApproximateRulesOnlyWhenAllowed) {
  const Rules rules = {{.name = "hard",
                        .roots = "Sigmoid",
                        .accuracy = Accuracy::approximate,
                        .build = [](const Node&, Builder& b) -> Outcome { return unary("HardSigmoid", b.input(0)); }}};
  EXPECT_FALSE(fit(sigmoid, {"Sigmoid"}, rules).fits);
  const Fitting allowed = fit(sigmoid, {"Sigmoid"}, rules, true);
  EXPECT_TRUE(allowed.fits);
  EXPECT_TRUE(allowed.approximate);
}

TEST(Legalizer, AWrongRuleIsCaughtByVerificationAndNamed) {
  const Rules rules = {
      {.name = "forgets-the-half", .roots = "Sigmoid", .build = [](const Node&, Builder& b) -> Outcome {
         return (unary("Tanh", b.input(0)) * 0.5) + 0.5;
       }}};
  const Model fitted = lower(fit(sigmoid, {"Sigmoid"}, rules).model);
  const Verification verification = verify(lower(lifted(sigmoid)), {&fitted}, {});
  EXPECT_EQ(verification.status, Verification::Status::differs);
  ASSERT_TRUE(verification.blame);
  EXPECT_EQ(verification.blame->tensor, "s");
  EXPECT_EQ(verification.blame->nodes, Strings{"gate"});
  EXPECT_EQ(verification.blame->rules, Strings{"forgets-the-half"});
}

}  // namespace
}  // namespace onnxfit::test
