#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "confirm/external_compiler.hpp"
#include "confirm/test_case.hpp"
#include "target/node_rules.hpp"

namespace onnxfit::confirm {

struct Observation {
  TestCase test_case;
  Answer::Kind answer = Answer::Kind::accepts;
};

/// A test of one feature, in the profile language.
struct Clause {
  std::string feature;
  /// "==", "!=", "<", ">", "<=" or ">=". A feature that is a condition is compared with "true" or "false".
  std::string relation = "==";
  std::string value = "true";
  /// The feature may be `none`, which is neither less nor more than anything.
  bool may_be_absent = false;

  [[nodiscard]] std::string text() const;
  /// The text that holds exactly where this does not.
  [[nodiscard]] std::string opposite() const;
};

/// All of its clauses hold. An empty one holds for every node.
using Condition = std::vector<Clause>;
std::string condition_text(std::span<const Clause> condition);

/// Where a bound goes when the values between an accepted and a refused one were never tried.
enum class Doubt : uint8_t { allows, refuses };

/// Explains refusals of one operator by the features of its nodes.
class Explainer {
 public:
  Explainer(OpId op, Doubt doubt) : op_(op), doubt_(doubt) {}

  /// The likeliest condition that extends `given`, holds for `refused`, and for no accepted observation
  /// that can be told from it. Explaining other refusals too makes a condition likelier.
  Condition explain(const TestCase& refused, std::span<const Observation> seen, Condition given = {});
  /// What cannot be decided holds, as it does in a profile.
  bool holds(const Condition& condition, const TestCase& test_case);

 private:
  struct Candidate;
  language::Datum read(const std::string& expression, const TestCase& test_case);
  std::vector<Candidate> candidates(const TestCase& refused, const std::vector<const TestCase*>& accepted);

  OpId op_;
  Doubt doubt_;
  /// Absent for an expression that this operator does not have.
  std::map<std::string, std::optional<Formula>> formulas_;
};

}  // namespace onnxfit::confirm
