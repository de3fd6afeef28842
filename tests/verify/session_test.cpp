#include "runtime/isolated_session.hpp"

#include <gtest/gtest.h>

#include "io/files.hpp"
#include "ir/schema.hpp"
#include "support/models.hpp"

namespace onnxfit {
namespace {

using test::written;

Tensor floats(const Ints& dims, const std::vector<float>& values) { return Tensor::from_floats(dims, values); }

TEST(Session, FedWeightsGiveTheSameResultsAsEmbeddedOnes) {
  const FileModel model = written("(float[1,2] x, float[2,400] W) => (y) { y = MatMul(x, W) }");
  const std::vector<float> weights = test::value(model, "W").constant()->floats();
  for (const bool optimize : {false, true}) {
    const Session session(model, {.optimize = optimize, .threads = 1});
    EXPECT_EQ(session.input_names(), Strings{"x"});
    EXPECT_EQ(session.run({{"x", floats({1, 2}, {1, 0})}}).at("y").floats(),
              std::vector(weights.begin(), weights.begin() + 400));
  }
}

TEST(Session, ResultsOutliveTheSessionAndMisalignedInputs) {
  const Bytes padded = as_bytes("." + std::string(as_text(floats({2}, {1, -2}).bytes())));
  const Tensor x(DType::float32, {2}, part_of(padded, as_text(padded).substr(1)));
  const NamedTensors results = Session(written("(float[2] x) => (y, float[2] x, y) { y = Neg(x) }")).run({{"x", x}});
  EXPECT_EQ(results.at("x").floats(), (Floats{1, -2}));
  EXPECT_EQ(results.at("y").floats(), (Floats{-1, 2}));
}

TEST(Session, RunsAnOpsetNewerThanTheRuntime) {
  FileModel model = written("(float[2] x) => (float[2] y) { y = Relu(x) }");
  model.set_opset("", newest_opset());
  model.ir_version = ir_version_for(newest_opset());
  EXPECT_EQ(Session(model).run({{"x", floats({2}, {1, -2})}}).at("y").floats(), (Floats{1, 0}));
}

TEST(Session, SequencesAndMapsComeInParts) {
  const FileModel model = written(R"((float[2,2] x) => (seq(map(string, float)) m, seq(float) s) {
    m = ai.onnx.ml.ZipMap<classlabels_strings=["no", "yes"]>(x)
    s = SplitToSequence(x) })");
  const NamedTensors results = Session(model).run({{"x", floats({2, 2}, {1, 2, 3, 4})}});
  EXPECT_EQ(results.at("m").floats(), (Floats{1, 2, 3, 4}));
  EXPECT_EQ(results.at("m.keys").strings(), (Strings{"no", "yes"}));
  EXPECT_EQ(results.at("s").ints(), Ints{2});
  EXPECT_EQ(results.at("s.1").floats(), (Floats{3, 4}));
}

TEST(Session, TellsWhatTheRuntimeLacksFromWhatIsWrong) {
  EXPECT_THROW(Session(written("(float[2] x) => (float[2] y) { y = com.microsoft.Unheard(x) }")), Unsupported);
  const FileModel relu = written("(float[2] x) => (y) { y = Relu(x) }");
  EXPECT_THROW(Session(relu, {.provider = "abacus"}), Error);
  EXPECT_THROW(Session(relu, {.library = "libabacus.so"}), Error);
  EXPECT_THROW(std::ignore = Session(relu).run({}), Error);
}

TEST(Session, EvaluatesConstants) {
  const auto results =
      evaluate_on_runtime(test::imported("() => (float y) <float[2,2] a = {1, 2, 3, 4}> { y = Det(a) }"));
  ASSERT_TRUE(results);
  EXPECT_NEAR(results->at(0).floats().at(0), -2, 1e-5);
}

}  // namespace
}  // namespace onnxfit
