#include <fmt/format.h>

#include <algorithm>
#include <regex>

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

/// Nodes on an input `x`, and on `d`, which is `x` after quantizers of type `codes`. `v` and `w` are int8 weights.
std::string on_input(std::string_view dims, std::string_view nodes, std::string_view codes = "uint8") {
  const char* const quantizers =
      "q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  v = DequantizeLinear(i, s)  "
      "w = DequantizeLinear(j, s)";
  const bool is_quantized = std::regex_search(std::string(nodes), std::regex(R"(\b[dvw]\b)"));
  return fmt::format(
      "(float[{}] x, float[4] V, float[4,4] M, float[4,4,1,1] K) => (out) <float s = {{0.1}}, {} z = {{1}}, "
      "int8[4] i = {{1, 2, 3, 4}}, int8[4,4] j = {{1,2,3,4,5,6,7,8,9,1,2,3,4,5,6,7}}, int32[4] k = {{1, 2, 3, 4}}, "
      "int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}, int64[2] pair = {{1, 0}}, "
      "int64[2,2] square = {{0, 1, 1, 0}}, int64[3] flat = {{1, -1, 4}}, int64[5] five = {{2, 2, 2, 2, 4}}> {{"
      "{} {} }}",
      dims, codes, is_quantized ? quantizers : "", nodes);
}

/// The same, with `y` quantized and given to `then` as `e`.
std::string in_group(std::string_view dims, std::string_view nodes, std::string_view then = "out = Identity(e)",
                     std::string_view codes = "uint8") {
  return on_input(dims, fmt::format("{}  r = QuantizeLinear(y, s, z)  e = DequantizeLinear(r, s, z)  {}", nodes, then),
                  codes);
}

std::string in_float(std::string_view dims, std::string_view nodes) {
  return on_input(dims, fmt::format("{}  out = Identity(y)", nodes));
}

std::string padded(std::string_view dims, std::string_view mode, std::string_view pads, std::string_view then = "") {
  return in_float(
      dims, fmt::format(R"(p = Constant<value_ints = [{}]>()  y = Pad<mode = "{}">(x, p)  {})", pads, mode, then));
}

/// A graph that the vendor's software fails on, the words of the profile's reason, and a like one that it runs.
struct Fault {
  std::string refused;
  std::string reason;
  std::string accepted;
};

void expect_faults(const std::string& name, const std::vector<Fault>& faults) {
  const Target target = Target::load(name);
  for (const Fault& fault : faults) {
    EXPECT_TRUE(mentions(verdict_on(target, fault.refused, 18).text(), fault.reason)) << fault.refused;
    const Legality legality = verdict_on(target, fault.accepted, 18);
    EXPECT_TRUE(legality.legal()) << fault.accepted << ": " << legality.text();
  }
}

