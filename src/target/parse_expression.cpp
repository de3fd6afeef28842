#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "target/expression.hpp"

namespace onnxfit::language {
namespace {

using Syntax = Expression::Kind;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word_character(char c) { return c == '_' || std::isalnum(static_cast<unsigned char>(c)) != 0; }

Expression literal(Syntax kind, double number = 0) { return {.kind = kind, .number = number}; }

/// Recursive descent, from the loosest binding to the tightest.
class Parser {
 public:
  explicit Parser(std::string_view source) : source_(source) { advance(); }

  Expression whole() {
    Expression result = choice();
    if (!token_.empty()) unexpected(token_ == "=" ? "'=='" : "an operator such as 'and', 'or' or '=='");
    return result;
  }

 private:
  [[nodiscard]] size_t token_length(std::string_view rest) const {
    if (rest.empty()) return 0;
    if (rest[0] == '\'' || rest[0] == '"') {
      const size_t close = rest.find(rest[0], 1);
      if (close == std::string_view::npos) fail("the quote at column {} is never closed", start_ + 1);
      return close + 1;
    }
    if (is_digit(rest[0])) {
      double ignored = 0;
      return std::from_chars(rest.data(), rest.data() + rest.size(), ignored).ptr - rest.data();
    }
    if (is_word_character(rest[0])) return std::ranges::find_if_not(rest, is_word_character) - rest.begin();
    for (const std::string_view pair : {"==", "!=", "<=", ">=", "//"}) {
      if (rest.starts_with(pair)) return 2;
    }
    return 1;
  }

  std::string_view advance() {
    previous_end_ = start_ + token_.size();
    start_ = std::min(source_.find_first_not_of(" \t\r\n", previous_end_), source_.size());
    return std::exchange(token_, source_.substr(start_, token_length(source_.substr(start_))));
  }

  bool accept(std::string_view token) {
    if (token_ != token) return false;
    advance();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) unexpected(in_quotes(token));
  }

  [[noreturn]] void unexpected(std::string_view wanted) const {
    fail("expected {} at column {}, found {}", wanted, start_ + 1, token_.empty() ? "the end" : in_quotes(token_));
  }

  [[nodiscard]] bool at_any(std::initializer_list<std::string_view> tokens) const {
    return std::ranges::find(tokens, token_) != tokens.end();
  }

  std::string word() {
    if (token_.empty() || !is_word_character(token_[0]) || is_digit(token_[0]) ||
        at_any({"and", "or", "not", "in", "if", "else", "for"})) {
      unexpected("a name or a value");
    }
    return std::string(advance());
  }

  static void check_nesting(int depth) {
    if (depth > limits::nesting) fail("it nests more than {} deep", limits::nesting);
  }

  static Expression make(Syntax kind, std::vector<Expression> operands, std::string_view text = {}) {
    Expression result{.kind = kind, .text = std::string(text), .operands = std::move(operands)};
    for (const Expression& operand : result.operands) result.height = std::max(result.height, operand.height + 1);
    check_nesting(result.height);
    return result;
  }

  Expression deeper(Expression (Parser::*part)()) {
    check_nesting(++depth_);
    Expression result = (this->*part)();
    --depth_;
    return result;
  }

  Expression choice() {
    Expression first = disjunction();
    if (!accept("if")) return first;
    const Expression condition = disjunction();
    expect("else");
    return make(Syntax::choice, {first, condition, deeper(&Parser::choice)});
  }

  Expression series(Syntax kind, std::string_view separator, Expression (Parser::*part)()) {
    std::vector<Expression> parts;
    do {
      parts.push_back((this->*part)());
    } while (accept(separator));
    return parts.size() == 1 ? std::move(parts.front()) : make(kind, std::move(parts));
  }

  Expression disjunction() { return series(Syntax::any_of, "or", &Parser::conjunction); }
  Expression conjunction() { return series(Syntax::all_of, "and", &Parser::negation); }

  Expression negation() {
    if (!accept("not")) return comparisons();
    return make(Syntax::negation, {deeper(&Parser::negation)});
  }

