#include <gtest/gtest.h>

#include <cstdio>

#include "base/text.hpp"
#include "io/files.hpp"
#include "io/onnx_library.hpp"
#include "ops/opsets/export.hpp"
#include "partition/compile_command.hpp"
#include "partition/latency.hpp"
#include "partition/partition.hpp"
#include "support/models.hpp"

namespace onnxfit {
namespace {

using test::imported;

Target target_with(const std::string& sections) {
  const std::string test = testing::UnitTest::GetInstance()->current_test_info()->name();
  const std::string path = testing::TempDir() + "onnxfit-" + test + ".toml";
  write_file(path, "format = 1\nname = 'mine'\nunlisted = 'allow'\n" + sections);
  Target target = Target::load(path);
  std::remove(path.c_str());
  return target;
}

bool runs(const Node& node) { return !node.is_any("Erf Sin If SequenceAt"); }

/// "device: MatMul Relu | host: Erf". Every stage must be a valid model.
std::string layout(std::string_view text, const std::string& rules = "", const PartitionOptions& options = {}) {
  const CanonicalModel model = imported(text);
  Strings stages;
  for (const Stage& stage : partition(model, target_with("[partition]\n" + rules), runs, options).stages) {
    const CanonicalModel part = extract_stage(model, stage);
    libonnx::check(export_model(part));
    stages.push_back((stage.place == Place::device ? "device: " : "host: ") + test::ops(part));
  }
  return join(stages, " | ");
}

TEST(Placement, LightWorkStaysOnTheDeviceUnlessItWidensTheCrossing) {
  const char* text = R"((float[1,4] x, float[4,4] W) => (float[8,4] y) <int64[2] s = {8, 4}> {
      a = MatMul(x, W)  b = Relu(a)  c = Expand(b, s)  y = Erf(c) })";
  EXPECT_EQ(layout(text), "device: MatMul Relu | host: Expand Erf");
  EXPECT_EQ(layout(text, "", {.maximal_cut = true}), "device: MatMul Relu Expand | host: Erf");
}

TEST(Placement, HeavyWorkNeverMovesForACheaperCrossing) {
  EXPECT_EQ(layout("(float[1,1] x, float[1,1] V, float[1,99] W) => (float[1,99] y) {"
                   "a = MatMul(x, V)  b = MatMul(a, W)  y = Erf(b) }"),
            "device: MatMul MatMul | host: Erf");
}

TEST(Placement, APooledMapIsCheaperThanOneOfUnknownSize) {
  EXPECT_EQ(layout("(float[1,4,H,W] x, float[4,4,1,1] K) => (float[1,4,1,1] y) {"
                   "a = Erf(x)  b = GlobalAveragePool(a)  y = Conv(b, K) }"),
            "host: Erf GlobalAveragePool | device: Conv");
}

TEST(Placement, ALightIslandReturnsToTheHostUnlessItIsTheOnlyOne) {
  EXPECT_EQ(
      layout("(float[4,4] x) => (float[4,4] y) { a = Relu(x)  b = Erf(a)  c = MatMul(b, b)  d = Erf(c)  y = Relu(d) }"),
      "host: Relu Erf | device: MatMul | host: Erf Relu");
  EXPECT_EQ(layout("(float[4] x) => (float[4] y) { a = Relu(x)  b = Erf(a)  c = Abs(b)  y = Neg(c) }"),
            "host: Relu Erf | device: Abs Neg");
}

TEST(Placement, HostWorkComesEarlyWhenThatNarrowsALaterCrossing) {
  EXPECT_EQ(layout(R"((float[9,9] x, float[1] gain) => (float[1,1] y) {
                        a = Erf(x)  g = Sin(gain)  b = MatMul(a, a)  c = Mul(b, g)  d = ReduceSum(c)  y = Erf(d) })"),
            "host: Erf Sin | device: MatMul Mul ReduceSum | host: Erf");
}

TEST(Placement, ALimitKeepsTheBusiestStage) {
  const char* text = R"((float[1,2] x, float[2,8] V, float[8,8] W) => (float[1,8] y) {
      a = MatMul(x, V)  b = Erf(a)  y = MatMul(b, W) })";
  EXPECT_EQ(layout(text, "", {.max_device_stages = 1}), "host: MatMul Erf | device: MatMul");
  EXPECT_EQ(layout(text, "max_device_stages = 1", {.max_device_stages = 5}), "host: MatMul Erf | device: MatMul");
}

