#include "target/expression.hpp"

#include <fmt/format.h>

#include <random>

#include "profiles.hpp"

namespace onnxfit::test {
namespace {

using Pairs = std::vector<std::pair<std::string, std::string>>;

constexpr std::string_view conv = R"((float[N,4,9,9] x, float[6,2,3,3] W) => (z) {
  r = Relu(x)
  y = Conv<group = 2, strides = [2, 1], auto_pad = "SAME_UPPER">(r, W)
  z = LeakyRelu<alpha = 0.1>(y) })";

std::string value_on(const Model& model, const std::string& source) {
  const Node& node = *value(model, "y").producer();
  language::Expression expression = language::parse_expression(source);
  language::resolve(expression, node.op.name(), {}, {});
  return language::datum_text(language::evaluate(expression, node, 17));
}

void expect_values(std::string_view graph, const Pairs& pairs) {
  const CanonicalModel model = imported(graph);
  for (const auto& [source, expected] : pairs) EXPECT_EQ(value_on(model, source), expected) << source;
}

TEST(Expression, FollowsPython) {
  expect_values(conv, {{"1 + 2 * 3 - -1", "8"},
                       {"[7 // 2, -7 // 2, -7 % 3, 1 / 4, 10 - 3 - 2]", "[3,-4,2,0.25,5]"},
                       {"not 1 > 2 and 3 in [3] or false", "true"},
                       {"[1 < 2 < 2, 1 < 2 <= 2, 3 > 2 >= 2, 1 not in [1]]", "[false,true,true,false]"},
                       {"1 if false else 2 if true else 3", "2"},
                       {"[[1, 2, 3][-1], [1, 2, 3][3]]", "[3,none]"},
                       {"[[1, 2, 3][1:], [1, 2, 3][:-1], [1, 2, 3][2:1]]", "[[2,3],[1,2],[]]"},
                       {"[i * i for i in range(5) if i % 2 == 0]", "[0,4,16]"},
                       {"[[a + b for b in [1, 2]] for a in [10, 20]]", "[[11,12],[21,22]]"},
                       {"[sum([1, 2]), product([2, 3]), min([4, 2]), max([4, 2]), len([])]", "[3,6,2,4,0]"},
                       {"[count(s > 1 for s in [1, 2, 3]), abs(-2), round(1.6)]", "[2,2,2]"},
                       {"[all([]), any([]), same([1, 1]), same([1, 2])]", "[true,false,true,false]"}});
}

TEST(Expression, ReadsTheNode) {
  expect_values(conv, {{"[kernel, strides, dilations, pads]", "[[3,3],[2,1],[1,1],[1,1,1,1]]"},
                       {"[op, opset, since, group, auto_pad]", "[Conv,17,11,2,SAME_UPPER]"},
                       {"[W.shape, W.size, W.rank, W.dtype]", "[[6,2,3,3],108,4,float32]"},
                       {"[W.constant, X.constant, W.static, X.static]", "[true,false,true,false]"},
                       {"['group' in attributes, 'pads' in attributes]", "[true,false]"},
                       {"[X.producer.op, X.graph_input, X.producer.input.graph_input]", "[Relu,false,true]"},
                       {"[n.alpha == 0.1 and n.output.graph_output for n in Y.consumers]", "[true]"},
                       {"[X.producer.kernel, X.producer.input.producer.op]", "[none,none]"}});
}

TEST(Expression, AnOmittedOperandIsNoneYetConstant) {
  expect_values(conv, {{"[has(B), B.constant, B.used, B.rank, B.shape[0]]", "[false,true,false,none,none]"},
                       {"[B.rank < 1, B.rank >= 1, B.rank + 1 == 2, len(inputs)]", "[false,false,false,2]"}});
}

TEST(Expression, DynamicSizesAreUnknownUnlessProvable) {
  expect_values(conv, {{"X.shape[0] == 1", "unknown"},
                       {"not X.shape[0] == 1", "unknown"},
                       {"X.shape[0] <= 8 and true", "unknown"},
                       {"X.shape[0] <= 8 and false", "false"},
                       {"X.shape[0] <= 8 or true", "true"},
                       {"[X.shape[0] == Y.shape[0], X.shape[0] >= 1, X.shape[0] == 0]", "[true,true,false]"},
                       {"[X.shape == Y.shape, known(X.shape), known(X.shape[1:])]", "[false,false,true]"},
                       {"[max(X.shape), X.value, 1 / 0]", "[unknown,unknown,unknown]"}});
}

