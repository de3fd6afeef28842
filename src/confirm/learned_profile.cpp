#include "confirm/learned_profile.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "confirm/features.hpp"
#include "ir/schema.hpp"

namespace onnxfit::confirm {
namespace {

std::string spelled(OpId op) { return newest_schema(op) || !op.domain().empty() ? op.name() : "ai.onnx:" + op.name(); }

std::string in_words(const Condition& condition) {
  Strings parts;
  for (Clause clause : condition) {
    if (clause.feature == highest_rank) clause.feature = "a rank";
    parts.push_back(clause.feature == all_static && clause.value == "false" ? "a size is dynamic" : clause.text());
  }
  return join(parts, " and ");
}

std::string when_field(std::span<const Clause> condition) {
  return condition.empty() ? "" : fmt::format("when = {}, ", toml_string(condition_text(condition)));
}

std::string lines_of(std::string_view key, const Strings& items) {
  if (items.size() == 1) return fmt::format("{} = [{}]\n", key, items.front());
  return items.empty() ? "" : fmt::format("{} = [\n  {},\n]\n", key, join(items, ",\n  "));
}

}  // namespace

std::string Constraint::text() const {
  const std::string subject = op ? printable(op.name()) : "any operator";
  return condition.empty() ? subject : subject + " when " + in_words(condition);
}

void LearnedProfile::set_limit(OpId op, const std::string& key, std::string value) {
  tables_[op].limits[key] = std::move(value);
}

bool LearnedProfile::add_as_limit(OpId op, const Clause& clause) {
  if (clause.feature == all_static && clause.value == "false") {
    set_limit(op, "static_shapes", "true");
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
    bound = from_above ? std::min(bound, std::stoi(old->second)) : std::max(bound, std::stoi(old->second));
  }
  set_limit(op, key, std::to_string(bound));
  return true;
}

void LearnedProfile::add(const Constraint& constraint) {
  const Condition& condition = constraint.condition;
  if (condition.size() == 1 && add_as_limit(constraint.op, condition.front())) return;
  if (constraint.kind != Constraint::Kind::refused) {
    // The rewriter parts a node from its producer only where a profile says that it differs.
    const bool differs = constraint.kind == Constraint::Kind::differs;
    tables_[constraint.op].differs.push_back(
        fmt::format("{{ {}why = \"the command {}\" }}", when_field(condition),
                    differs ? "computes something else" : "refuses it after this producer"));
  } else if (condition.empty()) {
    denied_.insert(constraint.op);
  } else {
    const std::string when = when_field(std::span(condition).first(condition.size() - 1));
    const std::string that = toml_string(condition.back().opposite());
    tables_[constraint.op].require.push_back(when.empty() ? that : fmt::format("{{ {}that = {} }}", when, that));
  }
}

std::string LearnedProfile::Table::toml() const {
  std::string text;
  for (const auto& [key, value] : limits) text += fmt::format("{} = {}\n", key, value);
  return text + lines_of("require", require) + lines_of("differs", differs);
}

std::string LearnedProfile::toml() const {
  std::map<std::string, Strings> ops_by_text;
  for (const auto& [op, table] : tables_) {
    if (op && !denied_.contains(op)) ops_by_text[table.toml()].push_back(spelled(op));
  }
  Strings denied;
  for (OpId op : denied_) denied.push_back(spelled(op));

  std::string text;
  if (const auto plain = ops_by_text.extract("")) text += "\n" + toml_list("allow", plain.mapped());
  if (!denied.empty()) text += "\n" + toml_list("deny", denied);
  if (tables_.contains({})) text += "\n[limits]\n" + tables_.at({}).toml();
  std::map<std::string, std::string> sorted;
  for (const auto& [body, ops] : ops_by_text) sorted.emplace(join(ops, " "), body);
  for (const auto& [ops, body] : sorted) {
    const bool bare = std::ranges::all_of(ops, [](unsigned char letter) { return std::isalnum(letter) != 0; });
    text += fmt::format("\n[ops.{}]\n{}", bare ? ops : toml_string(ops), body);
  }
  return text;
}

std::string toml_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : printable(text)) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

std::string toml_list(std::string_view key, const Strings& texts) {
  constexpr size_t width = 110;
  Strings lines(1);
  for (const std::string& text : texts) {
    if (!lines.back().empty() && lines.back().size() + text.size() > width) lines.emplace_back();
    lines.back() += (lines.back().empty() ? "" : ", ") + toml_string(text);
  }
  return lines_of(key, lines);
}

}  // namespace onnxfit::confirm
