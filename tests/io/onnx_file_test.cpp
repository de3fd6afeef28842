#include "io/onnx_file.hpp"

#include <random>

#include "io/arrays.hpp"
#include "io/files.hpp"
#include "io/onnx_library.hpp"
#include "scratch.hpp"
#include "support/models.hpp"

namespace onnxfit {
namespace {

using test::value;
using test::written;
using OnnxFile = test::Scratch;

constexpr std::string_view everything = R"(
  <opset_import: ["" : 21, "local" : 1], producer_name: "maker", metadata_props: ["key" : "value"]>
  (float[n,?] x, bool c, seq(float[2]) s) => (float[n,?] y, float[n,?] x, string[2] words, int64 count)
  <string[2] words = {"a", "b"}, float16[2] half = {15360, 16384}, int8[2] bytes = {-1, 2}, float top = {6}>
  {
    t = Clip(x, "", top)
    h = Cast<to=1>(half)
    b = Cast<to=1>(bytes)
    count = SequenceLength(s)
    y = If(c) <then_branch = yes () => (float[n,?] a) { a = local.Leak<slope=0.5>(t) },
               else_branch = no () => (float[n,?] e) { e = Sum(t, h, b) }>
  }
  <domain: "local", opset_import: ["" : 21]>
  Leak<slope>(p) => (q) { q = LeakyRelu<alpha: float = @slope>(p) })";

TEST_F(OnnxFile, EverythingSurvivesARoundTrip) {
  const std::string bytes = serialize_model(written(everything));
  const FileModel model = parse_model(bytes);
  EXPECT_EQ(serialize_model(model), bytes);
  libonnx::check(model);

  EXPECT_NE(model.extra.find("maker"), std::string::npos);
  EXPECT_EQ(value(model, "x").type.text(), "float32[n,?]");
  EXPECT_FALSE(value(model, "s").type.opaque.empty());
  EXPECT_EQ(value(model, "words").constant()->strings(), (Strings{"a", "b"}));
  EXPECT_EQ(value(model, "half").constant()->doubles(), (std::vector<double>{1, 2}));
  EXPECT_EQ(value(model, "bytes").constant()->ints(), (Ints{-1, 2}));
  EXPECT_EQ(value(model, "t").producer()->input(1), nullptr);
  EXPECT_EQ(value(model, "y").producer()->captures().size(), 3);
  const Node& leak = *model.functions.at(0).body->nodes().at(0);
  EXPECT_EQ(std::get<AttributeReference>(*leak.attributes.find("alpha")).name, "slope");
}

TEST_F(OnnxFile, CompoundSizesAreNamedOnlyInTheInterface) {
  const FileModel model = written("(float[n] x) => (float[n] y) <float[n] t> { t = Relu(x) y = Relu(t) }");
  for (const char* name : {"t", "y"}) value(model, name).type.shape = Shape{Dim::named("n") * 2};
  const FileModel again = parse_model(serialize_model(model));
  EXPECT_EQ(value(again, "t").type.text(), "float32[?]");
  EXPECT_EQ(value(again, "y").type.text(), "float32[2*n]");
}

TEST_F(OnnxFile, WeightsStayMappedInsideTheFile) {
  const FileModel model =
      written("(float[2,300] x, float[300,3] W, float[3,700] V) => (y) { t = MatMul(x, W) y = MatMul(t, V) }");
  write_model(model, at("m.onnx"));
  EXPECT_FALSE(path_exists(at("m.onnx.data")));
  const FileModel again = read_model(at("m.onnx"));
  EXPECT_TRUE(value(again, "V").constant()->bytes().mapped);
  EXPECT_EQ(serialize_model(again), serialize_model(model));
}

/// Every prefix, and seeded damage. Anything but a result or an `Error` fails the test.
template <typename Read>
void expect_graceful(const std::string& whole, const Read& read) {
  size_t refused = 0;
  const auto attempt = [&](const std::string& bytes) {
    try {
      read(as_bytes(bytes));
    } catch (const Error&) {
      ++refused;
    }
  };
  for (size_t size = 0; size < whole.size(); ++size) attempt(whole.substr(0, size));
  EXPECT_GT(refused, whole.size() * 9 / 10);
  std::mt19937 random(1);
  for (int round = 0; round < 1500; ++round) {
    std::string damaged = whole;
    for (int i = 0; i <= round % 3; ++i) damaged[random() % damaged.size()] = static_cast<char>(random());
    attempt(damaged);
  }
}

TEST_F(OnnxFile, DamageIsAnErrorAndNeverACrash) {
  expect_graceful(serialize_model(written(everything)),
                  [](const Bytes& bytes) { serialize_model(parse_model(bytes)); });
  write_npz({{"a", Tensor::vector(Ints{1, 2})}, {"b", Tensor::from_strings({1}, {"é"})}}, at("a.npz"));
  expect_graceful(std::string(as_text(map_file(at("a.npz")))), decode_npz);
}

}  // namespace
}  // namespace onnxfit