TEST(Expression, SeesQuantizers) {
  expect_values(R"((uint8[1,4] x) => (q) <float s = {0.5}, uint8 z = {3}, int8[4] w = {1, 2, 3, 4}> {
                     a = DequantizeLinear(x, s, z)  b = DequantizeLinear(w, s)  y = Add(a, b)
                     q = QuantizeLinear(y, s, z) })",
                {{"[in_qdq_group, A.weight, B.weight, B.constant]", "[true,false,true,false]"},
                 {"[A.quantized.dtype, B.quantized.values, C.quantized.dtype]", "[uint8,[1,2,3,4],uint8]"},
                 {"[C.scale.value, A.zero_point.value, B.zero_point]", "[0.5,3,none]"},
                 {"[A.qdq_low, C.qdq_high, B.qdq_low, A.quantized.qdq_low]", "[-1.5,126,-64,none]"}});
}

TEST(Expression, SeesNeighboursThroughQuantizers) {
  const CanonicalModel model = imported(R"((float[4] x) => (y, n) <float s = {0.5}> {
      t = Tanh(x)  q = QuantizeLinear(t, s)  a = DequantizeLinear(q, s)  y = Relu(a)  n = Neg(t) })");
  const auto holds = [&](std::string_view op, std::string_view condition) {
    const Target target = target_of(fmt::format("[ops.{}]\nrequire = [\"{}\"]", op, condition));
    const std::vector<Node*> nodes = model.graph->nodes();
    return target.check(**std::ranges::find(nodes, op, [](Node* node) { return node->op.type(); }), 21).legal();
  };
  EXPECT_TRUE(holds("Relu", "input.qdq_producer.op == 'Tanh'"));
  EXPECT_FALSE(holds("Relu", "input.producer.op == 'Tanh'"));
  EXPECT_TRUE(holds("Neg", "input.qdq_producer.op == 'Tanh'"));
  EXPECT_TRUE(holds("Tanh", "[n.op for n in output.qdq_consumers] in [['Relu', 'Neg'], ['Neg', 'Relu']]"));
  EXPECT_TRUE(holds("Tanh", "not has(input.qdq_producer)"));
}

TEST(Expression, NamesItsMistakes) {
  const CanonicalModel model = imported(conv);
  for (const auto& [source, message] : Pairs{{"grop == 1", "Conv has no 'grop'; did you mean 'group'?"},
                                             {"X.rnak == 4", "did you mean 'rank'?"},
                                             {"mx(kernel) < 3", "did you mean 'max'?"},
                                             {"rank(X) == 4", "write input.rank"},
                                             {"perm == [0]", "Conv has no 'perm'"},
                                             {"X.dtype in ['flaot32']", "did you mean 'float32'?"},
                                             {"X.producer.op == 'Rellu'", "did you mean 'Relu'?"},
                                             {"X.producer.alpah == 1", "did you mean 'alpha'?"},
                                             {"kernel == 3", "'kernel' is a list of numbers, where a number"},
                                             {"not group", "where a condition is needed"},
                                             {"group = 1", "expected '==' at column 7"},
                                             {"max(1, 2)", "takes one argument"},
                                             {"(group", "expected ')' at column 7, found the end"},
                                             {"auto_pad == 'x", "never closed"},
                                             {"1e999", "within range"},
                                             {"", "expected a name or a value"},
                                             {std::string(5000, '('), "nests more than 32"},
                                             {std::string(5000, '-') + "1", "nests more than 32"}}) {
    EXPECT_TRUE(mentions(error_from([&] { value_on(model, source); }), message));
  }
}

TEST(Expression, EndlessLoopsEndAsUnknown) {
  expect_values(conv,
                {{"all(all(all(true for a in range(4096)) for b in range(4096)) for c in range(4096))", "unknown"}});
}

TEST(Expression, RandomTextIsEvaluatedOrRefused) {
  const Strings tokens = {"X",  "B", "pads", ".shape", ".producer", "[",   "]",    "(",    ")", ":",
                          "-1", "2", "==",   "<",      "in",        "not", "none", "max(", "+", "%"};
  const CanonicalModel model = imported(conv);
  std::mt19937 random(1);
  int evaluated = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::string source;
    for (size_t count = 1 + (random() % 6); count > 0; --count) source += tokens[random() % tokens.size()] + " ";
    evaluated += error_from([&] { value_on(model, source); }) == "no error" ? 1 : 0;
  }
  EXPECT_GT(evaluated, 100);
}

}  // namespace
}  // namespace onnxfit::test
