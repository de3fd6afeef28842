#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "referee/condition.hpp"
#include "referee/referee.hpp"

namespace onnxfit::referee {

/// What a command has accepted and refused so far, node by node.
class Evidence {
 public:
  /// `samples` is the user's data.
  Evidence(Referee& referee, NamedTensors samples) : referee_(&referee), samples_(std::move(samples)) {}

  /// An acceptance speaks for all of the specimen's nodes, and a refusal only for a lone one.
  Answer ask(const Specimen& specimen);

  [[nodiscard]] bool has_accepted_form(const Node& node) const;
  [[nodiscard]] bool has_accepted(const std::function<bool(const Node&)>& test) const;
  [[nodiscard]] const std::vector<Observation>& on(const std::string& op) { return seen_[op]; }

 private:
  Referee* referee_;
  NamedTensors samples_;
  std::map<std::string, std::vector<Observation>> seen_;
  std::set<std::string> recorded_;
  std::set<std::string> accepted_forms_;
};

}  // namespace onnxfit::referee
