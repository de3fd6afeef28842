#include "ir/graph.hpp"

#include <gtest/gtest.h>

#include "rewrite/expressions.hpp"
#include "rewrite/rule.hpp"
#include "support/models.hpp"

namespace onnxfit::test {
namespace {

constexpr std::string_view branching = R"((float[2] x, bool c) => (y) {
  a = Relu(x)
  y = If(c) <then_branch = t () => (float[2] u) { u = Neg(a) }, else_branch = e () => (float[2] v) { v = Abs(x) }>
})";

TEST(Graph, CapturesAreOperandsAndKeepTheirProducersAlive) {
  const CanonicalModel model = imported(branching);
  model.graph->erase_dead_nodes();
  EXPECT_EQ(ops(model), "Relu If");
  const Node& branch = *model.graph->nodes().back();
  EXPECT_EQ(branch.captures(), (std::vector{&value(model, "a"), &value(model, "x")}));
  EXPECT_EQ(value(model, "a").sole_consumer(), nullptr);

  model.graph->set_outputs({&value(model, "x")});
  model.graph->erase_dead_nodes();
  EXPECT_EQ(model.graph->node_count(), 0);
}

TEST(Graph, ACloneSharesNothingThatCanChange) {
  const CanonicalModel model = imported(branching);
  const Model copy = model.clone();
  value(copy, "a").replace_uses_with(value(copy, "x"));
  copy.graph->erase_dead_nodes();
  EXPECT_EQ(ops(copy), "If");
  EXPECT_EQ(value(model, "a").uses().size(), 1);
}

TEST(Graph, RefusesToEraseANodeInUse) {
  const CanonicalModel model = imported(branching);
  EXPECT_THROW(model.graph->erase(*model.graph->nodes().front()), std::logic_error);
}

TEST(Tensor, IsComputedOnlyWhenRead) {
  int runs = 0;
  const Tensor lazy = Tensor::lazy(DType::float32, {100}, [&] {
    ++runs;
    return Tensor::from_floats({100}, Floats(100, 2)).bytes();
  });
  const Tensor square = lazy.reshaped({10, 10});
  EXPECT_EQ(runs, 0);
  EXPECT_EQ(square.doubles().back(), 2);
  EXPECT_EQ(lazy.doubles().front(), 2);
  EXPECT_EQ(runs, 1);
}

TEST(Patch, LeavesTheGraphAloneUntilCommitted) {
  const CanonicalModel model = imported("(float[2] x) => (y) { [twice] y = Add(x, x) }");
  Node& root = *model.graph->nodes().front();
  const Rule rule{.name = "doubling", .build = [](const Node&, Builder& b) -> Outcome { return -(b.input(0) * -2); }};
  const Attempt result = attempt(rule, root);
  EXPECT_EQ(value(model, "x").uses().size(), 2);

  const std::vector<Node*> added = commit(*result.patch, root, rule.name);
  EXPECT_EQ(ops(model), "Mul Neg");
  EXPECT_EQ(model.graph->outputs()[0]->name, "y");
  EXPECT_EQ(model.source_names(*added[0]), Strings{"twice"});
  EXPECT_EQ(added[0]->origin.rules, std::vector<std::string_view>{"doubling"});
}

TEST(Patch, OfAnotherShapeIsAFaultOfItsRule) {
  const CanonicalModel model = imported("(float[2,3] x) => (y) { y = Relu(x) }");
  const Rule rule{.build = [](const Node&, Builder& b) -> Outcome { return transpose(b.input(0), {1, 0}); }};
  EXPECT_THROW(attempt(rule, *model.graph->nodes().front()), std::logic_error);
}

}  // namespace
}  // namespace onnxfit::test