TEST(Builtin, QnnFaultsInFloat) {
  const char* const image = "1,4,6,6";
  const char* const video = "2,4,2,2,4";
  const auto pool = [&](std::string_view kernel, std::string_view pads) {
    return in_float(image,
                    fmt::format("y = MaxPool<kernel_shape = [{}], strides = [2, 2], pads = [{}]>(x)", kernel, pads));
  };
  const auto average = [&](std::string_view kernel, std::string_view pads) {
    return in_float(image, fmt::format("y = AveragePool<kernel_shape = [{}], pads = [{}], count_include_pad = 1>(x)",
                                       kernel, pads));
  };
  const auto scaled_sum = [](int width) {
    return fmt::format("(float[2,{0}] x, float[{0}] B) => (y) <float k = {{0.7}}> {{ a = Add(x, B)  y = Mul(a, k) }}",
                       width);
  };
  const auto rows_of = [](std::string_view dims) {
    return on_input(
        dims, "t = Constant<value_ints = [16, 4]>()  a = Reshape(x, t)  y = MatMul(a, M)  out = Reshape(y, flat)");
  };
  const auto conv = [](std::string_view weights, std::string_view node) {
    return fmt::format("(float[{}] x, float[{}] W) => (y) {{ {} }}", weights.size() > 7 ? "1,2,4,4,4" : "1,1,8,8",
                       weights, node);
  };
  expect_faults(
      "qnn-htp",
      {
          {in_float(video, "y = ReduceMax(x, pair)"), "one axis", in_float(video, "y = ReduceMax(x, one)")},
          {in_float(video, "y = ReduceLogSumExp(x, one)"), "rank", in_float(image, "y = ReduceLogSumExp(x, one)")},
          {in_float(video, "y = ReduceL2(x, one)"), "four dimensions",
           in_float(video, "y = ReduceL2<keepdims = 0>(x, one)")},
          {in_float(video, "y = PRelu(x, V)"), "rank", in_float("2,4", "y = PRelu(x, V)")},
          {in_float(video, "y = Gather(x, pair)"), "5-D result", in_float(video, "y = Gather<axis = 2>(x, pair)")},
          {in_float("2,4,6,6", "y = Gather<axis = 2>(x, square)"), "5-D result",
           in_float(image, "y = Gather<axis = 2>(x, square)")},
          {in_float(video, "y = GatherND(x, square)"), "rank", in_float(image, "y = GatherND(x, square)")},
          {in_float("4,1", "y = LogSoftmax(x)"), "size 1", in_float("1,4", "y = LogSoftmax(x)")},
          {in_float(image, "h = HardSigmoid<alpha = 0.16666667>(x)  y = Mul(x, h)"), "HardSwish",
           in_float(image, "h = HardSigmoid(x)  y = Mul(x, h)")},
          {conv("1,1,3,3", "y = Conv<strides = [3, 1]>(x, W)"), "one channel",
           conv("4,1,3,3", "y = Conv<strides = [3, 3]>(x, W)")},
          {conv("2,2,3,3,3", "y = ConvTranspose<strides = [1, 2, 1]>(x, W)"), "3-D",
           conv("2,2,3,3,3", "y = ConvTranspose<strides = [1, 2, 2]>(x, W)")},
          {conv("2,2,3,3,3", "y = ConvTranspose<pads = [1, 0, 0, 1, 0, 0]>(x, W)"), "3-D",
           conv("2,2,3,3,3", "y = ConvTranspose(x, W)")},
          {conv("2,2,1,1,1", "c = Conv(x, W)  m = Less(c, x)  y = Where(m, c, x)"), "3-D Conv",
           conv("2,2,1,1,1", "c = Conv(x, W)  m = Less(c, x)  y = Where(m, x, x)")},
          {average("3, 1", "1, 0, 1, 0"), "strides of 1", average("3, 3", "1, 1, 1, 1")},
          {in_float(image, "a = Abs(x)  y = Pow(a, s)"), "exponent", in_float(image, "a = Abs(x)  y = Pow(a, x)")},
          {scaled_sum(4), "first element", scaled_sum(32)},
          {in_float(video, "y = Mul(x, V)"), "vector", in_float(video, "y = Mul(x, s)")},
          {on_input("16,4", "y = MatMul(x, M)  out = Reshape(y, five)"), "5-D view",
           on_input("16,4", "y = MatMul(x, M)  out = Reshape(y, flat)")},
          {rows_of("64"), "from a vector", rows_of("8,8")},
          {pool("2, 1", "0, 0, 0, 0"), "one column", pool("1, 1", "0, 0, 0, 0")},
          {pool("2, 2", "1, 1, 1, 1"), "on the left", pool("2, 2", "0, 0, 1, 1")},
          {padded(image, "edge", "0,0,0,1,0,0,0,0"), "last axis", padded(image, "edge", "0,0,1,0,0,0,1,0")},
          {padded(video, "edge", "0,1,0,0,0,0,0,0,0,0"), "five dimensions",
           padded(video, "constant", "0,1,0,0,0,0,0,0,0,0")},
          {padded(image, "constant", "0,0,0,0,0,0,1,1"), "only the end",
           padded("1,4,6,32", "constant", "0,0,0,0,0,0,1,1")},
          {padded(image, "constant", "0,0,0,0,0,0,0,1", "b = Pad(y, p)"), "only the end",
           padded(image, "constant", "0,0,0,0,0,0,0,1")},
      });
}

