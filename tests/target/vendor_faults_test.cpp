// Graphs that Qualcomm's or Rockchip's software failed on, each beside a like one that it runs.
#include <fmt/format.h>

#include <regex>

#include "ops/quantizer.hpp"
#include "profiles.hpp"

namespace onnxfit::test {
namespace {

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
          {in_float(video, "m = Less(x, V)  y = Where(m, x, s)"), "rank",
           in_float("2,4", "m = Less(x, V)  y = Where(m, x, s)")},
          {average("3, 1", "1, 0, 1, 0"), "counting the padding", average("3, 3", "1, 1, 1, 1")},
          {in_float(image, "a = Abs(x)  y = Pow(a, s)"), "exponent", in_float(image, "a = Abs(x)  y = Pow(a, x)")},
          {scaled_sum(4), "first element", scaled_sum(32)},
          {in_float(video, "y = Mul(x, V)"), "vector", in_float(video, "y = Mul(x, s)")},
          {on_input("16,4", "t = Constant<value_ints = [1, 2, 2, 4, 4]>()  y = MatMul(x, M)  out = Reshape(y, t)"),
           "5-D view", on_input("16,4", "y = MatMul(x, M)  out = Reshape(y, five)")},
          {on_input("16,4", "y = Mul(x, s)  out = Reshape(y, five)"), "five dimensions",
           on_input("16,4", "y = Div(x, s)  out = Reshape(y, five)")},
          {on_input(video, "y = Mul(x, s)  out = Reshape(y, flat)"), "five dimensions",
           on_input(image, "y = Mul(x, s)  out = Reshape(y, flat)")},
          {on_input(image, "a = Relu(x)  y = HardSigmoid(x)  out = Mul(a, y)"), "crashes",
           on_input(image, "a = Tanh(x)  y = HardSigmoid(x)  out = Mul(a, y)")},
          {on_input("2,4,2,1,4", "y = Mul(x, s)  out = Add(y, s)"), "single rows",
           on_input(video, "y = Mul(x, s)  out = Add(y, s)")},
          {in_float(video, "t = Constant<value_ints = [2, 16, 4]>()  a = Reshape(x, t)  y = Sigmoid(a)"),
           "now has three", in_float(video, "a = Reshape(x, flat)  y = Sigmoid(a)")},
          {in_float("2,4,1,2,1", "y = Reshape(x, flat)"), "pairs", in_float("2,4,2,2,1", "y = Reshape(x, flat)")},
          {in_float("4,6", "p = Constant<value_ints = [0, 0, 1, 0]>()  t = Transpose(x)  y = Pad(t, p)"),
           "was the last axis", in_float("4,6", "p = Constant<value_ints = [0, 0, 1, 0]>()  y = Pad(x, p)")},
          {"(float[1,40,9] x, float[40,1,1] W) => (y) { y = Conv<group = 40, strides = [2]>(x, W) }", "one element",
           "(float[1,32,9] x, float[32,1,1] W) => (y) { y = Conv<group = 32, strides = [2]>(x, W) }"},
          {in_float(video, "y = LpNormalization(x)"), "rank", in_float(image, "y = LpNormalization(x)")},
          {rows_of("64"), "from a vector", rows_of("8,8")},
          {pool("2, 1", "0, 0, 0, 0"), "one column", pool("1, 1", "0, 0, 0, 0")},
          {pool("2, 2", "1, 1, 1, 1"), "on the left", pool("2, 2", "0, 0, 1, 1")},
          {pool("2, 2", "0, 1, 0, 1"), "on the left", pool("2, 2", "0, 1, 0, 0")},
          {padded(image, "edge", "0,0,0,1,0,0,0,0"), "last axis", padded(image, "edge", "0,0,1,0,0,0,1,0")},
          {in_float(image,
                    R"(p = Constant<value_ints = [0,0,1,1,0,0,1,1]>()  a = Tanh(x)  y = Pad<mode = "edge">(a, p))"),
           "last axis",
           in_float(image,
                    R"(p = Constant<value_ints = [0,0,1,1,0,0,1,1]>()  a = Conv(x, K)  y = Pad<mode = "edge">(a, p))")},
          {padded(video, "edge", "0,1,0,0,0,0,0,0,0,0"), "five dimensions",
           padded(video, "constant", "0,1,0,0,0,0,0,0,0,0")},
          {padded(image, "constant", "0,0,0,0,0,0,1,1"), "only the end",
           padded("1,4,6,32", "constant", "0,0,0,0,0,0,1,1")},
          {padded(image, "constant", "0,0,0,0,0,0,0,1"), "only the end", padded(image, "constant", "0,0,0,1,0,0,0,1")},
          {in_float(image, "p = Constant<value_ints = [0,0,0,0,0,1,0,0]>()  a = Conv(x, K)  y = Pad(a, p)"), "channels",
           padded(image, "constant", "0,0,0,0,0,1,0,0")},
          {conv("4,1,8,8", "y = Conv<pads = [1, 1, 0, 0], strides = [2, 2]>(x, W)"), "single window",
           conv("4,1,8,8", "y = Conv<pads = [1, 1, 0, 0]>(x, W)")},
          {in_float(video, "t = Constant<value_ints = [1, 1, 1, 1, 1]>()  y = Tile(x, t)"), "repeats nothing",
           in_float(video, "y = Tile(x, five)")},
      });
}