  /// a < b < c means a < b and b < c.
  Expression comparisons() {
    Expression left = sum();
    std::vector<Expression> links;
    while (at_any({"==", "!=", "<", "<=", ">", ">=", "in", "not"})) {
      const bool negate = accept("not");
      if (negate && token_ != "in") unexpected("'in'");
      const std::string_view comparator = advance();
      Expression right = sum();
      if (!links.empty() && left.height > 6) fail("the middle of a chained comparison is too intricate; use 'and'");
      Expression link = make(Syntax::comparison, {left, right}, comparator);
      links.push_back(negate ? make(Syntax::negation, {link}) : std::move(link));
      left = std::move(right);
    }
    if (links.empty()) return left;
    return links.size() == 1 ? std::move(links.front()) : make(Syntax::all_of, std::move(links));
  }

  Expression operations(std::initializer_list<std::string_view> operators, Expression (Parser::*part)()) {
    Expression result = (this->*part)();
    while (at_any(operators)) {
      const std::string_view sign = advance();
      result = make(Syntax::arithmetic, {result, (this->*part)()}, sign);
    }
    return result;
  }

  Expression sum() { return operations({"+", "-"}, &Parser::product); }
  Expression product() { return operations({"*", "/", "//", "%"}, &Parser::signed_term); }

  Expression signed_term() {
    // Not ?:, in which GCC unwinds a braced list after its scope has ended.
    if (!accept("-")) return path();
    return make(Syntax::arithmetic, {literal(Syntax::number), deeper(&Parser::signed_term)}, "-");
  }

  Expression path() {
    const size_t begin = start_;
    Expression result = atom();
    const bool is_term = result.kind == Syntax::name;
    while (true) {
      if (is_term) result.spelling = source_.substr(begin, previous_end_ - begin);
      if (accept(".")) {
        const std::string member = word();
        result = make(Syntax::member, {result}, member);
      } else if (accept("[")) {
        result = subscript(result);
      } else {
        return result;
      }
    }
  }

  Expression subscript(const Expression& list) {
    std::vector operands{list, token_ == ":" ? Expression{} : deeper(&Parser::choice)};
    if (accept(":")) operands.push_back(token_ == "]" ? Expression{} : deeper(&Parser::choice));
    expect("]");
    const Syntax kind = operands.size() == 2 ? Syntax::index : Syntax::slice;
    return make(kind, std::move(operands));
  }

  Expression comprehension(const Expression& item) {
    const std::string variable = word();
    expect("in");
    const Expression items = deeper(&Parser::disjunction);
    const Expression filter = accept("if") ? deeper(&Parser::disjunction) : literal(Syntax::truth, 1);
    return make(Syntax::comprehension, {items, item, filter}, variable);
  }

  /// An expression, or "expression for name in list".
  Expression argument() {
    Expression item = deeper(&Parser::choice);
    return accept("for") ? comprehension(item) : item;
  }

  Expression list() {
    std::vector<Expression> items;
    while (token_ != "]") {
      items.push_back(deeper(&Parser::choice));
      if (items.size() == 1 && accept("for")) {
        Expression result = comprehension(items.front());
        expect("]");
        return result;
      }
      if (!accept(",")) break;
    }
    expect("]");
    return make(Syntax::list, std::move(items));
  }

  Expression number() {
    Expression result = literal(Syntax::number);
    if (std::from_chars(token_.data(), token_.data() + token_.size(), result.number).ec != std::errc{}) {
      unexpected("a number within range");
    }
    advance();
    return result;
  }

  Expression atom() {
    if (accept("[")) return list();
    if (accept("(")) {
      Expression inner = deeper(&Parser::choice);
      expect(")");
      return inner;
    }
    if (accept("none")) return {};
    if (at_any({"true", "false"})) return literal(Syntax::truth, advance() == "true" ? 1 : 0);
    if (!token_.empty() && is_digit(token_[0])) return number();
    if (token_.starts_with('\'') || token_.starts_with('"')) {
      const std::string_view quoted = advance();
      return make(Syntax::text, {}, quoted.substr(1, quoted.size() - 2));
    }
    const std::string name = word();
    if (!accept("(")) return make(Syntax::name, {}, name);
    Expression call = make(Syntax::call, {argument()}, name);
    if (token_ == ",") fail("{}() takes one argument; a list goes in [ ]", name);
    expect(")");
    return call;
  }

  std::string_view source_;
  /// Empty at the end.
  std::string_view token_;
  size_t start_ = 0;
  size_t previous_end_ = 0;
  int depth_ = 0;
};

}  // namespace

Expression parse_expression(std::string_view source) {
  constexpr size_t longest = 16384;
  if (source.size() > longest) fail("it is longer than {} characters", longest);
  return Parser(source).whole();
}

}  // namespace onnxfit::language