TEST(Placement, QuantizedGroupsStayWholeAndDequantizersAreCopied) {
  EXPECT_EQ(layout(R"((int8[4,4] x, int8[4,4] W) => (int8[4,4] y) <float s = {0.5}, int8 z = {0}> {
                        w = DequantizeLinear(W, s, z)  a = DequantizeLinear(x, s, z)
                        b = MatMul(a, w)  c = QuantizeLinear(b, s, z)
                        d = DequantizeLinear(c, s, z)  e = Erf(d)  f = QuantizeLinear(e, s, z)
                        g = DequantizeLinear(f, s, z)  h = Gemm(g, w, d)  y = QuantizeLinear(h, s, z) })"),
            "device: DequantizeLinear DequantizeLinear MatMul QuantizeLinear | "
            "host: DequantizeLinear Erf QuantizeLinear | "
            "device: DequantizeLinear DequantizeLinear DequantizeLinear Gemm QuantizeLinear");
}

TEST(Placement, AnOperatorFollowsQuantizersThatTheDeviceCannotRun) {
  const CanonicalModel model = imported(R"((int8[4,4] x) => (float[4,4] y) <float s = {0.5}> {
      a = DequantizeLinear(x, s)  b = MatMul(a, a)  c = QuantizeLinear(b, s)  d = DequantizeLinear(c, s)  y = MatMul(d, d) })");
  const auto on_device = [&](const std::string& rules) {
    const auto is_float_op = [](const Node& node) { return node.op == "MatMul"; };
    const Stage last = partition(model, target_with("[partition]\n" + rules), is_float_op, {}).stages.back();
    return last.place == Place::device ? last.nodes.size() : 0;
  };
  EXPECT_EQ(partition(model, target_with(""), [](const Node& node) { return node.op == "MatMul"; }, {}).stages.size(),
            2);
  EXPECT_EQ(on_device(""), 1);
  EXPECT_EQ(on_device("keep_qdq_groups = true"), 0);
}

TEST(Placement, AConstantThatTheDeviceCannotComputeComesFromTheHost) {
  EXPECT_EQ(layout("(float[4,4] x, float[4,4] W) => (float[4,4] y) { w = Erf(W)  y = MatMul(x, w) }"),
            "host: Erf | device: MatMul");
  EXPECT_EQ(
      layout(
          "(float[4,4] x, float[4,4] W) => (float[4,4] y) { w = Erf(W)  a = MatMul(x, x)  b = Sin(a)  y = Add(b, w) }"),
      "device: MatMul | host: Erf Sin Add");
}

TEST(Placement, ASequenceNeverCrosses) {
  EXPECT_EQ(layout(R"((float[4,4] x) => (float[4,4] y) <int64 i = {0}> {
                        a = MatMul(x, x)  s = SequenceConstruct(a, a)  y = SequenceAt(s, i) })",
                   "", {.maximal_cut = true}),
            "device: MatMul | host: SequenceConstruct SequenceAt");
}

TEST(Placement, ATensorOfUnknownRankIsNotCutAt) {
  EXPECT_EQ(layout(R"((float[4,4] x, int64[N] s) => (float y) { a = MatMul(x, x)  b = Reshape(a, s)  c = Erf(b)
                        y = ReduceSum<keepdims = 0>(c) })",
                   "", {.maximal_cut = true}),
            "device: MatMul | host: Reshape Erf ReduceSum");
}

TEST(Placement, ForbiddenTypesStayOffTheDevicesEdge) {
  const char* text = R"((int64[4] ids, float[9,4] E) => (int64[4,1] y) {
      a = Gather(E, ids)  b = MatMul(a, a)  y = ArgMax<axis = 1>(b) })";
  EXPECT_EQ(layout(text), "device: Gather MatMul ArgMax");
  EXPECT_EQ(layout(text, "boundary_dtypes = ['float32']"), "host: Gather | device: MatMul | host: ArgMax");
}

