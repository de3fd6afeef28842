#include "rules/examples.hpp"

#include <algorithm>
#include <stdexcept>

#include "base/text.hpp"
#include "ops/opsets/export.hpp"
#include "rewrite/patch.hpp"
#include "support/compare.hpp"

namespace onnxfit::test {

Strings examples_of(const Rule& rule) {
  Strings examples(rule.fires.begin(), rule.fires.end());
  for (const OpId op : examples.empty() ? rule.roots.ops() : std::vector<OpId>())
    examples.push_back(fmt::format("(float[N,8] x) => (y) {{ y = {}(x) }}", op));
  return examples;
}

Node& last_root(const Rule& rule, const Model& model) {
  const std::vector<Node*> nodes = model.graph->nodes();
  const auto found = std::find_if(nodes.rbegin(), nodes.rend(), [&](const Node* n) { return n->is_any(rule.roots); });
  if (found == nodes.rend()) throw std::invalid_argument("the example has no root of its rule");
  return **found;
}

Attempt apply(const Rule& rule, const CanonicalModel& model) {
  Node& root = last_root(rule, model);
  Attempt result = attempt(rule, root);
  if (result.patch) commit(*result.patch, root, rule.name);
  model.graph->erase_dead_nodes();
  return result;
}

std::optional<std::vector<NamedTensors>> reference_results(const FileModel& model,
                                                           const std::vector<NamedTensors>& inputs) {
  static const std::shared_ptr<Worker> kept = thread_worker();
  try {
    const IsolatedSession session(model);
    // Then the session runs onnxfit's conversion of the model.
    if (session.converted_opset() != 0) return std::nullopt;
    std::vector<NamedTensors> results;
    for (const NamedTensors& tensors : inputs) results.push_back(session.run(tensors));
    return results;
  } catch (const Error&) {
    return std::nullopt;
  }
}

testing::AssertionResult reproduces(const Rule& rule, const CanonicalModel& rewritten,
                                    const std::vector<NamedTensors>& inputs,
                                    const std::vector<NamedTensors>& expected) {
  // ONNX Runtime computes small results of these to an absolute error. small_values_test.cpp measures their rules.
  const bool is_coarse = !rule.roots.is_all() && (rule.roots.contains("Elu") || rule.roots.contains("Sigmoid"));
  // The root of a square that has underflowed is off by this much, in the original too.
  constexpr double underflow = 0x1p-74;
  // ONNX Runtime computes float16 in float32, and leaves out roundings at will, so no rule is exact there.
  const auto has_16_bits = [](const auto& named) {
    return is_float(named.second.dtype()) && bit_width(named.second.dtype()) == 16;
  };
  const bool is_narrow =
      std::ranges::any_of(inputs.front(), has_16_bits) || std::ranges::any_of(expected.front(), has_16_bits);
  const Tolerance rounding{is_narrow ? 4e-3 : 2e-5, rule.absolute_error + (is_coarse ? 0x1p-22 : underflow)};
  const Tolerance tolerance = rule.accuracy == Accuracy::exact && !is_narrow ? Tolerance() : rounding;
  try {
    const IsolatedSession session(export_model(rewritten));
    for (size_t i = 0; i < inputs.size(); ++i) {
      testing::AssertionResult result = agree(expected[i], session.run(inputs[i]), tolerance);
      if (!result) return result << " in run " << i;
    }
    return testing::AssertionSuccess();
  } catch (const Error& error) {
    return testing::AssertionFailure() << error.what();
  }
}

bool is_listed(const Rule& rule, std::string_view names) {
  return std::ranges::count(split_text(names, " "), rule.name) > 0;
}

std::vector<const Rule*> every_rule() {
  std::vector<const Rule*> rules;
  for (const Rule& rule : all_rules()) rules.push_back(&rule);
  return rules;
}

std::string test_name(const testing::TestParamInfo<const Rule*>& info) {
  std::string name(info.param->name);
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace onnxfit::test