TEST(Builtin, QnnFaultsWhenQuantized) {
  const char* const image = "1,4,4,4";
  const char* const same = "out = Identity(e)";
  const char* const view = "out = Reshape(e, flat)";
  const char* const slope = "u = QuantizeLinear(V, s, z)  a = DequantizeLinear(u, s, z)  y = PRelu(d, a)";
  const char* const bias = "y = DequantizeLinear(k, s)  ";
  const auto depthwise = [&](std::string_view strides) {
    return in_group(image,
                    fmt::format("c = Constant<value = int8[4,1,1,1] {{1, 2, 3, 4}}>()  a = DequantizeLinear(c, s)  "
                                "y = Conv<group = 4, strides = [{}]>(d, a)",
                                strides));
  };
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
          {depthwise("2, 2"), "depthwise", depthwise("1, 1")},
          {in_group(image, "y = AveragePool<kernel_shape = [3, 3], pads = [1, 2, 0, 2]>(d)"), "this padding",
           in_group(image, "y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(d)")},
          {in_group(image, "p = Constant<value_ints = [0,0,0,0,0,2,0,0]>()  a = Conv(d, K)  y = Pad(a, p)"), "channels",
           in_group(image, "p = Constant<value_ints = [0,1,0,0,0,2,0,0]>()  a = Conv(d, K)  y = Pad(a, p)")},
          {in_group("1,4",
                    "c = Constant<value = int8[1,2] {3, 3}>()  a = DequantizeLinear(c, s)  y = Concat<axis = 1>(d, a)"),
           "for a Pad",
           in_group(
               "1,4",
               "c = Constant<value = int8[1,2] {3, 4}>()  a = DequantizeLinear(c, s)  y = Concat<axis = 1>(d, a)")},
          {in_group("2,2,2,2,4", "y = Concat<axis = 1>(d, d, d)"), "three",
           in_group("2,2,2,2,4", "y = Concat<axis = 1>(d, d)")},
          {in_group(image, "y = ReduceLogSumExp(d, one)"), "no quantized form",
           in_group(image, "y = ReduceL2(d, one)")},
          {in_group("2,2,2,2,4", "y = Add(v, d)"), "crashes", in_group("2,2,2,2,4", "y = Add(d, v)")},
          {on_input("2,4", fmt::format("{}out = Gemm(x, w, y)", bias)), "int32",
           on_input("2,4", fmt::format("{}g = Gemm(d, w, y)  out = QuantizeLinear(g, s, z)", bias))},
      });
}

