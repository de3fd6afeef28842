#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "target/vocabulary.hpp"

// The expressions of a profile: a small part of Python's syntax, over one node.
namespace onnxfit::language {

struct Expression {
  enum class Kind : uint8_t {
    // As parsed.
    none,
    truth,
    number,
    text,
    list,
    name,
    /// operands[0].text
    member,
    /// text(operands[0])
    call,
    index,
    /// operands[0][operands[1]:operands[2]], where an omitted bound is `none`.
    slice,
    /// operands[1] for text in operands[0] if operands[2]
    comprehension,
    /// operands[0] if operands[1] else operands[2]
    choice,
    all_of,
    any_of,
    negation,
    /// The operator is `text`.
    comparison,
    arithmetic,
    // What `resolve` makes of a name or a member. Without an operand, the node is the one being judged.
    variable,
    input,
    output,
    node_term,
    tensor_term,
    attribute,
  };

  Kind kind = Kind::none;
  std::string text;
  double number = 0;
  /// The slot of an operand, the depth of a variable, or the place of a term or function in its table.
  size_t index = 0;
  std::vector<Expression> operands;
  /// As the profile spells it, for a name and the members and indices that follow one.
  std::string spelling;
  int height = 1;
};

using Parameters = std::map<std::string, Expression, std::less<>>;

/// Throws `Error`, with the column, for bad syntax or nesting past `limits::nesting`.
Expression parse_expression(std::string_view source);

/// Binds the names to what `op` has, or to what every operator has if it is empty, and checks that
/// the result is of the `wanted` sort. Throws `Error` with a suggestion.
void resolve(Expression& expression, std::string_view op, const Parameters& parameters, Sort wanted);

/// The value of a resolved expression. `found` collects "term = value" for the terms that it reads.
Datum evaluate(const Expression& expression, const Node& node, int opset, Strings* found = nullptr);

}  // namespace onnxfit::language