TEST(Builtin, QnnFaultsWhenQuantized) {
  const char* const image = "1,4,4,4";
  const char* const same = "out = Identity(e)";
  const char* const view = "out = Reshape(e, flat)";
  const char* const slope = "u = QuantizeLinear(V, s, z)  a = DequantizeLinear(u, s, z)  y = PRelu(d, a)";
  const char* const bias = "y = DequantizeLinear(k, s)  ";
  const auto tanh_in_steps = [&](std::string_view step) {
    return on_input(image,
                    fmt::format("t = Constant<value_float = {}>()  y = Tanh(d)  out = QuantizeLinear(y, t, z)", step),
                    "uint16");
  };
  expect_faults(
      "qnn-htp",
      {
          {in_group(image, "y = BatchNormalization(d, v, v, v, v)"), "overflow",
           in_group(image,
                    "m = Constant<value_floats = [9.0, 9.0, 9.0, 9.0]>()  y = BatchNormalization(d, v, v, m, v)")},
          {in_group(image, "a = DequantizeLinear(k, s)  y = InstanceNormalization(d, a, a)"), "int32",
           in_group(image, "a = DequantizeLinear(k, s)  y = InstanceNormalization(d, v, a)")},
          {tanh_in_steps("0.000006"), "not clipped", tanh_in_steps("0.00003")},
          {in_group(image, "y = LayerNormalization(d, v)"), "int8",
           in_group(image, "y = LayerNormalization(d, v)", same, "int8")},
          {in_group(image, "y = HardSigmoid(d)", view, "uint16"), "16-bit",
           in_group(image, "y = HardSigmoid(d)", view)},
          {in_group(image, slope, same, "uint16"), "uint16", in_group(image, slope)},
          {in_group(image, "y = ReduceLogSumExp(d, one)"), "no quantized form",
           in_group(image, "y = ReduceL2(d, one)")},
          {in_group("2,2,2,2,4", "y = Add(v, d)"), "crashes", in_group("2,2,2,2,4", "y = Add(d, v)")},
          {on_input("2,4", fmt::format("{}out = Gemm(x, w, y)", bias)), "int32",
           on_input("2,4", fmt::format("{}g = Gemm(d, w, y)  out = QuantizeLinear(g, s, z)", bias))},
      });
}

TEST(Builtin, RknnFaultsInFloat) {
  const char* const image = "1,4,4,4";
  const char* const video = "2,2,2,2,4";
  const char* const plane = "0,0,1,1,0,0,1,1";
  const auto between_views = [&](std::string_view shape) {
    return on_input(
        video,
        fmt::format("t = Constant<value_ints = [{}]>()  a = Reshape(x, t)  y = Mul(a, V)  out = Reshape(y, five)",
                    shape));
  };
  const auto window = [](std::string_view padding) {
    return fmt::format("(float[1,2,4] x, float[2,2,3] W) => (y) {{ y = Conv<{}>(x, W) }}", padding);
  };
  const auto subtracted = [](std::string_view elements) {
    return fmt::format("(float[2,2] x) => (y) <float[2,2] c = {{{}}}> {{ y = Sub(c, x) }}", elements);
  };
  for (const char* const node :
       {"y = Neg(x)", "y = Tanh(x)", "y = Softmax(x)", "y = Sum(x, V)", "m = Less(x, V)  y = Where(m, x, V)"}) {
    expect_faults("rknn-rk3588", {{in_float(video, node), "rank", in_float(image, node)}});
  }
  expect_faults(
      "rknn-rk3588",
      {
          {in_float("2,4,2,2,2", "y = BatchNormalization(x, V, V, V, V)"), "rank",
           in_group(image, "y = BatchNormalization(d, v, v, V, V)")},
          {in_float(image, "y = InstanceNormalization(x, V, x)"), "constant",
           in_group(image, "y = InstanceNormalization(d, v, v)")},
          {in_float(video, "a = Reshape(x, five)  y = Transpose<perm = [0, 1, 2, 4, 3]>(a)"), "never end",
           in_float(video, "a = Reshape(x, five)  y = Transpose<perm = [0, 2, 1, 3, 4]>(a)")},
          {in_float("2,4", "a = Reshape(x, flat)  y = Concat<axis = 1>(a, a)"), "repeat",
           in_float("2,4", "y = Concat<axis = 1>(x, x)")},
          {in_float("4", "y = Div(x, x)"), "vectors", in_float("2,4", "y = Div(x, x)")},
          {in_float(image, "y = ReduceMean(x, zero)"), "several", in_float(image, "y = ReduceMean(x, one)")},
          {in_float(image, "y = ReduceL2(x)"), "shape wrong", in_float(image, "y = ReduceL2(x, one)")},
          {in_float(image, R"(y = ConvTranspose<auto_pad = "SAME_LOWER">(x, K))"), "auto_pad",
           in_float(image, R"(y = Conv<auto_pad = "SAME_LOWER">(x, K))")},
          {padded("1,4,4", "constant", "0,0,0,0,2,0"), "second axis", padded("1,4,4", "constant", "0,0,0,0,0,2")},
          {padded(image, "constant", "1,0,0,0,1,0,0,0", "m = MaxPool<kernel_shape = [2, 2]>(y)"), "before a pool",
           padded(image, "constant", plane, "m = MaxPool<kernel_shape = [2, 2]>(y)")},
          {in_float("2,4", "y = Concat<axis = 0>(x, x)  a = Elu(x)"), "others read",
           in_float("2,4", "y = Concat<axis = 0>(x, x)")},
          {in_float("1,4", "t = Constant<value_ints = [2, 1]>()  y = Expand(x, t)"), "expanding",
           in_float("2,1", "t = Constant<value_ints = [1, 4]>()  y = Expand(x, t)")},
          {in_float(image, "a = MatMul(x, M)  y = Mul(a, M)"), "fold a factor",
           in_float(image, "a = MatMul(x, M)  y = Mul(a, V)")},
          {between_views("4, 4, 4"), "5-D views", between_views("1, 4, 4, 4")},
          {in_float(image, "y = HardSigmoid(x)  m = Mul(x, y)"), "alpha",
           in_float(image, "y = HardSigmoid<alpha = 0.2>(x)  m = Mul(x, y)")},
          {in_float(image, "m = ReduceMean<keepdims = 0>(x)  y = Max(x, m)"), "4-D", in_float(image, "y = Max(x, x)")},
          {in_float(image, "y = Sub(V, x)"), "first operand", in_float(image, "y = Sub(s, x)")},
          {subtracted("1, 2, 1, 2"), "first operand", subtracted("1, 2, 3, 4")},
          {window(R"(auto_pad = "SAME_UPPER")"), "auto_pad", window("pads = [1, 1]")},
          {padded(image, "constant", plane, "c = Conv(y, K)"), "merge",
           padded(image, "reflect", plane, "c = Conv(y, K)")},
          {padded(image, "edge", "1,0,0,0,1,0,0,0"), "batch", padded(image, "constant", "1,0,0,0,1,0,0,0")},
          {padded(image, "edge", "0,0,0,0,0,1,0,0"), "unevenly", padded(image, "edge", "0,1,0,0,0,1,0,0")},
          {padded(video, "constant", "1,0,0,0,0,1,0,0,0,0"), "rank", padded(image, "constant", plane)},
      });
}

