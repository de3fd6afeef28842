#include <fmt/format.h>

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
    const Verdict verdict = verdict_on(Target::load(claim.target), claim.graph, claim.opset);
    EXPECT_EQ(verdict.legal(), claim.legal) << claim.target << claim.graph << ": " << verdict.text();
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
            Verdict::Cause::differs);
  expect_claims(
      {{"webnn", resize("nearest", "asymmetric", "twice"), true},
       {"webnn", resize("nearest", "align_corners", "twice"), false},
       {"tensorrt", on_image("y = MaxPool<kernel_shape = [2, 2], dilations = [2, 2]>(x)"), false},
       {"tensorrt", on_image("y = Relu(x)"), true, 24},
       {"tensorrt@10.1", on_image("y = Relu(x)"), false, 24},
       {"tidl", on_image("y = Conv<strides = [2, 1]>(x, W)"), false},
       {"tidl", on_image("y = Erf(x)"), false},
       {"tidl", on_image("a = Div(x, six)  y = Erf(a)  b = Add(y, one)  c = Mul(x, b)  d = Mul(c, half)"), true},
       {"qnn-htp", quantized_conv("uint8", 0), true},
       {"qnn-htp", on_image("y = ConvTranspose<dilations = [2, 2]>(x, W)"), false},
       {"rknn-rk3588", on_image("y = ConvTranspose<strides = [3, 3]>(x, W)"), false},
       {"hailo8", resize("nearest", "asymmetric", "twice"), true},
       {"hailo8", "(float[1,64,84] x) => (y) <int64[4] s = {1, 4, 16, 84}> { y = Reshape(x, s) }", false}});
}

}  // namespace
}  // namespace onnxfit::test
