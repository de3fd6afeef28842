#include "confirm/condition.hpp"

#include <algorithm>
#include <bitset>
#include <cmath>
#include <set>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "confirm/features.hpp"

namespace onnxfit::confirm {
namespace {

using language::Datum;
using Kind = Datum::Kind;

constexpr size_t most_observations = 256;
using Members = std::bitset<most_observations>;

/// How a profile writes a value; nothing if it cannot.
std::optional<std::string> literal(const Datum& datum) {
  if (datum.kind == Kind::truth || (datum.kind == Kind::number && std::isfinite(datum.number))) {
    return datum_text(datum);
  }
  if (datum.kind == Kind::text) {
    const bool plain = datum.text == printable(datum.text) && datum.text.find('\'') == std::string_view::npos;
    return plain ? std::optional(fmt::format("'{}'", datum.text)) : std::nullopt;
  }
  if (datum.kind != Kind::list || datum.items.size() > 16) return std::nullopt;
  Strings items;
  for (const Datum& item : datum.items) {
    const std::optional<std::string> text = literal(item);
    if (!text) return std::nullopt;
    items.push_back(*text);
  }
  return "[" + join(items, ", ") + "]";
}

bool has_word(const std::string& text, std::string_view word) { return text.find(word) != std::string::npos; }

/// The opposite of an expression that is a condition.
std::string negation(std::string text) {
  if (has_word(text, " and ") || has_word(text, " or ")) return "not (" + text + ")";
  if (!text.ends_with(')')) {
    for (const auto& [from, to] : {std::pair(" == ", " != "), {" < ", " >= "}, {" in ", " not in "}}) {
      if (has_word(text, from)) return text.replace(text.find(from), std::string_view(from).size(), to);
    }
  }
  return "not " + text;
}

/// For explaining that many refusals. A probe's have many causes, while a fit's are experiments on one.
double credit(size_t refusals, Doubt doubt) {
  const auto count = static_cast<double>(refusals);
  return doubt == Doubt::refuses ? 0.5 * std::log2(std::max(count, 1.0)) : 0.4 * std::min(count, 12.0);
}

}  // namespace

std::string Clause::text() const {
  if (value == "true") return has_word(feature, " or ") ? "(" + feature + ")" : feature;
  return value == "false" ? negation(feature) : fmt::format("{} {} {}", feature, relation, value);
}

std::string Clause::opposite() const {
  if (value == "true" || value == "false") return value == "true" ? negation(feature) : feature;
  const Strings relations = {"==", "!=", "<", ">=", ">", "<="};
  const auto index = static_cast<size_t>(std::ranges::find(relations, relation) - relations.begin());
  if (may_be_absent && index > 1) return "not (" + text() + ")";
  return fmt::format("{} {} {}", feature, relations[index ^ 1U], value);
}

std::string condition_text(std::span<const Clause> condition) {
  Strings parts;
  for (const Clause& clause : condition) parts.push_back(clause.text());
  return join(parts, " and ");
}

struct Explainer::Candidate {
  Clause clause;
  double weight = 0;
  /// The observations that it holds for.
  Members accepted;
  Members refused;
};

Datum Explainer::read(const std::string& expression, const TestCase& test_case) {
  const auto [entry, is_new] = formulas_.try_emplace(expression);
  std::optional<Formula>& formula = entry->second;
  if (is_new) formula.emplace(expression, "", op_.name(), language::Sort{});
  if (!formula) return {};
  try {
    return language::evaluate(formula->compiled({}), *test_case.node, test_case.opset);
  } catch (const Error&) {
    formula.reset();
    return {};
  }
}

bool Explainer::holds(const Condition& condition, const TestCase& test_case) {
  return std::ranges::none_of(condition,
                              [&](const Clause& clause) { return read(clause.text(), test_case).truth() == false; });
}

std::vector<Explainer::Candidate> Explainer::candidates(const TestCase& refused,
                                                        const std::vector<const TestCase*>& accepted) {
  std::vector<Candidate> found;
  for (const Feature& feature : features_of(*refused.node)) {
    const Datum own = read(feature.expression, refused);
    const std::optional<std::string> value = literal(own);
    if (!value) continue;
    const auto add = [&](const char* relation, const std::string& bound, double extra) {
      if (feature.expression == highest_rank && *relation != '>') return;
      found.push_back({{feature.expression, relation, bound, feature.may_be_absent}, feature.weight + extra});
    };
    add("==", *value, feature.is_size ? 0.25 : 0);

    std::optional<double> below;
    std::optional<double> above;
    std::set<std::string> others;
    for (const TestCase* test_case : accepted) {
      const Datum other = read(feature.expression, *test_case);
      others.insert(literal(other).value_or(*value));
      if (own.kind != Kind::number || other.kind != Kind::number || !std::isfinite(other.number)) continue;
      if (other.number < own.number) below = std::max(other.number, below.value_or(other.number));
      if (other.number > own.number) above = std::min(other.number, above.value_or(other.number));
    }
    const bool wary = doubt_ == Doubt::refuses;
    const bool is_switch = own.kind == Kind::number && (own.number == 1 ? below == 0 : own.number == 0 && above == 1);
    const double breadth = wary && !is_switch ? -0.02 : 0.1;
    if (own.kind != Kind::truth && others.size() == 1 && !others.contains(*value)) {
      add("!=", *others.begin(), feature.is_size ? 0.3 : breadth + (wary ? -0.01 : 0.3));
    }
    const double extra = feature.is_size ? 0 : breadth;
    // Opsets are tried at the newest of each signature, and so speak for those just before them.
    const bool is_opset = feature.expression == "opset";
    if (below && (wary || is_opset)) add(">", datum_text(language::from_number(*below)), extra);
    if (below && !wary && !is_opset) add(">=", *value, extra);
    if (above && wary && !is_opset) add("<", datum_text(language::from_number(*above)), extra);
    if (above && (!wary || is_opset)) add("<=", *value, extra);
  }
  return found;
}

Condition Explainer::explain(const TestCase& refused, std::span<const Observation> seen, Condition given) {
  std::vector<const TestCase*> accepted;
  std::vector<const TestCase*> also_refused;
  // The latest are the experiments on this refusal.
  for (size_t i = seen.size(); i-- > 0;) {
    auto& group = seen[i].answer == Answer::Kind::accepts ? accepted : also_refused;
    if (group.size() < most_observations && holds(given, seen[i].test_case)) group.push_back(&seen[i].test_case);
  }
  std::vector<Candidate> options = candidates(refused, accepted);
  Members inseparable = Members().set();
  for (Candidate& option : options) {
    const Condition alone = {option.clause};
    for (size_t i = 0; i < accepted.size(); ++i) option.accepted[i] = holds(alone, *accepted[i]);
    for (size_t i = 0; i < also_refused.size(); ++i) option.refused[i] = holds(alone, *also_refused[i]);
    inseparable &= option.accepted;
  }
  Members open;
  for (Candidate& option : options) option.accepted &= ~inseparable;
  for (size_t i = 0; i < accepted.size(); ++i) open[i] = !inseparable[i];
  std::erase_if(options, [&](const Candidate& option) { return option.accepted == open; });

  // Up to three clauses at a time: those that leave the fewest accepted, then the likeliest.
  while (open.any() && !options.empty()) {
    std::pair<size_t, double> best = {open.count(), 0};
    std::vector<size_t> best_choice;
    std::vector<size_t> choice;
    const auto search = [&](const auto& self, size_t first, const Members& left, const Members& explained,
                            double weight) -> void {
      for (size_t i = first; i < options.size(); ++i) {
        const Members still = left & options[i].accepted;
        const bool stands_alone = choice.empty() && still.none() && given.empty();
        if (still == left || (options[i].clause.feature == highest_rank && !stands_alone)) continue;
        const Members covered = explained & options[i].refused;
        const double total = weight + options[i].weight;
        const std::pair score(still.count(), total - credit(covered.count(), doubt_));
        choice.push_back(i);
        if (score < best) std::tie(best, best_choice) = std::pair(score, choice);
        if (still.any() && choice.size() < 3) self(self, i + 1, still, covered, total);
        choice.pop_back();
      }
    };
    search(search, 0, open, Members().set(), 0);
    if (best_choice.empty()) break;
    for (const size_t i : best_choice) {
      given.push_back(options[i].clause);
      open &= options[i].accepted;
    }
  }
  return given;
}

}  // namespace onnxfit::confirm
