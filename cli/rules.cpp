#include "rules/rules.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "commands.hpp"
#include "report/json.hpp"
#include "report/text.hpp"

namespace onnxfit::cli {
namespace {

/// A rule's name, and its operators with and without their domains.
Strings keywords(const Rule& rule) {
  Strings words = {std::string(rule.name)};
  for (const OpId op : rule.roots.ops()) words.insert(words.end(), {op.name(), std::string(op.type())});
  return words;
}

bool has_word(const Strings& words, const std::string& word) {
  return std::ranges::any_of(words, [&](const std::string& other) { return lower_case(other) == lower_case(word); });
}

Rules select_rules(const Words& wanted) {
  Strings known(standard_op_names.begin(), standard_op_names.end());
  Rules rules;
  for (const Rule& rule : all_rules()) {
    const Strings words = keywords(rule);
    known.insert(known.end(), words.begin(), words.end());
    if (std::ranges::any_of(wanted, [&](const std::string& word) { return has_word(words, word); }))
      rules.push_back(rule);
  }
  for (const std::string& word : wanted) {
    if (!has_word(known, word)) fail("there is no rule or operator {}{}", in_quotes(word), did_you_mean(word, known));
  }
  return rules;
}

}  // namespace

Status rules_command(const Arguments& arguments, Terminal& terminal) {
  const Rules rules = arguments.operands.empty() ? all_rules() : select_rules(arguments.operands);
  if (arguments.json) terminal.print_json(rules_json(rules));
  const std::string text = arguments.markdown ? rules_markdown(rules) : rules_text(rules, terminal.style());
  terminal.print(text.empty() ? "No rule is made for " + quoted_list(arguments.operands) + ".\n" : text);
  return yes;
}

}  // namespace onnxfit::cli
