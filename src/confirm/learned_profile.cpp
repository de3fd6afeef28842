#include "confirm/learned_profile.hpp"

#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

#include "base/text.hpp"
#include "confirm/features.hpp"
#include "ir/schema.hpp"

namespace onnxfit::confirm {
namespace {

std::string spelled(OpId op) {
  return printable(newest_schema(op) || !op.domain().empty() ? op.name() : "ai.onnx:" + op.name());
}

std::string in_words(const Condition& condition) {
  Strings parts;
  for (Clause clause : condition) {
    if (clause.feature == highest_rank) clause.feature = "a rank";
    parts.push_back(clause.feature == all_static && clause.value == "false" ? "a size is dynamic" : clause.text());
  }
  return join(parts, " and ");
}

Settings requirement(std::span<const Clause> when, const std::string& key, std::string text) {
  Settings fields{{key, std::move(text)}};
  if (!when.empty()) fields["when"] = condition_text(when);
  return fields;
}

toml::table to_toml(const Settings& settings);
const auto& to_toml(const auto& plain) { return plain; }

template <typename Item>
toml::array to_toml(const std::vector<Item>& items) {
  toml::array array;
  for (const Item& item : items) array.push_back(to_toml(item));
  return array;
}

toml::table to_toml(const Settings& settings) {
  toml::table table;
  for (const auto& [key, setting] : settings) {
    std::visit([&](const auto& value) { table.insert(key, to_toml(value)); }, setting);
  }
  return table;
}

}  // namespace

std::string Constraint::text() const {
  const std::string subject = op ? printable(op.name()) : "any operator";
  return condition.empty() ? subject : subject + " when " + in_words(condition);
}

bool LearnedProfile::add_as_limit(OpId op, const Clause& clause) {
  if (clause.feature == all_static && clause.value == "false") {
    set_limit(op, "static_shapes", true);
    return true;
  }
  const bool is_rank = clause.feature == highest_rank;
  const bool from_above = clause.relation.starts_with('>');
  if (!(is_rank && from_above) && !(clause.feature == "opset" && (from_above || clause.relation.starts_with('<')))) {
    return false;
  }
  int bound = std::stoi(clause.value);
  if (clause.relation.ends_with('=')) bound += from_above ? -1 : 1;
  if (from_above && bound < (is_rank ? 1 : oldest_opset)) return false;
  const std::string key = is_rank ? "max_rank" : from_above ? "max_opset" : "min_opset";
  if (const auto old = tables_[op].limits.find(key); old != tables_[op].limits.end()) {
    bound = from_above ? std::min(bound, std::get<int>(old->second)) : std::max(bound, std::get<int>(old->second));
  }
  set_limit(op, key, bound);
  return true;
}

void LearnedProfile::add(const Constraint& constraint) {
  const Condition& condition = constraint.condition;
  if (condition.size() == 1 && add_as_limit(constraint.op, condition.front())) return;
  if (constraint.kind != Constraint::Kind::refused) {
    // The rewriter parts a node from its producer only where a profile says that it differs.
    const bool differs = constraint.kind == Constraint::Kind::differs;
    const char* why = differs ? "the command computes something else" : "the command refuses it after this producer";
    tables_[constraint.op].differs.push_back(requirement(condition, "why", why));
  } else if (condition.empty()) {
    denied_.insert(constraint.op);
  } else {
    const auto when = std::span(condition).first(condition.size() - 1);
    tables_[constraint.op].require.push_back(requirement(when, "that", condition.back().opposite()));
  }
}

std::string LearnedProfile::toml(Settings heading) const {
  const auto written = [](const Table& table) {
    toml::table keys = to_toml(table.limits);
    if (!table.require.empty()) keys.insert("require", to_toml(table.require));
    if (!table.differs.empty()) keys.insert("differs", to_toml(table.differs));
    return keys;
  };
  const auto list = [&](const std::string& key) -> Strings& {
    return std::get<Strings>(heading.try_emplace(key, Strings()).first->second);
  };
  toml::table ops;
  for (const auto& [op, table] : tables_) {
    if (!op || denied_.contains(op)) continue;
    Strings alike;
    for (const auto& [other, same] : tables_) {
      if (other && !denied_.contains(other) && same == table) alike.push_back(spelled(other));
    }
    if (table == Table()) list("allow").push_back(spelled(op));
    if (table != Table()) ops.insert(join(alike, " "), written(table));
  }
  for (const OpId op : denied_) list("deny").push_back(spelled(op));

  toml::table file = to_toml(heading);
  if (tables_.contains({})) file.insert("limits", written(tables_.at({})));
  if (!ops.empty()) file.insert("ops", std::move(ops));
  std::ostringstream text;
  text << toml::toml_formatter(file,
                               toml::format_flags::allow_unicode_strings | toml::format_flags::indent_array_elements)
       << '\n';
  return text.str();
}

}  // namespace onnxfit::confirm
