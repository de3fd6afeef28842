#pragma once

#include <gtest/gtest.h>

#include <optional>

#include "rules/rules.hpp"
#include "runtime/isolated_session.hpp"

// What the tests of every rule's own examples share.
namespace onnxfit::test {

/// `Rule::fires`, or what its absence stands for.
Strings examples_of(const Rule& rule);
Node& last_root(const Rule& rule, const Model& model);
/// Rewrites the last root, unless the rule declines.
Attempt apply(const Rule& rule, const CanonicalModel& model);

/// ONNX Runtime's results for a file, from its own kernels. Nothing if it lacks one, or refuses the model or any of
/// the inputs, or crashes.
std::optional<std::vector<NamedTensors>> reference_results(const FileModel& model,
                                                           const std::vector<NamedTensors>& inputs);
/// Whether a model that `rule` rewrote gives these results, within the bound that the rule states.
testing::AssertionResult reproduces(const Rule& rule, const CanonicalModel& rewritten,
                                    const std::vector<NamedTensors>& inputs, const std::vector<NamedTensors>& expected);

/// `names` are separated by spaces.
bool is_listed(const Rule& rule, std::string_view names);
std::vector<const Rule*> every_rule();
std::string test_name(const testing::TestParamInfo<const Rule*>& info);

}  // namespace onnxfit::test