TEST(Placement, AForbiddenTypeCannotBypassAHostStage) {
  EXPECT_EQ(layout(R"((float[4,4] x) => (float[4,4] y) {
                        a = Cast<to = 6>(x)  b = MatMul(a, a)  c = Cast<to = 1>(b)  d = Erf(c)
                        e = Cast<to = 6>(d)  f = MatMul(e, b)  g = Cast<to = 1>(f)  y = MatMul(g, g) })",
                   "boundary_dtypes = ['float32']"),
            "host: Cast MatMul Cast Erf Cast MatMul Cast | device: MatMul");
}

TEST(Placement, TheProfilesOperatorRulesHold) {
  EXPECT_EQ(layout("(float[4,4] x) => (float[4,4] y) { a = MatMul(x, x)  b = Relu(a)  y = MatMul(b, b) }",
                   "stop_ops = ['Relu']"),
            "device: MatMul | host: Relu MatMul");
  const char* text = "(float[4,4] x) => (float[4,4] y) { a = Transpose(x)  b = Erf(a)  c = Neg(b)  y = Neg(c) }";
  EXPECT_EQ(layout(text, "trivial_ops = ['Neg']"), "device: Transpose | host: Erf Neg Neg");
  EXPECT_EQ(layout(text, "trivial_ops = ['Neg']\nlone_ops = ['Transpose']"), "host: Transpose Erf Neg Neg");
}

TEST(Placement, AGraphWithoutNodesIsOneStage) { EXPECT_EQ(layout("(float[4] x) => (float[4] x) {}"), "device: "); }

TEST(Blockers, AreRankedByThePartitionsThatTheyCost) {
  const CanonicalModel model = imported(R"((float[4] x) => (float[4] y) {
      a = Relu(x)  b = Erf(a)  c = Relu(b)  d = Erf(c)  e = Relu(d)  f = Sin(e)  g = Relu(f)  y = Cos(g) })");
  const auto node = [&](const char* name) { return test::value(model, name).producer(); };
  const Fragmentation result = blocker_costs(model, [](const Node& n) { return n.op == "Relu"; },
                                             {{node("b"), node("d")}, {node("f")}, {node("y")}});
  EXPECT_EQ(result.partitions, 4);
  EXPECT_EQ(result.costs, (std::vector<size_t>{2, 1, 0}));
}

TEST(Latency, SaysWhenOffloadingWillNotPay) {
  const Target target = target_with(
      "[costs]\ndevice_multiply_adds_per_second = 1e9\nhost_multiply_adds_per_second = 1e6\n"
      "transfer_bytes_per_second = 8e7\nseconds_per_stage = 0.01");
  const auto estimate = [&](const std::string& size) {
    const CanonicalModel model = imported("(float[" + size + "," + size + "] x) => (float[] y) { y = MatMul(x, x) }");
    return estimate_latency(model, partition(model, target, runs, {}), target).value();
  };
  EXPECT_DOUBLE_EQ(estimate("100").host_alone, 1000);
  EXPECT_DOUBLE_EQ(estimate("100").total, 10 + 1 + 1);
  EXPECT_TRUE(estimate("100").pays());
  EXPECT_NE(estimate("2").text().find("will not pay"), std::string::npos);
}

TEST(CompileCommand, QuotesNamesAndNeverPassesOneAsAnOption) {
  const Target target =
      target_with("[compile_command]\nwords = ['cc', '{}']\nstart_nodes_flag = '-s'\nend_nodes_flag = '-e'");
  const CanonicalModel model = imported("(float[4,4] x) => (float[4,4] y) { a = Erf(x)  y = MatMul(a, a) }");
  const Stage stage = partition(model, target, runs, {}).stages.at(1);
  stage.nodes[0]->name = "a $b";
  EXPECT_EQ(compile_command(target, stage, "my dir/1.onnx"), "cc 'my dir/1.onnx' -s 'a $b' -e 'a $b'");
  stage.nodes[0]->name = "--help";
  EXPECT_EQ(compile_command(target, stage, "-d/1.onnx"), "cc ./-d/1.onnx");
  const Target scripted = target_with("[compile_command]\nwords = ['sh', '{folder}/build.sh']");
  EXPECT_EQ(compile_command(scripted, stage, "-my dir/1.onnx"), "sh './-my dir/build.sh'");
}

}  // namespace
}  // namespace onnxfit
