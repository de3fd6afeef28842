#include <gtest/gtest.h>

#include "ops/opsets/export.hpp"
#include "ops/opsets/import.hpp"
#include "support/models.hpp"
#include "verify/verify.hpp"

// Here inner names correspond, as in onnxfit's own results. tests/verify/test_verify.py compares unrelated files.
namespace onnxfit {
namespace {

using test::written;
using Status = Verification::Status;

Verification compare(std::string_view original, std::string_view fitted, const VerifyOptions& options = {}) {
  const FileModel stage = written(fitted);
  return verify(written(original), {&stage}, options);
}

TEST(Blame, NamesTheFirstTensorWithItsNodeAndRule) {
  const FileModel original =
      written("(float[4,8] x) => (float[4,8] y) { a = Exp(x) [guilty] b = Sin(a) c = Abs(b) y = Sqrt(c) }");
  const CanonicalModel fitted = import_model(original);
  Node& wrong = *test::value(fitted, "b").producer();
  wrong.op = "Cos";
  wrong.origin.rules = {"sin-as-cos"};
  test::value(fitted, "y").producer()->origin.rules = {"innocent"};
  const FileModel stage = export_model(fitted);

  const Verification result = verify(original, {&stage}, {});
  ASSERT_EQ(result.status, Status::differs);
  EXPECT_EQ(result.blame->tensor, "b");
  EXPECT_EQ(result.blame->nodes, Strings{"guilty"});
  EXPECT_EQ(result.blame->rules, Strings{"sin-as-cos"});
  EXPECT_FALSE(result.outputs.at(0).matches);
}

TEST(Blame, SeesAFaultBehindASaturatedOutput) {
  const auto model = [](const std::string& op) {
    return "(float[4,8] x) => (y) <float far = {-40}> { a = " + op + "(x) b = Add(a, far) y = Sigmoid(b) }";
  };
  EXPECT_EQ(compare(model("Sin"), model("Cos")).blame->tensor, "a");
  EXPECT_EQ(compare(model("Sin"), model("Cos"), {.names_correspond = false}).status, Status::not_verified);
  const Verification same = compare(model("Sin"), model("Sin"));
  EXPECT_EQ(same.status, Status::matches);
  EXPECT_EQ(same.inner_tensors, 2);
  EXPECT_EQ(same.notes.size(), 1);
}

/// Each Round turns one flip into many, so that the outputs end far apart.
std::string cascade(const std::string& first_step, const std::string& last_factor) {
  return "(float[256,64] x, float[64,64] W) => (y) <float k = {3000}, float third = {1000}, float three = {3}, float f "
         "= {" +
         last_factor + "}> { " + first_step +
         " b = Round(a) c = MatMul(b, W) d = Sin(c) e = Mul(d, k) g = Round(e) h = Sin(g) y = Mul(h, f) }";
}

TEST(Blame, CascadingFlipsAreNoFaultButHideNone) {
  const std::string original = cascade("a = Mul(x, k)", "2");
  const std::string in_two_steps = "p = Mul(x, third) a = Mul(p, three)";
  const Verification sound = compare(original, cascade(in_two_steps, "2"));
  EXPECT_EQ(sound.status, Status::not_verified) << sound.summary;
  EXPECT_TRUE(sound.outputs.at(0).matches);
  EXPECT_GT(sound.outputs.at(0).error, 1e-2);

  const Verification faulty = compare(original, cascade(in_two_steps, "2.002"));
  ASSERT_EQ(faulty.status, Status::differs);
  EXPECT_EQ(faulty.blame->tensor, "y");
  EXPECT_EQ(compare(original, cascade(in_two_steps, "2"), {.names_correspond = false}).status, Status::not_verified);
}

TEST(Blame, AnAbsoluteErrorCountsOnceItIsAllOfAnOutput) {
  const auto model = [](const std::string& tanh, const std::string& last) {
    return "(float[4,8] x) => (y) <float k = {1e-8}, float one = {1}> { a = Mul(x, k) " + tanh + last + " }";
  };
  const std::string exact = "t = Tanh(a) ";
  const std::string rough = "d = Add(a, a) s = Sigmoid(d) u = Add(s, s) t = Sub(u, one) ";
  EXPECT_EQ(compare(model(exact, "y = Add(t, x)"), model(rough, "y = Add(t, x)")).status, Status::matches);
  EXPECT_EQ(compare(model(exact, "y = Div(t, k)"), model(rough, "y = Div(t, k)")).status, Status::differs);
}

TEST(Blame, StagesPassTensorsByName) {
  const FileModel original = written("(float[n,3] x) => (float[n,3] y) { t = Exp(x) y = Mul(t, x) }");
  const FileModel first = written("(float[n,3] x) => (float[n,3] t) { t = Exp(x) }");
  const FileModel second = written("(float[n,3] t, float[n,3] x) => (float[n,3] y) { y = Mul(x, t) }");
  EXPECT_EQ(verify(original, {&first, &second}, {}).status, Status::matches);
  EXPECT_EQ(verify(original, {&second, &first}, {}).status, Status::differs);
}

TEST(Blame, ApproximateRulesGetAWiderTolerance) {
  constexpr std::string_view exact = "(float[64] x) => (y) { y = Gelu(x) }";
  constexpr std::string_view near = R"((float[64] x) => (y) { y = Gelu<approximate="tanh">(x) })";
  EXPECT_EQ(compare(exact, near).status, Status::differs);
  EXPECT_EQ(compare(exact, near, {.approximate = true}).status, Status::matches);
  EXPECT_EQ(compare(exact, "(float[64] x) => (y) { y = Relu(x) }", {.approximate = true}).status, Status::differs);
}

}  // namespace
}  // namespace onnxfit
