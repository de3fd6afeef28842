#include <algorithm>
#include <array>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ir/schema.hpp"
#include "target/expression.hpp"
#include "target/names.hpp"

namespace onnxfit::language {
namespace {

using Syntax = Expression::Kind;

std::string sort_text(Sort sort) {
  constexpr std::array<std::string_view, 8> nouns = {"value", "condition",     "number", "string",
                                                     "dtype", "operator name", "tensor", "node"};
  const std::string_view noun = nouns.at(static_cast<size_t>(sort.base));
  if (sort.depth > 0) return fmt::format("a list of {}s", sort.depth > 1 ? "list" : noun);
  return fmt::format("{} {}", sort.base == Base::op ? "an" : "a", noun);
}

bool is_textual(Base base) { return base == Base::text || base == Base::dtype || base == Base::op; }

bool compatible(Sort a, Sort b) {
  if (a.base == Base::any && b.base == Base::any) return true;
  if (a.base == Base::any) return b.depth >= a.depth;
  if (b.base == Base::any) return a.depth >= b.depth;
  return a.depth == b.depth && (a.base == b.base || (is_textual(a.base) && is_textual(b.base)));
}

Sort item_of(Sort list) { return {list.base, std::max(list.depth - 1, 0)}; }
Sort list_holding(Sort item) { return {item.base, item.depth + 1}; }

Sort sort_of(const Schema::AttributeSpec& spec) {
  using Syntax = Schema::AttributeSpec::Kind;
  if (spec.kind == Syntax::integer || spec.kind == Syntax::real) return number;
  if (spec.kind == Syntax::integers || spec.kind == Syntax::reals) return list_holding(number);
  if (spec.kind == Syntax::text || spec.kind == Syntax::texts) return {Base::text, spec.kind == Syntax::texts ? 1 : 0};
  return anything;
}

template <typename Table>
void add_names(const Table& table, Strings& names) {
  for (const auto& row : table) names.emplace_back(row.name);
}

/// Binds `expression` to the row of `table` that it names, if there is one.
template <typename Row>
const Row* look_up(Expression& expression, std::span<const Row> table, Syntax kind) {
  const auto row = std::ranges::find(table, expression.text, &Row::name);
  if (row == table.end()) return nullptr;
  expression.kind = kind;
  expression.index = row - table.begin();
  return &*row;
}

/// Strings compared with a dtype or an operator must spell one.
void check_spelling(Expression& expression, Base against) {
  if (expression.kind == Syntax::list) {
    for (Expression& item : expression.operands) check_spelling(item, against);
  } else if (expression.kind == Syntax::text && against == Base::dtype) {
    expression.text = dtype_name(resolve_dtype(expression.text));
  } else if (expression.kind == Syntax::text && against == Base::op) {
    expression.text = resolve_op(expression.text);
  }
}

class Resolver {
 public:
  Resolver(std::string_view op, const Parameters& parameters)
      : op_(OpId::intern(op)), schema_(newest_schema(op_)), parameters_(&parameters) {}

  Sort expect(Expression& expression, Sort wanted) {
    const Sort sort = resolve(expression);
    if (!compatible(sort, wanted)) {
      const std::string subject = expression.spelling.empty() ? "this" : in_quotes(expression.spelling);
      fail("{} is {}, where {} is needed", subject, sort_text(sort), sort_text(wanted));
    }
    return sort;
  }

 private:
  Sort resolve(Expression& e) {
    switch (e.kind) {
      case Syntax::truth:
        return truth;
      case Syntax::number:
        return number;
      case Syntax::text:
        return {Base::text};
      case Syntax::list:
        return list(e);
      case Syntax::name:
        return name(e);
      case Syntax::member:
        return member(e);
      case Syntax::call:
        return call(e);
      case Syntax::index:
      case Syntax::slice:
        return subscript(e);
      case Syntax::comprehension:
        return comprehension(e);
      case Syntax::choice:
        expect(e.operands[1], truth);
        return expect(e.operands[0], resolve(e.operands[2]));
      case Syntax::all_of:
      case Syntax::any_of:
      case Syntax::negation:
        return all_operands(e, truth);
      case Syntax::comparison:
        return comparison(e);
      case Syntax::arithmetic:
        return all_operands(e, number);
      default:
        return anything;
    }
  }

  Sort all_operands(Expression& e, Sort sort) {
    for (Expression& operand : e.operands) expect(operand, sort);
    return sort;
  }

  Sort list(Expression& e) {
    std::optional<Sort> common;
    for (Expression& item : e.operands) {
      const Sort sort = resolve(item);
      common = common.value_or(sort) == sort ? sort : anything;
    }
    return list_holding(common.value_or(anything));
  }

  Sort subscript(Expression& e) {
    const Sort sort = expect(e.operands[0], any_list);
    for (size_t i = 1; i < e.operands.size(); ++i) expect(e.operands[i], number);
    return e.kind == Syntax::index ? item_of(sort) : sort;
  }

