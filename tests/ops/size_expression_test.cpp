#include "ops/size_expression.hpp"

#include <gmock/gmock.h>

#include "onnxfit/error.hpp"
#include "ops/opsets/import.hpp"
#include "support/models.hpp"

namespace onnxfit::test {
namespace {

std::optional<int64_t> value_of(std::string_view name) {
  return evaluate_size(name, {{"past", 7}, {"s0", 2}, {"a b", 5}});
}

TEST(SizeExpression, ReadsWhatExportersWrite) {
  EXPECT_EQ(value_of("past + s0"), 9);
  EXPECT_EQ(value_of("a b"), 5);
  EXPECT_EQ(value_of("past - s0 - 1"), 4);
  EXPECT_EQ(value_of("1 + 2*past"), 15);
  EXPECT_EQ(value_of("((past - 1)//4) + 1"), 2);
  EXPECT_EQ(value_of("floor(past/2 + 1/2)"), 4);
  EXPECT_EQ(value_of("Max(1, ceiling(past/s0))"), 4);
}

TEST(SizeExpression, GivesNothingForOtherNames) {
  for (const char* name : {"", "1", "past + other", "past/2", "s0 - past", "past//0", "past s0", "(past", "f(past)",
                           "Max(other, 1)", "past +"}) {
    EXPECT_EQ(value_of(name), std::nullopt) << name;
  }
  EXPECT_EQ(value_of(std::string(100'000, '(') + "past"), std::nullopt);
}

std::string pinned_types(const Pins& pins) {
  const CanonicalModel model = import_model(
      written(R"((float[p] k_0, float[p] k_1, float[s] b, float["p + s"] m) => (y) { y = Relu(m) })"), pins);
  std::string text;
  for (const Value* input : model.graph->inputs()) text += shape_text(*input->type.shape);
  return text;
}

TEST(Pins, SettleExpressions) {
  EXPECT_EQ(pinned_types({.dims = {{"p", 3}, {"s", 1}}}), "[3][3][1][4]");
  EXPECT_EQ(pinned_types({.shapes = {{"k_0", {3}}, {"b", {2}}}}), "[3][3][2][5]");
  EXPECT_EQ(pinned_types({.shapes = {{"m", {9}}}, .dims = {{"p", 3}, {"s", 1}}}), "[3][3][1][9]");
}

TEST(Pins, TakeWildcardsAndPreferWholeNames) {
  EXPECT_EQ(pinned_types({.shapes = {{"*", {2}}, {"m", {4}}}}), "[2][2][2][4]");
  EXPECT_EQ(pinned_types({.shapes = {{"k*", {3}}, {"k_1", {5}}, {"b", {1}}, {"m", {4}}}}), "[3][5][1][4]");
  EXPECT_THAT([] { pinned_types({.shapes = {{"*_2", {3}}}}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("no input '*_2'")));
  EXPECT_THAT([] { pinned_types({.shapes = {{"k*", {3}}, {"*0", {4}}}}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("both")));
}

}  // namespace
}  // namespace onnxfit::test