/// `y` from an input `d`, each with a quantizer of its own that spans `from` or `to`. `then` reads that `y` as `e`.
std::string in_ranges(std::string_view dims, Range from, std::string_view nodes, Range to, DType codes = DType::uint16,
                      std::string_view then = "out = Identity(e)") {
  const Encoding in = Encoding::covering(from, codes);
  const Encoding out = Encoding::covering(to, codes);
  return fmt::format(
      "(float[{0}] x) => (out) <float s = {{{2}}}, {1} z = {{{3}}}, float t = {{{4}}}, {1} u = {{{5}}}, "
      "int8[4,1,1,1] i = {{1, 2, 3, 4}}, int8[2,2,3] j = {{1,2,3,4,5,6,7,8,9,1,2,3}}, {1} k = {{200}}, "
      "float[2] each = {{0.1, 0.2}}, float[4] all = {{0.1, 0.2, 0.3, 0.4}}, float[4] twice = {{1, 1, 2, 2}}, "
      "int64[4] halves = {{0, 0, 2, -1}}> {{ q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  "
      "c = DequantizeLinear(k, s)  {6}  r = QuantizeLinear(y, t, u)  e = DequantizeLinear(r, t, u)  {7} }}",
      dims, dtype_name(codes), in.scale, in.zero_point, out.scale, out.zero_point, nodes, then);
}

TEST(Builtin, QnnFaultsAtSomeScales) {
  const char* const image = "1,4,4,4";
  const char* const video = "2,4,2,2,4";
  const auto unary = [&](std::string_view op, Range from, Range to) {
    return in_ranges(image, from, fmt::format("y = {}(d)", op), to);
  };
  const auto gate = [&](Range to, std::string_view then) {
    return in_ranges(image, {-2, 2}, "y = HardSigmoid(d)", to, DType::uint16, then);
  };
  const auto scaled = [&](std::string_view scale, DType codes) {
    return in_ranges(image, {-2, 2},
                     fmt::format("w = DequantizeLinear<axis = 0>(i, {})  y = Conv<group = 4>(d, w)", scale), {0, 6},
                     codes);
  };
  const auto split_rows = [](std::string_view scale) {
    return in_ranges("1,2,8", {-2, 2},
                     fmt::format("w = DequantizeLinear<axis = 0>(j, {})  y = Conv<pads = [1, 1]>(d, w)", scale),
                     {-2, 2}, DType::uint8, "out = Reshape(e, halves)");
  };
  const auto head = [](std::string_view dims, std::string_view quantizer) {
    return in_ranges(dims, {-4, 4}, "y = Add(d, c)", {-2, 2}, DType::uint8,
                     fmt::format("m = Concat<axis = -1>(e, d)  out = QuantizeLinear(m, {})", quantizer));
  };
  const char* const enlarged = R"(out = Resize(e, "", twice))";
  const auto with_float_bias = [](std::string_view data) {
    return on_input("1,4,4", fmt::format("c = Constant<value = int8[4,4,1] {{1,2,3,4,5,6,7,8,9,1,2,3,4,5,6,7}}>()  "
                                         "y = DequantizeLinear<axis = 0>(c, V)  g = Conv({}, y, V)  "
                                         "out = QuantizeLinear(g, s, z)",
                                         data));
  };
  expect_faults("qnn-htp",
                {
                    {unary("Log", {0, 3}, {-2, 1.1}), "at most 4", unary("Log", {0, 3}, {-4, 1.1})},
                    {unary("LogSoftmax", {0, 1}, {-0.9, 0}), "at most 1", unary("LogSoftmax", {0, 1}, {-2, 0})},
                    {unary("Softmax", {0, 0.1}, {0, 1}), "1/8", unary("Softmax", {0, 0.3}, {0, 1})},
                    {unary("Reciprocal", {0, 0.5}, {0, 9}), "like the input", unary("Reciprocal", {0, 5}, {0, 9})},
                    {in_ranges(image, {-3, 1}, "y = Pow(d, c)", {-27, 1}), "odd power",
                     in_ranges(image, {-3, 1}, "y = Pow(d, c)", {0, 9})},
                    {in_ranges(image, {-2, 2}, "y = SpaceToDepth<blocksize = 2>(d)", {0, 2}), "keeps the scale",
                     in_ranges(image, {-2, 2}, "y = SpaceToDepth<blocksize = 2>(d)", {-2, 2})},
                    {gate({0, 0.9}, enlarged), "16-bit", gate({0, 1}, enlarged)},
                    {gate({0, 0.9}, "out = Flatten(e)"), "16-bit", gate({0, 0.9}, "out = Mul(e, d)")},
                    {scaled("s", DType::uint16), "each channel", scaled("all", DType::uint16)},
                    {scaled("s", DType::uint16), "each channel", scaled("s", DType::uint8)},
                    {split_rows("s"), "splits its rows", split_rows("each")},
                    {head(video, "s, z"), "not rescaled", head(video, "t, u")},
                    {head(video, "s, z"), "not rescaled", head(image, "s, z")},
                    {with_float_bias("x"), "several scales", with_float_bias("d")},
                });
}

