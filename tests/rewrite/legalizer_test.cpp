#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/text.hpp"
#include "driver/fitting.hpp"
#include "ops/opsets/export.hpp"
#include "ops/opsets/import.hpp"
#include "rewrite/expressions.hpp"
#include "rules/rules.hpp"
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
  return fit_to_target(imported(text), Target::load("", {.deny = denied}),
                       {.request = Request({.approximate = approximate}), .rules = &rules});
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
  const Fitting fitting = fit("(float[4] x) => (y) { y = LeakyRelu(x) }", {"LeakyRelu"}, rules);
  EXPECT_FALSE(fitting.fits);
  ASSERT_EQ(fitting.obstacles.size(), 1);
  EXPECT_TRUE(fitting.obstacles[0].routes.back().blocked_by.starts_with("the search limit"));
}

/// For each of the user's nodes, what it became or why it could not.
std::map<std::string, Strings> outcomes(const Strings& nodes, const Strings& denied) {
  Strings outputs;
  for (const std::string& node : nodes) outputs.push_back(node.substr(0, node.find(' ')));
  std::string text = "(float[4,8] x, float[64,96] w, float[2,3,4] t, float[2,40,50] u) => (" + join(outputs, ", ") +
                     ") <float a = {0.31}, float b = {0.41}, float c = {0.61}, float d = {0.71}, float e = {-2}, "
                     "float f = {3}, float z = {0}> {";
  for (size_t i = 0; i < nodes.size(); ++i) text += fmt::format(" [node_{}] {}", outputs[i], nodes[i]);
  const Fitting fitting = fit(text + " }", denied, all_rules());

  std::map<std::string, Strings> found;
  for (const std::string& output : outputs) {
    for (std::vector<const Value*> pending = {&value(fitting.model, output)}; !pending.empty();) {
      const Node* node = pending.back()->producer();
      pending.pop_back();
      if (!node) continue;
      found["node_" + output].push_back(node->op.name());
      std::ranges::copy_if(node->inputs(), std::back_inserter(pending), [](const Value* v) { return v != nullptr; });
    }
  }
  // Equal obstacles are listed one by one here.
  for (const Obstacle& obstacle : fitting.obstacles) {
    for (const Obstacle::Route& route : obstacle.routes) found[obstacle.nodes.front()].push_back(route.blocked_by);
  }
  return found;
}

TEST(Planner, PlansDependNeitherOnOrderNorOnHopelessNeighbours) {
  Strings nodes = {"p1 = Pow(x, a)",     "p2 = Pow(x, b)",     "p3 = Pow(x, c)",    "p4 = Pow(x, d)",
                   "p5 = Pow(w, a)",     "p6 = Pow(w, b)",     "p7 = Pow(w, c)",    "p8 = Pow(w, d)",
                   "mine = Pow(x, e)",   "cube = Pow(w, f)",   "t1 = Transpose(t)", "t2 = Transpose(u)",
                   "c1 = Clip(x, z, f)", "c2 = Clip(w, e, f)", "h1 = Tanh(x)",      "h2 = Tanh(w)"};
  const Strings denied = {"Pow", "Exp", "Log", "Reciprocal", "Transpose", "Clip", "Tanh"};
  const std::map<std::string, Strings> expected = outcomes(nodes, denied);
  EXPECT_EQ(expected.at("node_p1").front(), "Pow");
  EXPECT_EQ(expected.at("node_mine"), (Strings{"Mul", "Div", "Div"}));
  EXPECT_EQ(expected.at("node_mine"), outcomes({"mine = Pow(x, e)"}, denied).at("node_mine"));
  std::mt19937 random(1);
  for (int turn = 0; turn < 8; ++turn) {
    std::ranges::shuffle(nodes, random);
    EXPECT_EQ(outcomes(nodes, denied), expected) << join(nodes, "; ");
  }
}

TEST(Legalizer, UsesAnAbsoluteRuleOnlyWhereItsErrorCannotMatter) {
  const Rules rules = {{.name = "tanh-as-sigmoid",
                        .roots = "Tanh",
                        .accuracy = Accuracy::absolute,
                        .absolute_error = 5e-7,
                        .build = tanh_as_sigmoid}};
  const auto with_readers = [&](std::string_view readers, bool approximate = false) {
    return fit(
        fmt::format("(float[4] x) => (y) <float one = {{1}}, float tiny = {{1e-8}}> {{ t = Tanh(x) {} }}", readers),
        {"Tanh"}, rules, approximate);
  };
  for (const char* readers : {"y = Add(t, one)", "y = Exp(t)", "n = Neg(t) s = Sub(one, n) y = Mul(s, x)"}) {
    EXPECT_TRUE(with_readers(readers).fits) << readers;
    EXPECT_FALSE(with_readers(readers, true).approximate) << readers;
  }
  for (const char* readers : {"y = Abs(t)", "y = Add(t, tiny)", "y = Add(t, x)", "d = Div(t, tiny) y = Add(d, one)",
                              "s = Add(t, one) y = Mul(s, t)", "m = Mul(t, x) y = Exp(m)"}) {
    EXPECT_FALSE(with_readers(readers).fits) << readers;
    EXPECT_TRUE(with_readers(readers, true).approximate) << readers;
  }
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
  const FileModel fitted = export_model(fit(sigmoid, {"Sigmoid"}, rules).model);
  const Verification verification = verify(export_model(imported(sigmoid)), {&fitted}, {});
  EXPECT_EQ(verification.status, Verification::Status::differs);
  ASSERT_TRUE(verification.blame);
  EXPECT_EQ(verification.blame->tensor, "s");
  EXPECT_EQ(verification.blame->nodes, Strings{"gate"});
  EXPECT_EQ(verification.blame->rules, Strings{"forgets-the-half"});
}

}  // namespace
}  // namespace onnxfit::test
