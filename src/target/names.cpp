#include "target/names.hpp"

#include <set>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ir/schema.hpp"

namespace onnxfit {
namespace {

/// ONNX's operators, then those that only the model has.
std::vector<OpId> nameable_ops(const Model* model) {
  std::set<OpId> custom;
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
  std::vector<OpId> ops;
  for (const std::string_view name : standard_op_names) ops.push_back(OpId::intern(name));
  ops.insert(ops.end(), custom.begin(), custom.end());
  return ops;
}

std::string resolve_bare(std::string_view typed, const Model* model) {
  Strings types;
  Strings matches;
  for (const OpId op : nameable_ops(model)) {
    types.emplace_back(op.type());
    if (types.back() == typed) matches.push_back(op.name());
  }
  if (matches.size() == 1) return matches.front();
  if (!matches.empty()) fail("the operator {} is ambiguous: write one of {}", in_quotes(typed), quoted_list(matches));
  const std::string hint = did_you_mean(typed, types);
  fail("unknown operator {}{}", in_quotes(typed),
       hint.empty() ? "; a custom operator is written with its domain, as in com.microsoft:FusedConv" : hint);
}

/// Nothing lists a custom domain's operators, so only a near miss of the model's own is a mistake.
void check_custom(OpId op, const Model* model) {
  const std::string_view domain = op.domain();
  const bool standard_domain = domain.starts_with("ai.onnx.") && domain != "ai.onnx.contrib";
  if (!model && !standard_domain) return;
  Strings siblings;
  for (const OpId other : nameable_ops(model)) {
    if (other == op) return;
    if (other.domain() == domain) siblings.emplace_back(other.type());
  }
  const std::string hint = did_you_mean(op.type(), siblings);
  if (standard_domain || !hint.empty()) fail("unknown operator {}{}", in_quotes(op.name()), hint);
}

}  // namespace

std::string resolve_op(std::string_view typed, const Model* model) {
  OpId op = OpId::intern(typed);
  if (newest_schema(op)) return std::string(typed);
  if (typed.find(':') == std::string_view::npos) return resolve_bare(typed, model);
  if (op.domain().empty() || op.type().empty()) fail("unknown operator {}", in_quotes(typed));
  if (op.domain() == "ai.onnx") op = OpId::intern(op.type());
  if (!newest_schema(op)) check_custom(op, model);
  return op.name();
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