  Sort comprehension(Expression& e) {
    variables_.emplace_back(e.text, item_of(expect(e.operands[0], any_list)));
    const Sort item = resolve(e.operands[1]);
    expect(e.operands[2], truth);
    variables_.pop_back();
    return list_holding(item);
  }

  Sort comparison(Expression& e) {
    if (e.text.starts_with('<') || e.text.starts_with('>')) {
      all_operands(e, number);
      return truth;
    }
    const Sort right = e.text == "in" ? item_of(expect(e.operands[1], any_list)) : resolve(e.operands[1]);
    const Sort left = expect(e.operands[0], right);
    check_spelling(e.operands[0], right.base);
    check_spelling(e.operands[1], left.base);
    return truth;
  }

  Sort call(Expression& e) {
    const Function* function = look_up(e, functions(), Syntax::call);
    if (!function) {
      if (look_up(e, tensor_terms(), Syntax::call)) fail("{0} is not a function; write input.{0}", e.text);
      Strings names;
      add_names(functions(), names);
      fail("there is no function {}{}", in_quotes(e.text), did_you_mean(e.text, names));
    }
    expect(e.operands[0], function->argument);
    return function->result;
  }

  Sort name(Expression& e) {
    for (size_t depth = variables_.size(); depth-- > 0;) {
      if (variables_[depth].first != e.text) continue;
      e.kind = Syntax::variable;
      e.index = depth;
      return variables_[depth].second;
    }
    if (const auto parameter = parameters_->find(e.text); parameter != parameters_->end()) {
      std::string spelling = std::move(e.spelling);
      e = parameter->second;
      e.spelling = std::move(spelling);
      return resolve(e);
    }
    const NodeTerm* term = look_up(e, node_terms(), Syntax::node_term);
    if (term && term->ops.contains(op_)) return term->sort;
    if (schema_ && (look_up(e, schema_->inputs, Syntax::input) || look_up(e, schema_->outputs, Syntax::output))) {
      return {Base::tensor};
    }
    e.kind = Syntax::attribute;
    if (const auto* spec = schema_ ? schema_->attribute(e.text) : nullptr) return sort_of(*spec);
    // Nothing says which attributes a custom operator has.
    if (!schema_ && op_) return anything;
    unknown_name(e.text);
  }

  [[noreturn]] void unknown_name(const std::string& typed) const {
    Strings own;
    if (schema_) {
      add_names(schema_->inputs, own);
      add_names(schema_->outputs, own);
      add_names(schema_->attributes, own);
    }
    Strings names = own;
    for (const NodeTerm& term : node_terms()) {
      if (term.ops.contains(op_)) names.emplace_back(term.name);
    }
    for (const auto& parameter : *parameters_) names.push_back(parameter.first);
    for (const auto& variable : variables_) names.push_back(variable.first);
    std::string hint = did_you_mean(typed, names);
    if (hint.empty()) hint = "; it has " + join(schema_ ? own : names, ", ");
    fail("{} has no {}{}", op_ ? op_.name() : "a node in general", in_quotes(typed), hint);
  }

  Sort member(Expression& e) {
    const Sort owner = resolve(e.operands[0]);
    if (owner == Sort{Base::node}) return member_of_neighbour(e);
    if (!compatible(owner, {Base::tensor})) fail("{} has no {}", sort_text(owner), in_quotes(e.text));
    if (const TensorTerm* term = look_up(e, tensor_terms(), Syntax::tensor_term)) return term->sort;
    Strings names;
    add_names(tensor_terms(), names);
    const std::string hint = did_you_mean(e.text, names);
    fail("a tensor has no {}{}", in_quotes(e.text), hint.empty() ? "; it has " + join(names, ", ") : hint);
  }

  /// A neighbour may be any operator, so any operator's attribute will do.
  static Sort member_of_neighbour(Expression& e) {
    if (const NodeTerm* term = look_up(e, node_terms(), Syntax::node_term)) return term->sort;
    e.kind = Syntax::attribute;
    if (std::ranges::any_of(all_schemas(), [&](const Schema& schema) { return schema.attribute(e.text); })) {
      return anything;
    }
    Strings names;
    add_names(node_terms(), names);
    for (const Schema& schema : all_schemas()) add_names(schema.attributes, names);
    fail("no node has {}{}", in_quotes(e.text), did_you_mean(e.text, names));
  }

  OpId op_;
  const Schema* schema_;
  const Parameters* parameters_;
  std::vector<std::pair<std::string, Sort>> variables_;
};

}  // namespace

void resolve(Expression& expression, std::string_view op, const Parameters& parameters, Sort wanted) {
  Resolver(op, parameters).expect(expression, wanted);
}

}  // namespace onnxfit::language
