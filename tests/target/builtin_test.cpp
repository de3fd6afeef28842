#include <fmt/format.h>

#include <algorithm>

#include "profiles.hpp"
#include "target/node_rules.hpp"
#include "target/profile.hpp"

namespace onnxfit::test {
namespace {

struct Claim {
  std::string target;
  std::string graph;
  bool legal;
  int opset = 17;
};

void expect_claims(const std::vector<Claim>& claims) {
  for (const Claim& claim : claims) {
    const Legality legality = verdict_on(Target::load(claim.target), claim.graph, claim.opset);
    EXPECT_EQ(legality.legal(), claim.legal) << claim.target << claim.graph << ": " << legality.text();
  }
}

/// A node on an image `x`, with constants and weights to choose from.
std::string on_image(std::string_view node) {
  return fmt::format(
      "(float[1,4,8,8] x, float[4,4,3,3] W, float[4,2,3,3] G, float[8,8] M) => (y) <float zero = {{0}}, "
      "float one = {{1}}, float six = {{6}}, float half = {{0.5}}, float[4] twice = {{1, 1, 2, 2}}, float[4] halved = "
      "{{1, 1, 0.5, 0.5}}, "
      "int64[2] uneven = {{1, 3}}, int64[2] even = {{2, 2}}> {{ {} }}",
      node);
}

std::string resize(std::string_view mode, std::string_view coordinates, std::string_view scales) {
  return on_image(fmt::format(
      R"(y = Resize<mode = "{}", coordinate_transformation_mode = "{}", nearest_mode = "floor">(x, "", {}))", mode,
      coordinates, scales));
}

std::string quantized_conv(std::string_view activations, int weight_zero_point) {
  return fmt::format(
      "({0}[1,1,2,2] x) => (q) <float s = {{0.1}}, {0} z = {{1}}, int8[2,1,1,1] w = {{1, 2}}, float[2] t = {{1, 2}}, "
      "int8[2] u = {{0, {1}}}> {{ a = DequantizeLinear(x, s, z)  b = DequantizeLinear<axis = 0>(w, t, u) "
      "y = Conv(a, b)  q = QuantizeLinear(y, s, z) }}",
      activations, weight_zero_point);
}

TEST(Builtin, EveryVersionCompilesAndSaysWhatItRestsOn) {
  ASSERT_FALSE(builtin_profile_names().empty());
  for (const std::string& name : builtin_profile_names()) {
    const Target target = Target::load(name);
    EXPECT_EQ(target.name(), name);
    EXPECT_NE(target.profile().standing, Standing::unstated) << name;
    EXPECT_FALSE(target.profile().sources.empty() || target.profile().description.empty()) << name;
    EXPECT_EQ(error_from([&] { target.profile().rules->validate(); }), "no error");
    for (const std::string& version : target.profile().versions) {
      EXPECT_EQ(error_from([&] { Target::load(name + "@" + version).profile().rules->validate(); }), "no error");
    }
  }
}

TEST(Builtin, Nnapi) {
  EXPECT_EQ(verdict_on(Target::load("nnapi"), on_image("y = Clip(x, zero, one)")).text(),
            "bounds must be [0,6] or [-1,1] (min.value = 0, max.value = 1)");
  expect_claims({{"nnapi", on_image("y = Clip(x, zero, six)"), true},
                 {"nnapi", on_image("y = Clip(x, zero)"), false},
                 {"nnapi", on_image("y = Conv<dilations = [2, 2]>(x, W)"), true},
                 {"nnapi", on_image("y = Conv<dilations = [2, 2], group = 2>(x, G)"), false},
                 {"nnapi", on_image("y = Conv(x, x)"), false},
                 {"nnapi", on_image("y = MatMul(x, x)"), true},
                 {"nnapi", on_image("y = MatMul(x, M)"), false},
                 {"nnapi", on_image("y = MaxPool<kernel_shape = [3, 3], ceil_mode = 1>(x)"), false},
                 {"nnapi", on_image("y, b = Split<axis = 1>(x, even)"), true},
                 {"nnapi", on_image("y, b = Split<axis = 1>(x, even)"), false, 11},
                 {"nnapi", on_image("y, b = Split<axis = 1>(x, uneven)"), false},
                 {"nnapi", resize("nearest", "asymmetric", "halved"), true},
                 {"nnapi", resize("nearest", "half_pixel", "twice"), false},
                 {"nnapi", resize("linear", "half_pixel", "twice"), true},
                 {"nnapi@29", resize("linear", "half_pixel", "twice"), false},
                 {"nnapi", quantized_conv("uint8", 0), true},
                 {"nnapi", quantized_conv("uint8", 1), false},
                 {"nnapi", quantized_conv("int8", 0), false}});
}

TEST(Builtin, CoreMl) {
  expect_claims({{"coreml-mlprogram", on_image("y = HardSigmoid(x)"), true},
                 {"coreml-mlprogram@1.24", on_image("y = HardSigmoid(x)"), false},
                 {"coreml-mlprogram", on_image("y = ConvTranspose<pads = [1, 1, 1, 1]>(x, W)"), true},
                 {"coreml-mlprogram", on_image("y = ConvTranspose<pads = [1, 1, 0, 0]>(x, W)"), false},
                 {"coreml-nn", on_image("y = ConvTranspose<pads = [1, 1, 1, 1]>(x, W)"), false},
                 {"coreml-mlprogram", resize("nearest", "asymmetric", "halved"), true},
                 {"coreml-nn", resize("nearest", "asymmetric", "halved"), false},
                 {"coreml-nn", on_image("y = Concat<axis = -3>(x, x)"), true},
                 {"coreml-nn", on_image("y = Concat<axis = 2>(x, x)"), false},
                 {"coreml-nn", on_image("a = ArgMax(x)  y = Cast<to = 6>(a)"), true},
                 {"coreml-nn", on_image("a = Shape(x)  y = Cast<to = 6>(a)"), false},
                 {"coreml-nn", "(float[N,4,H,W] x, float[4,4,1,1] K) => (y) { y = Conv(x, K) }", true},
                 {"coreml-nn", "(float[1,1,20000] x, float[1,1,1] K) => (y) { y = Conv(x, K) }", false}});
}

TEST(Builtin, HailoTakesFiveDimensionsOnlyInKnownPatterns) {
  const auto shuffle = [](std::string_view perm) {
    return fmt::format(
        "(float[1,6,4,4] x) => (z) <int64[5] s = {{1, 2, 3, 4, 4}}> {{ y = Reshape(x, s)  z = Transpose<perm = {}>(y) "
        "}}",
        perm);
  };
  expect_claims({{"hailo8", shuffle("[0, 2, 1, 3, 4]"), true}, {"hailo8", shuffle("[0, 1, 3, 4, 2]"), false}});
}

TEST(Builtin, OtherVendors) {
  EXPECT_EQ(verdict_on(Target::load("webnn"), resize("linear", "align_corners", "twice")).cause,
            Legality::Cause::differs);
  expect_claims({{"webnn", resize("nearest", "asymmetric", "twice"), true},
                 {"webnn", resize("nearest", "align_corners", "twice"), false},
                 {"tensorrt", on_image("y = MaxPool<kernel_shape = [2, 2], dilations = [2, 2]>(x)"), false},
                 {"tensorrt", on_image("y = Relu(x)"), true, 24},
                 {"tensorrt@10.1", on_image("y = Relu(x)"), false, 24},
                 {"tidl", on_image("y = Conv<strides = [2, 1]>(x, W)"), false},
                 {"tidl", on_image("y = Erf(x)"), false},
                 {"tidl",
                  "(float[1,4,8,8] x) => (d) <float root = {1.4142135}, float one = {1}, float half = {0.5}> {"
                  "a = Div(x, root)  y = Erf(a)  b = Add(y, one)  c = Mul(x, b)  d = Mul(c, half) }",
                  true},
                 {"qnn-htp", quantized_conv("uint8", 0), true},
                 {"qnn-htp", on_image("y = ConvTranspose<dilations = [2, 2]>(x, W)"), false},
                 {"rknn-rk3588", on_image("y = ConvTranspose<strides = [3, 3]>(x, W)"), false},
                 {"hailo8", resize("nearest", "asymmetric", "twice"), true},
                 {"hailo8", "(float[1,64,84] x) => (y) <int64[4] s = {1, 4, 16, 84}> { y = Reshape(x, s) }", false}});
}

TEST(Builtin, CoreMlByRelease) {
  const std::vector<std::string> newer = {
      on_image("y = Sin(x)"),
      on_image("y = Cos(x)"),
      on_image("y = Ceil(x)"),
      on_image("y = Identity(x)"),
      on_image("y = Cast<to = 10>(x)"),
      "(float[2,3] x) => (y) <int64[1,1] i = {1}> { y = GatherND(x, i) }",
      "(bool[2] c, float[2] x) => (y) { y = Where(c, x, x) }",
      "(bool[2] c) => (y) { y = And(c, c) }",
      "(bool[2] c) => (y) { y = Cast<to = 1>(c) }",
      "(float[2] x) => (y) <int64[1] r = {2}> { y = Tile(x, r) }",
      "(float[2,3] x) => (y) <int64 i = {1}> { y = Gather(x, i) }",
      on_image(R"(y = com.microsoft.FusedConv<activation = "Relu">(x, W))"),
  };
  for (const std::string& graph : newer) {
    expect_claims({{"coreml-mlprogram", graph, true}, {"coreml-mlprogram@1.26", graph, false}});
  }
  const std::string reflected =
      R"(,4,4] x) => (y) <int64[6] p = {0, 1, 1, 0, 1, 1}> { y = Pad<mode = "reflect">(x, p) })";
  expect_claims({{"coreml-mlprogram", on_image("y, b = Split<axis = 1>(x, even)"), true, 11},
                 {"coreml-mlprogram@1.26", on_image("y, b = Split<axis = 1>(x, even)"), false, 11},
                 {"coreml-mlprogram", "(float[1" + reflected, true},
                 {"coreml-mlprogram", "(float[N" + reflected, false},
                 {"coreml-mlprogram", "(int64[2] x) => (y) <int64 d = {2}> { y = Div(x, d) }", false},
                 {"coreml-mlprogram", "(float[N] x) => (y) <int64 d = {2}> { s = Shape(x)  y = Div(s, d) }", true}});
  EXPECT_EQ(std::ranges::count(Target::load("coreml-nn").profile().partition.trivial_ops, "Transpose"), 1);
}

TEST(Builtin, WebNnByRelease) {
  const std::vector<std::string> newer = {
      on_image("y = DepthToSpace<blocksize = 2>(x)"),
      on_image("y = LpNormalization(x)"),
      "(float[1,4,2] x, float[4] s) => (y) { y = GroupNormalization<num_groups = 2>(x, s, s) }",
      "(float[1,2,4] x, float[4] s) => (y) { y = com.microsoft.SkipLayerNormalization(x, x, s) }",
      "(float[1,2,4] x) => (float[1,2,4] y) { y = com.microsoft.MultiHeadAttention<num_heads = 2>(x, x, x) }",
      "(float[1,16] x, float[1] s) => (float[1,1] y) <uint8[1,1,16] b = {0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15}> {"
      "y = com.microsoft.MatMulNBits<K = 16, N = 1, bits = 8, block_size = 16>(x, b, s) }",
  };
  for (const std::string& graph : newer) expect_claims({{"webnn", graph, true, 21}, {"webnn@1.24", graph, false, 21}});
  expect_claims({{"webnn",
                  "(float[1,2,4] x) => (float[1,2,4] y) {"
                  "y = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(x, x, x) }",
                  false}});
}

TEST(Builtin, TensorRtFollowsItsImporter) {
  const auto loop = [](std::string_view count, std::string_view step) {
    return fmt::format(
        "(float[2] x, int64 n, bool go) => (y, all) {{ y, all = Loop({}, x) <body = b (int64 i, bool c, float[?] s) => "
        "(bool d, float[?] next, float[2] seen) {{ d = Identity(c)  next = {}  seen = Neg(x) }}> }}",
        count, step);
  };
  const auto resized = [](std::string_view mode, std::string_view scales) {
    return fmt::format(R"((float[1,2,4,4] x) => (y) <float[4] s = {{{}}}> {{ y = Resize<mode = "{}">(x, "", s) }})",
                       scales, mode);
  };
  expect_claims({{"tensorrt", "(bool[4] x) => (y) { y = NonZero(x) }", true},
                 {"tensorrt", "(int32[4] x) => (y) <int32 low = {0}> { y = Clip(x, low) }", true},
                 {"tensorrt", "(float[1,2,8] x) => (y) { y = MaxPool<kernel_shape = [2]>(x) }", true},
                 {"tensorrt", resized("linear", "1, 2, 2, 2"), true},
                 {"tensorrt", resized("linear", "2, 1, 1, 1"), false},
                 {"tensorrt", resized("cubic", "1, 2, 2, 2"), false},
                 {"tensorrt", loop(R"(n, "")", "Relu(s)"), true},
                 {"tensorrt", loop(R"(n, "")", "Concat<axis = 0>(s, x)"), false},
                 {"tensorrt", loop(R"("", go)", "Relu(s)"), false},
                 {"tensorrt",
                  "(float[1,3,2] x, float[1,3,2] W, float[1,3,1] R) => (y) {"
                  "y = GRU<hidden_size = 1, layout = 1>(x, W, R) }",
                  false}});
}

TEST(Builtin, TidlByRelease) {
  for (const std::string_view node : {"y = ReduceMean(x)", "y = ReduceSum(x)", "y = Min(x, x)", "y = Sub(x, x)",
                                      "y = ArgMin<axis = 1>(x)", "y = ConvTranspose<strides = [2, 2]>(x, W)"}) {
    expect_claims({{"tidl", on_image(node), true, 21}, {"tidl@11.00", on_image(node), false, 19}});
  }
  const std::string top = "(float[1,2,4,4] x) => (y, i) <int64[1] k = {2}> { y, i = TopK(x, k) }";
  expect_claims({{"tidl", top, true}, {"tidl@11.00", top, false}});
}

TEST(Builtin, HailoTakesFiveDimensionsAroundAConvolution) {
  const auto video = [](std::string_view nodes) {
    return fmt::format("(float[1,2,4,4,4] x, float[2,2,1,1,1] W) => (y) {{ {} }}", nodes);
  };
  expect_claims({{"hailo8", video("y = Conv(x, W)"), true},
                 {"hailo8", video("c = Conv(x, W)  a = Add(c, x)  y = Relu(a)"), true},
                 {"hailo8", video("y = Add(x, x)"), false}});
}

TEST(Builtin, FormsThatTheVendorsSoftwareGotWrong) {
  const std::string video = "(float[2,4,2,4,4] x, float[4,1,2,2,2] W) => (y) <int64[1] one = {1}, int64[1] two = {2}> ";
  const std::string conv = "c = Conv<pads = [1, 1, 1, 1]>(x, W)  ";
  expect_claims({
      {"qnn-htp", video + "{ y = Sigmoid(x) }", true},
      {"qnn-htp", video + "{ y = Tanh(x) }", false},
      {"qnn-htp", resize("linear", "asymmetric", "twice"), false, 10},
      {"qnn-htp", video + "{ y = ConvTranspose<group = 4>(x, W) }", false},
      {"qnn-htp", on_image("y = AveragePool<kernel_shape = [2, 2], pads = [1, 1, 0, 0], count_include_pad = 1>(x)"),
       false},
      {"qnn-htp", "(float[1,4,6,6] x) => (y) <int64[8] p = {0, 2, 2, 0, 0, 2, 2, 1}> { y = Pad(x, p) }", false},
      {"rknn-rk3588", video + "{ y = Slice(x, one, two, one) }", false},
      {"rknn-rk3588@2.3.2", video + "{ y = Slice(x, one, two, one) }", true},
      {"rknn-rk3588", "(float[2,6] x) => (y) { y = Max(x, x) }", false},
      {"rknn-rk3588", "(float[2,4] x) => (y) <int64[4] p = {1, 2, 1, 1}> { y = Pad(x, p) }", false},
      {"rknn-rk3588", on_image("y = Conv<pads = [0, 15, 0, 15]>(x, W)"), true},
      {"rknn-rk3588@2.3.2", on_image("y = Conv<pads = [0, 15, 0, 15]>(x, W)"), false},
      {"opencv-5.0", on_image("y = Tanh(x)"), false},
      {"opencv-5.0", on_image(R"(y = Resize<mode = "linear">(x, "", twice))"), true},
      {"opencv-5.0", on_image(R"(g = GlobalMaxPool(x)  y = Resize<mode = "linear">(g, "", twice))"), false},
      {"opencv-5.0", on_image("s = Sigmoid(x)  y = Tanh(s)"), true},
      {"opencv-5.0", "(float[3,2,2,6] x) => (y) <int64[3] a = {0, 2, 3}> { y = ReduceMean(x, a) }", false},
      {"opencv-5.0", on_image(conv + "r = Relu(x)  y = Add(c, r)"), true},
      {"opencv-5.0", on_image(conv + "g = GlobalAveragePool(x)  y = Add(c, g)"), false},
      {"opencv-5.0", "(float[9,4] W, int64[3] i) => (y) { y = Gather(W, i) }", true},
  });
}

TEST(Builtin, QnnTakesSomePatternsWhole) {
  const auto gelu = [](std::string_view end) {
    return fmt::format(
        "(float[2,4] x) => (z) <float root = {{1.4142135}}, float one = {{1}}, float half = {{0.5}}> {{"
        "a = Div(x, root)  y = Erf(a)  p = Add(y, one)  {} }}",
        end);
  };
  const auto windows = [](int batch) {
    return fmt::format(
        "(float[{0},4,4,3] x) => (z) <int64[6] s = {{{0}, 2, 2, 2, 2, 3}}, int64[3] t = {{-1, 4, 3}}> {{"
        "a = Reshape(x, s)  y = Transpose<perm = [0, 1, 3, 2, 4, 5]>(a)  z = Reshape(y, t) }}",
        batch);
  };
  expect_claims({{"qnn-htp", gelu("m = Mul(x, p)  z = Mul(m, half)"), true},
                 {"qnn-htp", gelu("m = Mul(x, half)  z = Mul(m, p)"), true},
                 {"qnn-htp", gelu("m = Mul(p, half)  z = Mul(x, m)"), true},
                 {"qnn-htp", gelu("m = Mul(x, p)  z = Mul(m, root)"), false},
                 {"qnn-htp", gelu("z = Mul(x, p)"), false},
                 {"qnn-htp", on_image("y = com.microsoft.Gelu(x)"), true},
                 {"qnn-htp", windows(1), true}});
  EXPECT_EQ(verdict_on(Target::load("qnn-htp"), windows(2)).cause, Legality::Cause::rank);
  EXPECT_EQ(verdict_on(Target::load("qnn-htp", {.max_rank = 5}), windows(1)).cause, Legality::Cause::rank);
}

}  // namespace
}  // namespace onnxfit::test