TEST(Builtin, QnnFaultsAtSomeSizes) {
  const auto inception = [](std::string_view dims, int counts_padding) {
    return in_float(dims, fmt::format("y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], "
                                      "count_include_pad = {}>(x)",
                                      counts_padding));
  };
  const auto swish = [](std::string_view dims, std::string_view codes) {
    return in_group(dims, "y = Sigmoid(d)", "m = Mul(d, e)  out = QuantizeLinear(m, s, z)", codes);
  };
  const char* const two_by_two = "y = AveragePool<kernel_shape = [2, 2]>(x)";
  expect_faults(
      "qnn-htp",
      {
          {inception("1,8,20,20", 0), "8 rows", inception("1,8,20,20", 1)},
          {inception("1,8,14,14", 0), "8 rows", inception("1,8,6,6", 0)},
          {in_float("1,8,14,7", two_by_two), "8 rows", in_float("1,8,7,14", two_by_two)},
          {swish("1,16,10,10", "uint16"), "9 to 12 rows", swish("1,16,10,10", "uint8")},
          {swish("1,16,20,7", "uint16"), "9 to 12 rows", swish("1,16,20,20", "uint16")},
          {in_float("1,4,10,10", "y = Softplus(x)"), "9 to 12 rows", in_float("1,4,20,20", "y = Softplus(x)")},
          {in_group("1,16,4", "y = Tanh(d)", "out = Identity(e)", "uint16"), "sequence of 16",
           in_group("1,17,4", "y = Tanh(d)", "out = Identity(e)", "uint16")},
          {in_group("3,1,2", "y = ReduceSum(d, pair)", "out = Identity(e)", "uint16"), "size 1",
           in_group("3,1,2", "y = ReduceSum(d, pair)")},
          {in_group("1,4,9,9", "y = AveragePool<kernel_shape = [3, 3], strides = [3, 3], pads = [1, 1, 1, 1]>(d)"),
           "do not overlap",
           in_group("1,4,9,9", "y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(d)")},
          {in_float("1,2,8,3", "y = AveragePool<kernel_shape = [2, 1], strides = [1, 3], pads = [1, 0, 1, 0]>(x)"),
           "8 rows", in_float("1,2,6,3", "y = AveragePool<kernel_shape = [2, 1], pads = [1, 0, 1, 0]>(x)")},
          {in_group("2,3,1", "y = ReduceMax(d)"), "size 1", in_group("2,3,2", "y = ReduceMax(d)")},
          {in_group("2,2,2,2,4", "y = Concat<axis = 0>(d, d)"), "batches",
           in_group("2,2,2,4", "y = Concat<axis = 0>(d, d)")},
      });
  const auto rms_norm = [](std::string_view dims) {
    const char* const graph =
        R"(<opset_import: ["" : 23]> (float[{},16] x, float[16] S) => (y) {{ y = RMSNormalization(x, S) }})";
    return verdict_on(Target::load("qnn-htp"), fmt::format(fmt::runtime(graph), dims), 23);
  };
  EXPECT_TRUE(mentions(rms_norm("1,16,7").text(), "short rows"));
  EXPECT_TRUE(rms_norm("1,112").legal());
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
  const auto sliced_view = [&](std::string_view result) {
    return on_input(video,
                    fmt::format("t = Constant<value_ints = [2, 32]>()  a = Reshape(x, t)  y = Slice(a, zero, one)  "
                                "u = Constant<value_ints = [{}]>()  out = Reshape(y, u)",
                                result));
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
          {in_float("1,1,6,4", "t = Constant<value_ints = [4, 6]>()  a = Reshape(x, t)  y = MatMul(x, a)"),
           "computed 2-D", in_float("1,1,6,4", "y = MatMul(x, M)")},
          {on_input("1,1,4,1", "t = Constant<value_ints = [1, 4, 1, 1]>()  y = Reshape(x, t)  out = Conv(y, K)"),
           "column",
           on_input("1,1,1,4", "t = Constant<value_ints = [1, 4, 1, 1]>()  y = Reshape(x, t)  out = Conv(y, K)")},
          {in_float("1,16,2,2", "a = GlobalAveragePool(x)  b = Reshape(a, flat)  y = InstanceNormalization(b, V, V)"),
           "view of sums", in_float("1,4,2,2", "b = Reshape(x, flat)  y = InstanceNormalization(b, V, V)")},
          {"(float[2,1,4,1] x, float[1,4] W) => (y) { y = MatMul(x, W) }", "columns and rows",
           "(float[1,3,4,1] x, float[1,4] W) => (y) { y = MatMul(x, W) }"},
          {in_float("1,6,4", "y = Add(x, x)"), "both operands", in_float("1,6,4", "y = Mul(x, x)")},
          {in_float("1,4,4,4", "a = MatMul(x, x)  y = Mul(a, a)"), "both operands",
           in_float("1,4,4,4", "y = Add(x, x)")},
          {on_input("1,4,4,4", "a = Sigmoid(x)  y = Sigmoid(x)  out = Add(a, y)"), "two equal",
           on_input("1,4,4,4", "a = Tanh(x)  y = Sigmoid(x)  out = Add(a, y)")},
          {in_float("2,4,2,2,2", "y = BatchNormalization(x, V, V, V, V)"), "rank",
           in_group(image, "y = BatchNormalization(d, v, v, V, V)")},
          {in_float(image, "y = InstanceNormalization(x, V, x)"), "constant",
           in_group(image, "y = InstanceNormalization(d, v, v)")},
          {in_float(video, "a = Reshape(x, five)  y = Transpose<perm = [0, 1, 2, 4, 3]>(a)"), "never end",
           in_float(video, "a = Reshape(x, five)  y = Transpose<perm = [0, 2, 1, 3, 4]>(a)")},
          {in_float("2,4", "a = Reshape(x, flat)  y = Concat<axis = 1>(a, a)"), "repeat",
           in_float(image, "y = Concat<axis = 1>(x, x)")},
          {in_float(image, "y = Transpose<perm = [2, 1, 3, 0]>(x)"), "multiple of 8",
           in_float("2,4,4,8", "y = Transpose<perm = [2, 1, 3, 0]>(x)")},
          {in_float(image, "y = Softmax<axis = 2>(x)"), "height", in_float("1,8,4,4", "y = Softmax<axis = 2>(x)")},
          {in_float("1,9,4,4", "y = DepthToSpace<blocksize = 3>(x)"), "block size",
           in_float(image, "y = DepthToSpace<blocksize = 2>(x)")},
          {padded(image, "constant", "0,0,0,0,0,2,0,0"), "last block",
           padded("1,8,4,4", "constant", "0,0,0,0,0,2,0,0")},
          {in_float(image, "n = BatchNormalization(x, V, V, V, V)  y = ConvTranspose<strides = [2, 2]>(n, K)"), "folds",
           in_float(image, "n = BatchNormalization(x, V, V, V, V)  y = ConvTranspose(n, K)")},
          {in_float("4", "y = Div(x, x)"), "vectors", in_float("2,4", "y = Div(x, x)")},
          {in_float("1,4,1,1", "y = Div(x, x)"), "vectors", in_float("4,1,1,1", "y = Div(x, x)")},
          {in_float("1,4", "y = Div(x, x)"), "vectors", in_float("1,4", "m = ReduceSum(x, one)  y = Div(x, m)")},
          {sliced_view("2, 2, 2, 1, 4"), "5-D views", sliced_view("1, 2, 2, 2, 4")},
          {in_float(video, "y = ReduceSum(x, one)"), "rank", in_float(image, "y = ReduceSum(x, one)")},
          {in_float("1,6,2,1", "y = Softmax<axis = 2>(x)"), "width 1", in_float("1,6,2,1", "y = Softmax<axis = 1>(x)")},
          {in_float("2,4,2048", "y = InstanceNormalization(x, V, V)"), "long rows",
           in_float("1,4,2048", "y = InstanceNormalization(x, V, V)")},
          {in_float(image, "a = InstanceNormalization(x, V, V)  y = LayerNormalization<axis = 3, epsilon = 0.1>(x, V)"),
           "for one", in_float(image, "y = LayerNormalization<axis = 3, epsilon = 0.1>(x, V)")},
          {in_float(image, "a = MatMul(x, M)  y = PRelu(a, V)"), "layout", in_float(image, "y = PRelu(x, V)")},
          {in_float("2,4,1", "t = Transpose<perm = [0, 2, 1]>(x)  y = MatMul(x, t)"), "columns and rows",
           in_float("2,4,2", "t = Transpose<perm = [0, 2, 1]>(x)  y = MatMul(x, t)")},
          {in_float(image, "y = ReduceMean(x, zero)"), "several", in_float(image, "y = ReduceMean(x, one)")},
          {in_float("2,2,4,4", "y = ReduceL2(x)"), "shape wrong", in_float(image, "y = ReduceL2(x, one)")},
          {in_float(image, R"(y = ConvTranspose<auto_pad = "SAME_LOWER">(x, K))"), "auto_pad",
           in_float(image, R"(y = Conv<auto_pad = "SAME_LOWER">(x, K))")},
          {padded("1,4,4", "constant", "0,0,0,0,2,0"), "second axis", padded("1,4,4", "constant", "0,0,1,0,0,2")},
          {padded(image, "constant", "1,0,0,0,1,0,0,0", "m = MaxPool<kernel_shape = [2, 2]>(y)"), "before a pool",
           padded(image, "constant", plane, "m = MaxPool<kernel_shape = [2, 2]>(y)")},
          {in_float("2,4", "y = Concat<axis = 0>(x, x)"), "repeat",
           in_float("2,4", "a = Elu(x)  y = Concat<axis = 0>(x, a)")},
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
  const auto shuffled = [](std::string_view scale) {
    return in_group(
        "1,4,4,4",
        fmt::format("c = Constant<value = int8[4,1,1,1] {{1, 2, 3, 4}}>()  a = DequantizeLinear<axis = 0>(c, {})  "
                    "g = Conv<group = 4>(d, a)  h = QuantizeLinear(g, s, z)  b = DequantizeLinear(h, s, z)  "
                    "t = Constant<value_ints = [1, 2, 2, 4, 4]>()  y = Reshape(b, t)",
                    scale),
        "out = Transpose<perm = [0, 2, 1, 3, 4]>(e)");
  };
  const char* const image = "1,4,4,4";
  const char* const halves = "a = Slice(d, zero, one, one)  b = Slice(d, one, two, one)  ";
  const auto rectified = [&](std::string_view pool) {
    return on_input(image,
                    fmt::format("l = Constant<value = int8 {{-128}}>()  y = {}<kernel_shape = [2, 2]>(d)  "
                                "out = QuantizeLinear(y, s, l)",
                                pool),
                    "int8");
  };
  const char* const product = "m = Mul(d, d)  out = QuantizeLinear(m, s, z)";
  expect_faults(
      "rknn-rk3588",
      {
          {on_input(image, fmt::format("y = Elu(d)  {}", product)), "share", in_group(image, "y = Elu(d)", product)},
          {in_group(image, "a = Add(d, v)  n = QuantizeLinear(a, s, z)  o = DequantizeLinear(n, s, z)  y = Add(o, v)"),
           "merges",
           in_group(image, "a = Add(d, v)  n = QuantizeLinear(a, s, z)  o = DequantizeLinear(n, s, z)  y = Add(o, d)")},
          {in_group(image, "a = Mul(d, v)  n = QuantizeLinear(a, s, z)  o = DequantizeLinear(n, s, z)  y = Mul(o, v)"),
           "merges",
           in_group(image, "a = Add(d, v)  n = QuantizeLinear(a, s, z)  o = DequantizeLinear(n, s, z)  y = Mul(o, v)")},
          {on_input(image,
                    "a = Elu(d)  t = Constant<value_float = 0.05>()  y = Slice(d, zero, two, one)  out = "
                    "QuantizeLinear(y, t, z)"),
           "keep the scale", in_group(image, "a = Elu(d)  y = Slice(d, zero, two, one)")},
          {in_group(image, "y = GlobalAveragePool(d)  a = AveragePool<kernel_shape = [2, 2]>(d)"), "two averages",
           in_group(image, "y = GlobalAveragePool(d)  a = MaxPool<kernel_shape = [2, 2]>(d)")},
          {rectified("AveragePool"), "drops the Relu", rectified("MaxPool")},
          {in_group(image, "y = Clip(d, s)"), "Relu6",
           in_group(image, "l = Constant<value_float = 0.0>()  y = Clip(d, l)")},
          {in_group(image, "y = Add(d, V)"), "constant must be quantized", in_group(image, "y = Add(d, v)")},
          {in_float(image, "y = Softplus(d)"), "common layer", in_float(image, "y = Tanh(d)")},
          {in_float(image, "m = ReduceMean(d, two)  t = Tanh(m)  y = Div(d, t)"), "broadcast",
           in_float(image, "y = Div(d, s)")},
          {in_group(image, "p = Constant<value_ints = [0,0,0,0,0,0,1,1]>()  y = Pad(d, p)", "out = Conv(e, K)"),
           "merge it", in_group(image, "p = Constant<value_ints = [0,0,0,0,0,0,1,1]>()  y = Pad(d, p)")},
          {in_group(image, "y = Div(d, d)"), "two activations", in_group(image, "y = Div(d, v)")},
          {shuffled("V"), "their scales", shuffled("s")},
          {in_float(image, "y = Concat<axis = 3>(d, d)"), "repeat", in_group(image, "y = Concat<axis = 3>(d, d)")},
          {in_group(image, "y = GlobalAveragePool(d)  c = Clip(d, s)"), "Clip",
           in_group(image, "y = GlobalAveragePool(d)")},
          {on_input("2,4,4", "y = Sigmoid(x)  out = Add(y, d)"), "float input",
           on_input(image, "y = Sigmoid(x)  out = Add(y, d)")},
          {in_group("1,4", "a = Elu(d)  y = Gemm(a, w)"), "quantized data", in_group("1,4", "y = Gemm(d, w)")},
          {in_group(image, "y = Softmax(d)", "out = MatMul(e, d)"), "attention", in_group(image, "y = Softmax(d)")},
          {in_float(image, "y = ReduceL2(d, one)"), "quantized", in_float(image, "y = ReduceL2(x, one)")},
          {in_group(image,
                    "m = MatMul(d, w)  n = QuantizeLinear(m, s, z)  o = DequantizeLinear(n, s, z)  y = Gather<axis = "
                    "3>(o, pair)"),
           "one index", in_group(image, "y = Gather<axis = 3>(d, pair)")},
          {in_group("1,2,4,4", fmt::format("{}y = Concat<axis = 1>(b, a)", halves)), "reorder",
           in_group("1,2,4,4", fmt::format("{}y = Concat<axis = 1>(b, d)", halves))},
      });
}

}  // namespace
}  // namespace onnxfit::test
