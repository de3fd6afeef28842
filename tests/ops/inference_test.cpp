#include <gmock/gmock.h>

#include "onnxfit/error.hpp"
#include "ops/opsets/import.hpp"
#include "support/models.hpp"

namespace onnxfit::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::string type_of_y(std::string_view text, const Pins& pins = {}) {
  return value(import_model(written(text), pins), "y").type.text();
}

TEST(Inference, FollowsSizesThroughShapeArithmetic) {
  EXPECT_EQ(type_of_y(R"((float[N,T,12] x) => (y) <int64[1] one = {1}, int64[1] zero = {0}, int64[1] rest = {-1}> {
              s = Shape(x)  n = Gather(s, zero)  t = Gather(s, one)  rows = Mul(n, t)
              wanted = Concat<axis = 0>(rows, rest)  y = Reshape<allowzero = 1>(x, wanted) })"),
            "float32[N*T,12]");
}

TEST(Inference, KeepsAWindowsArithmeticSymbolic) {
  EXPECT_EQ(type_of_y(R"((float[1,2,H,8] x, float[2,2,3,3] W) => (y) <float[4] s = {1,1,2,2}> {
              up = Resize(x, "", s)  y = Conv<strides = [2,2], pads = [1,1,1,1]>(up, W) })"),
            "float32[1,2,H,8]");
}

TEST(Inference, WidensWhatALoopChanges) {
  EXPECT_EQ(type_of_y(R"((float[1,3] x, int64 n) => (y) { y = Loop(n, "", x) <body = g (int64 i, bool c, float[1,3] s)
              => (bool d, float[2,3] t) { d = Identity(c)  t = Concat<axis = 0>(s, x) }> })"),
            "float32[?,3]");
}

TEST(Inference, IgnoresStaleDeclaredShapes) {
  EXPECT_EQ(type_of_y("(float[N,3] x) => (float[1,3] y) { y = Relu(x) }", {.dims = {{"N", 5}}}), "float32[5,3]");
}

TEST(Inference, DoesNotTakeOneVagueNameForOneSize) {
  const CanonicalModel model = imported(R"((float["?","?"] x) => (y) { y = Transpose(x) })");
  EXPECT_NE(value(model, "x").type.shape, value(model, "y").type.shape);
}

TEST(Inference, TakesNoSharedNameForProof) {
  const CanonicalModel model = imported("(float[T] x, float[T] z) => (y) { sum = Add(x, z)  y = Mul(z, sum) }");
  for (const char* name : {"x", "z"}) EXPECT_NE(value(model, name).type.shape, value(model, "sum").type.shape);
  EXPECT_NE(value(model, "x").type.shape, value(model, "z").type.shape);
  EXPECT_EQ(value(model, "y").type.shape, value(model, "sum").type.shape);
  EXPECT_EQ(value(model, "y").type.text(), "float32[T]");
}

TEST(Inference, GivesNoLengthThatMayBeNegative) {
  EXPECT_EQ(type_of_y("(float[T] x) => (y) <int64 e = {64}, int64 d = {1}> { s = Size(x)  y = Range(s, e, d) }"),
            "int64[max(-T + 64, 0)]");
  EXPECT_EQ(type_of_y("(float[T] x) => (y) <int64[1] s = {0}, int64[1] e = {-1}> { y = Slice(x, s, e) }"),
            "float32[max(T - 1, 0)]");
}

TEST(Inference, KnowsThatAComputedZeroCopiesASize) {
  const CanonicalModel model = imported(R"((float[N,4,T] x) => (y) <int64[1] rest = {-1}> {
      t = Shape<start = 2>(x)  s = Concat<axis = 0>(t, rest)  y = Reshape(x, s) })");
  EXPECT_NE(value(model, "y").type.shape.value_or(Shape{0})[0], Dim::named("T"));
}

TEST(Inference, NamesTheNodeWhereASizeFails) {
  const auto pinned = [] {
    type_of_y("(float[N,F] x, float[4,2] W) => (y) { r = Relu(x) [head] y = MatMul(r, W) }",
              {.shapes = {{"x", {1, 5}}}});
  };
  EXPECT_THAT(pinned, ThrowsMessage<Error>(HasSubstr("MatMul 'head' cannot work on float32[1,5], float32[4,2]")));
}

TEST(Inference, ToleratesABranchThatCannotRun) {
  EXPECT_EQ(type_of_y(R"((float[2,3] x) => (y) <bool c = {1}, int64[1] a = {0}> { y = If(c)
              <then_branch = t () => (u) { u = Relu(x) }, else_branch = e () => (v) { v = Squeeze(x, a) }> })"),
            "float32[2,3]");
}

TEST(Pins, ANamedSizeHoldsForEveryInput) {
  EXPECT_EQ(type_of_y("(float[N,2] x, float[N,3] z) => (y) { y = Relu(z) }", {.shapes = {{"x", {4, 2}}}}),
            "float32[4,3]");
}

TEST(Pins, MistakesAreNamed) {
  constexpr std::string_view model = "(float[batch,2] image, int64 rate) => (y) { y = Relu(image) }";
  const auto refused = [&](const Pins& pins, const char* message) {
    EXPECT_THAT([&] { type_of_y(model, pins); }, ThrowsMessage<Error>(HasSubstr(message)));
  };
  refused({.shapes = {{"imge", {1, 2}}}}, "did you mean 'image'");
  refused({.shapes = {{"image", {1, 2, 3}}}}, "has rank 3");
  refused({.shapes = {{"image", {1, 3}}}}, "axis 1 cannot be 3");
  refused({.dims = {{"bach", 1}}}, "did you mean 'batch'");
  refused({.values = {{"rate", {0.5}}}}, "cannot hold 0.5");
}

}  // namespace
}  // namespace onnxfit::test
