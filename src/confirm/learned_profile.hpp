#pragma once

#include <map>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "confirm/condition.hpp"

namespace onnxfit::confirm {

/// Nodes that the command does not take.
struct Constraint {
  /// Empty for every operator.
  OpId op;
  Condition condition;
  enum class Kind : uint8_t {
    refused,
    /// It takes them, but computes something else.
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

using Setting = std::variant<int, bool, std::string, Strings>;
using Settings = std::map<std::string, Setting>;

/// The operators' part of a profile that is being learned.
class LearnedProfile {
 public:
  void allow(OpId op) { tables_[op]; }
  /// The empty operator stands for [limits].
  void set_limit(OpId op, const std::string& key, Setting value) { tables_[op].limits[key] = std::move(value); }
  /// As a denial or a limit if it is one, since those tell the rewriter more than a requirement.
  void add(const Constraint& constraint);

  /// With `heading` as the top-level keys. Operators with the same conditions share a table.
  [[nodiscard]] std::string toml(Settings heading) const;

 private:
  struct Table {
    Settings limits;
    std::vector<Settings> require;
    std::vector<Settings> differs;

    bool operator==(const Table&) const = default;
  };

  bool add_as_limit(OpId op, const Clause& clause);

  std::set<OpId> denied_;
  std::map<OpId, Table> tables_;
};

}  // namespace onnxfit::confirm
