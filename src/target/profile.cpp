#include "target/profile.hpp"

#include <array>
#include <cmath>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "target/node_rules.hpp"

namespace onnxfit {
namespace {

Strings describe(const OpRules& rules) {
  const Limits& limits = rules.limits;
  Strings lines;
  if (limits.dtypes) lines.push_back(dtypes_text(*limits.dtypes));
  if (limits.static_shapes) lines.emplace_back(*limits.static_shapes ? "static shapes" : "shapes may be dynamic");
  if (limits.max_rank) lines.push_back(fmt::format("rank at most {}", *limits.max_rank));
  if (rules.any_rank_when) lines.emplace_back("a higher rank within some patterns");
  if (limits.max_dimension) lines.push_back(fmt::format("no dimension above {}", *limits.max_dimension));
  if (limits.dynamic_batch) lines.emplace_back(*limits.dynamic_batch ? "the batch may be dynamic" : "a static batch");
  if (limits.empty_tensors == false) lines.emplace_back("no empty tensors");
  if (limits.bodies == false) lines.emplace_back("no control flow");
  for (const Requirement& requirement : rules.requirements) lines.push_back(requirement.why);
  return lines;
}

}  // namespace

std::string_view standing_name(Standing standing) {
  constexpr std::array<std::string_view, 5> names = {"tested", "source", "documents", "inferred", "unstated"};
  return names.at(static_cast<size_t>(standing));
}

std::string_view standing_text(Standing standing) {
  constexpr std::array<std::string_view, 5> texts = {"run against the real thing", "read from source",
                                                     "read from documents", "inferred from public sources",
                                                     "not stated"};
  return texts.at(static_cast<size_t>(standing));
}

bool Profile::allows_unlisted() const { return rules->unlisted_refusal.empty(); }

std::optional<int> Profile::first_static_axis() const {
  if (rules->shared.limits.static_shapes != true) return std::nullopt;
  bool open_batch = rules->shared.limits.dynamic_batch == true;
  for (const auto& [op, entry] : rules->ops) {
    if (entry.limits.static_shapes == false) return std::nullopt;
    open_batch |= entry.limits.dynamic_batch == true;
  }
  return open_batch ? 1 : 0;
}

std::vector<OperatorSummary> Profile::operators() const {
  std::vector<OperatorSummary> summaries;
  for (const auto& [op, entry] : rules->ops) {
    if (!entry.refusal.empty()) continue;
    Strings lines = describe(entry);
    if (entry.limits.min_opset) lines.push_back(fmt::format("opset {} or later", *entry.limits.min_opset));
    if (entry.limits.max_opset) lines.push_back(fmt::format("opset {} or earlier", *entry.limits.max_opset));
    summaries.push_back({op, std::move(lines)});
  }
  return summaries;
}

Strings Profile::denied_operators() const {
  Strings denied;
  for (const auto& [op, entry] : rules->ops) {
    if (!entry.refusal.empty()) denied.push_back(op);
  }
  return denied;
}

Strings Profile::limits() const { return describe(rules->shared); }

std::optional<int64_t> Profile::integer_parameter(std::string_view key) const {
  const auto parameter = rules->parameters.find(key);
  if (parameter == rules->parameters.end()) return std::nullopt;
  const double number = parameter->second.number;
  if (parameter->second.kind != language::Expression::Kind::number || std::abs(number) > 1e15 ||
      number != std::floor(number)) {
    fail("the parameter {} of the profile {} must be a whole number", in_quotes(key), in_quotes(name));
  }
  return static_cast<int64_t>(number);
}

}  // namespace onnxfit
