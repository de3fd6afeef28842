#include "target/names.hpp"

#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "graph/schema.hpp"

namespace onnxfit {
namespace {

/// ONNX's operators, then those that only the model has.
Strings nameable_ops(const Model* model) {
  std::set<std::string> custom;
  const auto add_ops_of = [&](const Graph& graph) {
    for (const Node* node : graph.all_nodes()) {
      if (!newest_schema(node->op)) custom.insert(node->op);
    }
  };
  if (model) {
    add_ops_of(*model->graph);
    for (const Function& function : model->functions) {
      custom.insert(function.op);
      add_ops_of(*function.body);
    }
  }
  Strings ops = standard_op_names();
  ops.insert(ops.end(), custom.begin(), custom.end());
  return ops;
}

std::string resolve_bare(std::string_view typed, const Model* model) {
  const Strings ops = nameable_ops(model);
  Strings types;
  Strings matches;
  for (const std::string& op : ops) {
    types.emplace_back(op_type_of(op));
    if (types.back() == typed) matches.push_back(op);
  }
  if (matches.size() == 1) return matches.front();
  if (!matches.empty()) fail("the operator {} is ambiguous: write one of {}", in_quotes(typed), quoted_list(matches));
  const std::string hint = did_you_mean(typed, types);
  fail("unknown operator {}{}", in_quotes(typed),
       hint.empty() ? "; a custom operator is written with its domain, as in com.microsoft:FusedConv" : hint);
}

/// Nothing lists a custom domain's operators, so only a near miss of the model's own is a mistake.
void check_custom(const std::string& op, const Model* model) {
  const std::string_view domain = domain_of(op);
  const bool standard_domain = domain.starts_with("ai.onnx.") && domain != "ai.onnx.contrib";
  if (!model && !standard_domain) return;
  Strings siblings;
  for (const std::string& other : nameable_ops(model)) {
    if (other == op) return;
    if (domain_of(other) == domain) siblings.emplace_back(op_type_of(other));
  }
  const std::string hint = did_you_mean(op_type_of(op), siblings);
  if (standard_domain || !hint.empty()) fail("unknown operator {}{}", in_quotes(op), hint);
}

}  // namespace

std::string resolve_op(std::string_view typed, const Model* model) {
  if (newest_schema(typed)) return std::string(typed);
  if (typed.find(':') == std::string_view::npos) return resolve_bare(typed, model);
  if (domain_of(typed).empty() || op_type_of(typed).empty()) fail("unknown operator {}", in_quotes(typed));
  std::string op = domain_of(typed) == "ai.onnx" ? std::string(op_type_of(typed)) : std::string(typed);
  if (!newest_schema(op)) check_custom(op, model);
  return op;
}

DType resolve_dtype(std::string_view typed) {
  if (const std::optional<DType> type = parse_dtype(typed); type && *type != DType::undefined) return *type;
  Strings names;
  for (int number = 1; number <= static_cast<int>(DType::int2); ++number) {
    names.emplace_back(dtype_name(static_cast<DType>(number)));
  }
  fail("unknown type {}{}", in_quotes(typed), did_you_mean(typed, names));
}

}  // namespace onnxfit
