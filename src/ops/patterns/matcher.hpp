#pragma once

#include <array>
#include <memory>
#include <variant>
#include <vector>

#include "ops/patterns/affine.hpp"

// Patterns, in the notation of rewrite/expressions.hpp. See docs/adding-a-rule.md.
//
//     const Capture x;
//     const Number k;
//     static const Matcher gelu = x * (unary("Erf", x * k) + 1) * 0.5;
//     if (const Match m = gelu.match(value)) ... m[x], m[k] ...
//
// Commutative operators match in either order. `p * k` matches any chain of scalings, even none, wherever they stand
// among the factors of p, and `(p + c) * k` any chain of scalings and shifts. Factors and terms are compared within a
// tolerance; other constants, such as exponents and bounds, exactly.
namespace onnxfit {

class Matcher;

/// Stands for one value wherever it occurs in a pattern.
struct Capture {
  /// The value must also match `pattern`.
  Matcher operator()(const Matcher& pattern) const;
};

/// Stands for a factor, a term, or a constant of one element.
struct Number {};

/// What a pattern's captures stand for. They are known by their addresses.
class Match {
 public:
  explicit operator bool() const { return found_; }
  /// Null if it is in an alternative that was not taken.
  [[nodiscard]] Value* operator[](const Capture& capture) const { return find(&capture).value; }
  [[nodiscard]] double operator[](const Number& number) const { return find(&number).number; }
  /// The producer of a captured value.
  [[nodiscard]] const Node& node(const Capture& capture) const { return *(*this)[capture]->producer(); }
  /// Within the tolerance of this match.
  [[nodiscard]] bool is_near(double a, double b) const { return is_close(a, b, tolerance_); }

 private:
  friend class Matcher;

  struct Binding {
    const void* key = nullptr;
    Value* value = nullptr;
    double number = 0;
  };
  [[nodiscard]] Binding find(const void* key) const;

  std::array<Binding, 12> bindings_;
  size_t count_ = 0;
  double tolerance_ = float_tolerance;
  bool found_ = true;
};

/// A pattern. Build it once, as a static: matching it allocates nothing.
class Matcher {
 public:
  using Test = std::variant<bool (*)(const Match&), bool (*)(const Value&)>;

  /// Matches any value.
  Matcher();
  // NOLINTBEGIN(google-explicit-constructor): they are written as operands.
  Matcher(const Capture& capture);
  Matcher(const Number& number);
  Matcher(double number);
  // NOLINTEND(google-explicit-constructor)
  /// One of `ops`, whose first operands match. A commutative one must have no others.
  Matcher(const OpSet& ops, std::vector<Matcher> operands);

  /// Adds a test of the value that it matched, or of the captures so far. Operands match from left to right.
  [[nodiscard]] Matcher when(Test test) const;

  /// The first reading: earlier alternatives, and longer chains of scalings, come first.
  [[nodiscard]] Match match(Value* value, double tolerance = float_tolerance) const;
  [[nodiscard]] std::vector<Match> all_matches(Value* value, double tolerance = float_tolerance) const;

  friend Matcher operator|(const Matcher& first, const Matcher& second);
  friend Matcher operator+(const Matcher& a, const Matcher& b);
  friend Matcher operator*(const Matcher& a, const Matcher& b);

 private:
  friend struct Capture;
  struct Term;
  class Search;
  explicit Matcher(Term term);

  std::shared_ptr<const Term> term_;
};

Matcher operator|(const Matcher& first, const Matcher& second);
Matcher operator+(const Matcher& a, const Matcher& b);
Matcher operator*(const Matcher& a, const Matcher& b);
inline Matcher operator-(const Matcher& a, const Matcher& b) { return {"Sub", {a, b}}; }
inline Matcher operator/(const Matcher& a, const Matcher& b) { return {"Div", {a, b}}; }
inline Matcher operator/(const Matcher& a, double b) { return a * (1 / b); }

inline Matcher unary(const OpSet& ops, const Matcher& x) { return {ops, {x}}; }
inline Matcher binary(const OpSet& ops, const Matcher& a, const Matcher& b) { return {ops, {a, b}}; }
inline Matcher clip(const Matcher& x, const Matcher& low, const Matcher& high) { return {"Clip", {x, low, high}}; }
inline Matcher where(const Matcher& test, const Matcher& a, const Matcher& b) { return {"Where", {test, a, b}}; }
/// A reduction over known axes, which it keeps.
Matcher reduce(const OpSet& ops, const Matcher& x);
/// x * x or x^2.
Matcher square(const Capture& x);
/// a / b, a * Reciprocal(b) or a * (1 / b).
Matcher quotient(const Matcher& a, const Matcher& b);

/// For tests: whether the first operand of its producer has its rank, so that no constant added axes.
bool keeps_rank(const Value& result);

}  // namespace onnxfit
