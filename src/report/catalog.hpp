#pragma once

#include <span>
#include <string>

#include "report/style.hpp"
#include "rewrite/rule.hpp"
#include "target/target.hpp"

// Lists of what onnxfit knows: targets and rules.
namespace onnxfit {

std::string targets_text(std::span<const Target> targets, const Style& style);
std::string target_text(const Target& target, const Style& style);

std::string_view kind_name(Rule::Kind kind);
std::string rules_text(const Rules& rules, const Style& style);
/// docs/rules.md.
std::string rules_markdown(const Rules& rules);

}  // namespace onnxfit