TEST(Builtin, RknnFaultsWhenQuantized) {
  const char* const image = "1,4,4,4";
  const char* const halves = "a = Slice(d, zero, one, zero)  b = Slice(d, one, two, zero)  ";
  const char* const product = "m = Mul(d, d)  out = QuantizeLinear(m, s, z)";
  expect_faults(
      "rknn-rk3588",
      {
          {on_input(image, fmt::format("y = Elu(d)  {}", product)), "share", in_group(image, "y = Elu(d)", product)},
          {in_group("2,4,4", "y = MatMul(d, w)"), "never end", in_group(image, "y = MatMul(d, w)")},
          {in_group("2,4,4", "y = LayerNormalization<axis = -1, epsilon = 0.1>(d, v)"), "never end",
           in_group(image, "y = LayerNormalization<axis = -1, epsilon = 0.1>(d, v)")},
          {in_group(image, "a = Add(d, v)  n = QuantizeLinear(a, s, z)  o = DequantizeLinear(n, s, z)  y = Add(o, v)"),
           "merges",
           in_group(image, "a = Add(d, v)  n = QuantizeLinear(a, s, z)  o = DequantizeLinear(n, s, z)  y = Add(o, d)")},
          {in_group(image, "y = GlobalAveragePool(d)  c = Clip(d, s)"), "Clip",
           in_group(image, "y = GlobalAveragePool(d)")},
          {on_input("2,4,4", "y = Elu(x)  out = Add(y, d)"), "float input",
           on_input(image, "y = Elu(x)  out = Add(y, d)")},
          {in_group("1,4", "a = Elu(d)  y = Gemm(a, w)"), "quantized data", in_group("1,4", "y = Gemm(d, w)")},
          {in_group("2,4", "y = Gemm(d, w)"), "never end", in_group("1,4", "y = Gemm(d, w)")},
          {in_group(image, "a = Reshape(d, flat)  y = Transpose<perm = [0, 2, 1]>(a)"), "from ending",
           in_group("1,4,4", "y = Transpose<perm = [0, 2, 1]>(d)")},
          {in_group(image, "y = Softmax(d)", "out = MatMul(e, d)"), "attention", in_group(image, "y = Softmax(d)")},
          {in_float(image, "y = ReduceL2(d, one)"), "quantized", in_float(image, "y = ReduceL2(x, one)")},
          {in_group(image,
                    "m = MatMul(d, w)  n = QuantizeLinear(m, s, z)  o = DequantizeLinear(n, s, z)  y = Gather<axis = "
                    "3>(o, pair)"),
           "one index", in_group(image, "y = Gather<axis = 3>(d, pair)")},
          {in_group("2,4", fmt::format("{}y = Concat<axis = 0>(b, a)", halves)), "reorder",
           in_group("2,4", fmt::format("{}y = Concat<axis = 0>(b, d)", halves))},
      });
}

}  // namespace
}  // namespace onnxfit::test
