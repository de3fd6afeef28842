// Measures the rules for elementwise functions against ONNX Runtime, from 1e-30 to 1e30, element by element.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "ops/opsets/export.hpp"
#include "ops/opsets/import.hpp"
#include "rules/examples.hpp"
#include "runtime/session.hpp"
#include "support/models.hpp"

namespace onnxfit::test {
namespace {

constexpr OpSet functions =
    "Acos Acosh Asin Asinh Atan Atanh Celu Clip Cos Cosh Elu Erf Exp Gelu HardSigmoid HardSwish LeakyRelu Log "
    "LogSoftmax Max Min Mish Pow PRelu Reciprocal Relu Selu Shrink Sigmoid Sin Sinh Softmax Softplus Softsign Sqrt Tan "
    "Tanh ThresholdedRelu";
constexpr double result_error = 1e-5;
/// Near a zero or a pole of the function, rounding the operand does more than that.
constexpr double operand_error = 1e-6;

using Numbers = std::vector<double>;

/// Both signs of every magnitude, and more of them where the functions bend.
Numbers operands() {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> unit;
  Numbers all;
  for (int power = -30; power < 30; ++power) {
    for (int i = 0; i < (std::abs(power + 1) <= 2 ? 300 : 20); ++i)
      all.push_back(static_cast<float>((i % 2 == 0 ? 1 : -1) * std::pow(10.0, power + unit(random))));
  }
  return all;
}

Numbers evaluate(const FileModel& model, Numbers x, double factor = 1) {
  const Value& input = *model.graph->inputs().front();
  Ints dims;
  for (const Dim& size : input.type.shape.value_or(Shape())) dims.push_back(size.is_static() ? size.value() : 100);
  const auto batch = static_cast<size_t>(element_count(dims));
  for (double& element : x) element *= factor;
  x.resize(x.size() + batch, 1);
  const Session session(model, {.threads = 1});
  Numbers y;
  for (size_t i = 0; i + batch < x.size(); i += batch) {
    const Tensor part = Tensor::from_doubles(DType::float32, dims, std::span(x).subspan(i, batch));
    std::ranges::copy(session.run({{input.name, part}}).at("y").doubles(), std::back_inserter(y));
  }
  return y;
}

/// The largest error beyond a small relative one; nothing if the example is not a function of one float32 tensor.
std::optional<double> absolute_error(const Rule& rule, std::string_view example) {
  const CanonicalModel rewritten = imported(example);
  Node& root = *rewritten.graph->nodes().back();
  const std::vector<Value*>& inputs = rewritten.graph->inputs();
  if (!root.is_any(functions) || !root.is_any(rule.roots)) return std::nullopt;
  if (inputs.size() != 1 || inputs.front()->dtype() != DType::float32 || root.output()->name != "y")
    return std::nullopt;
  const bool is_sigmoid = root.op == "Sigmoid" && rewritten.graph->nodes().size() == 1;
  // ONNX defines Elu by Exp(x) - 1, and ONNX Runtime computes it so. Its two kernels for Exp differ in the last bit.
  // Likewise Gelu by 1 + Erf.
  const double own_error = root.op == "Elu"                  ? root.float_attr("alpha") * 0x1p-24
                           : rule.name == "gelu-via-sigmoid" ? 0x1p-20
                                                             : 0;
  commit(*attempt(rule, root).patch, root, rule.name);

  const FileModel original = written(example);
  const Numbers x = operands();
  Numbers want = evaluate(original, x);
  const Numbers below = evaluate(original, x, 1 - operand_error);
  const Numbers above = evaluate(original, x, 1 + operand_error);
  const Numbers got = evaluate(export_model(rewritten), x);
  double worst = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    // ONNX Runtime's own Sigmoid is 0 from -18 down.
    if (is_sigmoid) want[i] = 1 / (1 + std::exp(-x[i]));
    if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    const double change = is_sigmoid ? 0 : std::fmax(std::abs(above[i] - want[i]), std::abs(below[i] - want[i]));
    const double allowed = (result_error * std::abs(want[i])) + std::numeric_limits<float>::min() +
                           std::fmin(change, result_error * std::max(1.0, want[i] * want[i]));
    const double excess = std::abs(got[i] - want[i]) - allowed - own_error;
    worst = std::max(worst, std::isnan(excess) ? std::numeric_limits<double>::infinity() : excess);
  }
  return worst;
}

TEST(SmallValues, EveryRuleIsAsAccurateAsItsClassSays) {
  size_t measured = 0;
  for (const Rule& rule : all_rules()) {
    if (rule.kind != Rule::Kind::lowering || rule.accuracy == Accuracy::approximate) continue;
    EXPECT_EQ(rule.accuracy == Accuracy::absolute, rule.absolute_error > 0) << rule.name;
    for (const std::string& example : examples_of(rule)) {
      const std::optional<double> error = absolute_error(rule, example);
      if (!error) continue;
      ++measured;
      EXPECT_LE(*error, rule.absolute_error) << rule.name << " on " << example;
    }
  }
  EXPECT_GE(measured, 60);
}

TEST(SmallValues, AMislabelledRuleIsCaught) {
  for (const std::string_view name : {"tanh-via-sigmoid", "sigmoid-via-tanh", "softplus-via-exp", "atanh-via-log",
                                      "clip-via-shifted-hard-sigmoid", "extremum-via-shifted-relu"}) {
    const Rule& rule = *std::ranges::find(all_rules(), name, &Rule::name);
    EXPECT_GT(absolute_error(rule, examples_of(rule).front()), 1e-10) << name;
  }
}

}  // namespace
}  // namespace onnxfit::test
