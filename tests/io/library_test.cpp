#include <gtest/gtest.h>

#include "io/onnx_library.hpp"
#include "ir/schema.hpp"
#include "onnxfit/error.hpp"
#include "support/models.hpp"

namespace onnxfit {
namespace {

using test::written;

const Node& last_node(const Model& model) { return *model.graph->nodes().back(); }

TEST(Library, SymbolicSizesComeBackUnchanged) {
  const FileModel model = written("(float[n,?,4] x) => (y) { y = Transpose<perm=[1,2,0]>(x) }");
  Shape& shape = *model.graph->inputs()[0]->type.shape;
  shape[0] = (shape[0] * 2) + 1;
  EXPECT_TRUE(libonnx::infer_types(last_node(model))[0].shape == (Shape{shape[1], 4, shape[0]}));
}

TEST(Library, InferenceReadsSmallConstantsAndKeepsOmittedSlots) {
  const FileModel top = written("(float[n,9] x) => (v, i) <int64[1] k = {3}> { v, i = TopK(x, k) }");
  EXPECT_EQ(libonnx::infer_types(last_node(top))[1].text(), "int64[n,3]");

  const FileModel unique = written(R"((float[9] x) => (y, c) { y, "", "", c = Unique(x) })");
  const std::vector<Type> types = libonnx::infer_types(last_node(unique));
  ASSERT_EQ(types.size(), 4);
  EXPECT_EQ(types[1].dtype, DType::undefined);
  EXPECT_EQ(types[3].text(), "int64[?]");
}

TEST(Library, InferenceRefusesAnInvalidNodeButNotAnUnknownOperand) {
  EXPECT_THROW(libonnx::infer_types(last_node(written("(float[2,3] a, float[4,5] b) => (y) { y = MatMul(a, b) }"))),
               Error);
  const FileModel custom = written("(float[2] a) => (y) { t = com.microsoft.Gelu(a) y = Relu(t) }");
  EXPECT_EQ(libonnx::infer_types(last_node(custom))[0].dtype, DType::undefined);
}

TEST(Library, InfersOperatorsThatAreDeprecatedOrGiveNoTensor) {
  const FileModel trees = written("(float[n,2] x) => (y) { y = ai.onnx.ml.TreeEnsembleRegressor<n_targets=3>(x) }");
  EXPECT_EQ(libonnx::infer_types(last_node(trees))[0].text(), "float32[n,3]");
  const FileModel zip = written("(float[n,2] x) => (y) { y = ai.onnx.ml.ZipMap<classlabels_int64s=[0,1]>(x) }");
  EXPECT_FALSE(libonnx::infer_types(last_node(zip))[0].opaque.empty());
}

TEST(Library, FunctionBodiesComeWithDefaultsAndTheirOpset) {
  const auto fixed = libonnx::function_body(last_node(written("(float[2] x) => (y) { y = LeakyRelu(x) }")));
  ASSERT_TRUE(fixed);
  EXPECT_NE(fixed->attribute_defaults.find("alpha"), nullptr);

  const auto built = libonnx::function_body(last_node(written("(float[2,3] x) => (y) { y = LogSoftmax(x) }")));
  ASSERT_TRUE(built);
  EXPECT_EQ(built->opsets.at(0).version, 18);
  EXPECT_GT(built->body->node_count(), 3);

  EXPECT_FALSE(libonnx::function_body(last_node(written("(float[2] x) => (y) { y = Exp(x) }"))));
}

TEST(Library, ChecksAndConverts) {
  libonnx::check(written("(float[2,400] x, float[400,3] W) => (float[2,3] y) { y = MatMul(x, W) }"));
  EXPECT_THROW(libonnx::check(written("(float[2] x) => (float[3] y) { y = Relu(x) }")), Error);
  EXPECT_THROW(libonnx::parse_text("nonsense"), Error);

  const FileModel old =
      written(R"(<ir_version: 3, opset_import: ["" : 6]> (float[2] x) => (float[2] y) { y = Add(x, x) })");
  EXPECT_EQ(libonnx::convert_version(old, oldest_opset).opset(), oldest_opset);
}

}  // namespace
}  // namespace onnxfit
