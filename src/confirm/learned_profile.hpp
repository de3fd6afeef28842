#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "confirm/condition.hpp"

namespace onnxfit::confirm {

/// A form that the command does not take.
struct Constraint {
  /// Empty for every operator.
  OpId op;
  Condition condition;
  enum class Kind : uint8_t {
    refused,
    /// It takes the form, but computes something else.
    differs,
    /// It refuses the node after its producer, so a view may go between the two.
    too_close,
  } kind = Kind::refused;

  /// "Conv when max(dilations) >= 2".
  [[nodiscard]] std::string text() const;
};

inline Constraint::Kind kind_of(Answer::Kind answer) {
  return answer == Answer::Kind::differs ? Constraint::Kind::differs : Constraint::Kind::refused;
}

/// The operators' part of a profile that is being learned.
class LearnedProfile {
 public:
  void allow(OpId op) { tables_[op]; }
  /// `value` is TOML. The empty operator stands for [limits].
  void set_limit(OpId op, const std::string& key, std::string value);
  /// As a denial or a limit if it is one, since those tell the rewriter more than a requirement.
  void add(const Constraint& constraint);

  /// Operators with the same conditions share a table.
  [[nodiscard]] std::string toml() const;

 private:
  struct Table {
    std::map<std::string, std::string> limits;
    Strings require;
    Strings differs;

    [[nodiscard]] std::string toml() const;
  };

  bool add_as_limit(OpId op, const Clause& clause);

  std::set<OpId> denied_;
  std::map<OpId, Table> tables_;
};

std::string toml_string(std::string_view text);
/// `key = [...]` and a newline, on several lines if it is long.
std::string toml_list(std::string_view key, const Strings& texts);

}  // namespace onnxfit::confirm
