#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "confirm/condition.hpp"
#include "confirm/external_compiler.hpp"

namespace onnxfit::confirm {

/// What a command has accepted and refused so far, node by node.
class Observations {
 public:
  /// `samples` is the user's data.
  Observations(ExternalCompiler& compiler, NamedTensors samples) : compiler_(&compiler), samples_(std::move(samples)) {}

  /// An acceptance speaks for all of the test case's nodes, and a refusal only for a single one.
  Answer ask(const TestCase& test_case);

  [[nodiscard]] bool has_accepted_like(const Node& node) const;
  [[nodiscard]] bool has_accepted(const std::function<bool(const Node&)>& test) const;
  [[nodiscard]] const std::vector<Observation>& on(OpId op) { return seen_[op]; }

 private:
  ExternalCompiler* compiler_;
  NamedTensors samples_;
  std::map<OpId, std::vector<Observation>> seen_;
  std::set<std::string> recorded_;
  std::set<std::string> accepted_keys_;
};

}  // namespace onnxfit::confirm
