// Inference and constant evaluation against the node tests of the onnx package.
#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>

#include "io/files.hpp"
#include "io/onnx_file.hpp"
#include "io/tensor_reader.hpp"
#include "onnxfit/error.hpp"
#include "ops/opsets/import.hpp"
#include "ops/ranges.hpp"

namespace onnxfit {
namespace {

enum class Inputs : uint8_t { constant, shaped, dynamic };

Tensor read_tensor(const std::filesystem::path& test, std::string_view kind, size_t index) {
  const Bytes file = map_file((test / "test_data_set_0" / fmt::format("{}_{}.pb", kind, index)).string());
  return TensorReader(file, std::nullopt).read(as_text(file)).elements;
}

struct Tally {
  int shapes = 0;
  int evaluated = 0;
};

void check_type(const Type& type, const Tensor& expected) {
  if (type.dtype != DType::undefined) EXPECT_EQ(dtype_name(type.dtype), dtype_name(expected.dtype()));
  if (!type.shape) return;
  ASSERT_EQ(std::ssize(*type.shape), expected.rank()) << type.text();
  for (size_t axis = 0; axis < type.shape->size(); ++axis) {
    EXPECT_FALSE(provably_different((*type.shape)[axis], expected.dims()[axis]))
        << type.text() << " for " << shape_text(to_shape(expected.dims()));
  }
}

void check_elements(const Value& value, const Tensor& expected) {
  const std::vector<double> wanted = expected.doubles();
  const std::vector<double> computed = value.known ? value.known->doubles() : wanted;
  ASSERT_EQ(computed.size(), wanted.size());
  const double rounding = !is_float(expected.dtype()) ? 0 : bit_width(expected.dtype()) == 16 ? 1e-2 : 1e-5;
  const SpecialValues special = special_values_of(value);
  for (size_t i = 0; i < wanted.size(); ++i) {
    const double x = wanted[i];
    if (std::isnan(x)) {
      ASSERT_TRUE(std::isnan(computed[i]) && special.nan != Presence::never) << "NaN at " << i;
      continue;
    }
    ASSERT_TRUE(computed[i] == x || std::abs(computed[i] - x) <= rounding * (std::abs(x) + 1e-2))
        << computed[i] << " for " << x;
    if (value.known) continue;
    ASSERT_TRUE(value.range.low <= x && x <= value.range.high) << x << " is outside the range";
    ASSERT_TRUE(!value.range.whole || x == std::floor(x)) << x << " is not whole";
    ASSERT_TRUE(!std::isinf(x) || special.infinity != Presence::never) << "infinity at " << i;
  }
}

void check(const std::filesystem::path& test, Inputs inputs, Tally& tally) {
  const FileModel model = read_model((test / "model.onnx").string());
  Graph& graph = *model.graph;
  const std::vector<Value*> fed = graph.inputs();
  for (size_t i = 0; i < fed.size(); ++i) {
    if (!fed[i]->type.opaque.empty()) continue;
    if (inputs == Inputs::constant) graph.bind_input(*fed[i], read_tensor(test, "input", i));
    // Lists of axes and sizes stay known, or nothing would be inferred.
    if (inputs == Inputs::dynamic && i > 0 && is_integer(fed[i]->dtype())) {
      graph.bind_input(*fed[i], read_tensor(test, "input", i));
    } else if (inputs == Inputs::dynamic && fed[i]->type.shape) {
      for (Dim& size : *fed[i]->type.shape) size = Dim::unknown();
    }
  }
  for (Value* output : graph.outputs()) {
    if (output->producer() && output->type.opaque.empty()) output->type = {};
  }
  const CanonicalModel imported = import_model(model);
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const Value& output = *imported.graph->outputs()[i];
    if (!graph.outputs()[i]->type.opaque.empty()) continue;
    const Tensor expected = read_tensor(test, "output", i);
    check_type(output.type, expected);
    if (is_arithmetic(expected.dtype())) check_elements(output, expected);
    tally.shapes += output.dims() ? 1 : 0;
    tally.evaluated += output.known ? 1 : 0;
  }
}

Tally check_all(Inputs inputs) {
  Tally tally;
  for (const auto& test : std::filesystem::directory_iterator(ONNX_NODE_TESTS)) {
    const std::string name = test.path().filename().string();
    SCOPED_TRACE(name);
    // Function bodies have operators of their own tests, and would take most of the time.
    if (inputs != Inputs::constant && name.find("_expanded") != std::string::npos) continue;
    EXPECT_NO_THROW(check(test.path(), inputs, tally));
  }
  return tally;
}

TEST(NodeTests, ConstantsEvaluateToTheExpectedOutputs) { EXPECT_GT(check_all(Inputs::constant).evaluated, 500); }
TEST(NodeTests, StaticShapesGiveTheExpectedTypes) { EXPECT_GT(check_all(Inputs::shaped).shapes, 1000); }
TEST(NodeTests, DynamicShapesContradictNoOutput) { EXPECT_GT(check_all(Inputs::dynamic).shapes, 50); }

}  // namespace
}  // namespace onnxfit
