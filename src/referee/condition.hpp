#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "referee/referee.hpp"
#include "referee/specimen.hpp"
#include "target/node_rules.hpp"

namespace onnxfit::referee {

struct Observation {
  Specimen specimen;
  Answer::Kind answer = Answer::Kind::accepts;
};

/// A test of one trait, in the profile language.
struct Clause {
  std::string trait;
  /// "==", "!=", "<", ">", "<=" or ">=". A trait that is a condition is compared with "true" or "false".
  std::string relation = "==";
  std::string value = "true";
  /// The trait may be `none`, which is neither less nor more than anything.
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

/// Explains refusals of one operator by the traits of its nodes.
class Explainer {
 public:
  Explainer(std::string op, Doubt doubt) : op_(std::move(op)), doubt_(doubt) {}

  /// The likeliest condition that extends `given`, holds for `refused`, and for no accepted observation
  /// that can be told from it. Explaining other refusals too makes a condition likelier.
  Condition explain(const Specimen& refused, std::span<const Observation> seen, Condition given = {});
  /// What cannot be decided holds, as it does in a profile.
  bool holds(const Condition& condition, const Specimen& specimen);

 private:
  struct Candidate;
  language::Datum read(const std::string& expression, const Specimen& specimen);
  std::vector<Candidate> candidates(const Specimen& refused, const std::vector<const Specimen*>& accepted);

  std::string op_;
  Doubt doubt_;
  /// Absent for an expression that this operator does not have.
  std::map<std::string, std::optional<Formula>> formulas_;
};

}  // namespace onnxfit::referee
