// Backtracking by continuations: each step calls `next` for every way in which it matches, until one returns true.
#include "ops/patterns/matcher.hpp"

#include <algorithm>
#include <bitset>

#include "ops/geometry.hpp"
#include "ops/traits.hpp"

namespace onnxfit {
namespace {

enum class Kind : uint8_t { any, capture, number, node, product, scaled, shifted, either, tested };

/// A reference to a lambda. std::function would allocate.
template <typename... Args>
class Next {
 public:
  template <typename Lambda>
  Next(const Lambda& lambda)  // NOLINT(google-explicit-constructor)
      : lambda_(&lambda),
        call_([](const void* f, Args... args) { return (*static_cast<const Lambda*>(f))(args...); }) {}
  bool operator()(Args... args) const { return call_(lambda_, args...); }

 private:
  const void* lambda_;
  bool (*call_)(const void*, Args...);
};

}  // namespace

struct Matcher::Term {
  Kind kind = Kind::any;
  std::vector<Matcher> parts;
  OpSet ops;
  /// The Capture or Number; null for a literal.
  const void* key = nullptr;
  double literal = 0;
  Test test;
  /// The operators whose results it may match, by index. 0 stands for no producer, and for custom operators.
  std::bitset<OpId::known_count> roots;

  [[nodiscard]] bool may_match(const Value* value) const {
    const uint32_t index = value && value->producer() ? value->producer()->op.index() : 0;
    return value && roots[index < OpId::known_count ? index : 0];
  }
  [[nodiscard]] const Term& part(size_t index) const { return *parts[index].term_; }
};

class Matcher::Search {
 public:
  Match match;

  explicit Search(double tolerance) { match.tolerance_ = tolerance; }

  bool exactly(const Term& term, Value* value, Next<> next) {
    if (!term.may_match(value)) return false;
    const Node* node = value->producer();
    switch (term.kind) {
      case Kind::any:
        return next();
      case Kind::capture: {
        const auto then = [&] { return term.parts.empty() ? next() : exactly(term.part(0), value, next); };
        const Value* bound = match.find(term.key).value;
        return bound ? bound == value && then() : bind({term.key, value}, then);
      }
      case Kind::number: {
        const std::optional<double> number = value->scalar();
        return number && (term.key || number == term.literal) && is_number(term, *number, next);
      }
      case Kind::node:
      case Kind::product:
        if (term.parts.size() != 2 || !has(node, Trait::commutative)) return operands(term, *node, 0, 0, next);
        return node->inputs().size() == 2 && (operands(term, *node, 0, 0, next) || operands(term, *node, 0, 1, next));
      case Kind::scaled:
        return multiple(term.part(0), value, [&](double factor) { return is_number(term.part(1), factor, next); });
      case Kind::shifted:
        return multiple(term, value, [&](double factor) { return factor == 1 && next(); });
      case Kind::either:
        return exactly(term.part(0), value, next) || exactly(term.part(1), value, next);
      case Kind::tested:
        return exactly(term.part(0), value, [&] {
          const auto* of_value = std::get_if<1>(&term.test);
          return (of_value ? (*of_value)(*value) : std::get<0>(term.test)(match)) && next();
        });
    }
    return false;
  }

 private:
  bool bind(const Match::Binding& binding, Next<> next) {
    match.bindings_.at(match.count_++) = binding;
    if (next()) return true;
    --match.count_;
    return false;
  }

  bool is_number(const Term& term, double number, Next<> next) {
    const Match::Binding known = term.key ? match.find(term.key) : Match::Binding{&term, nullptr, term.literal};
    return known.key ? match.is_near(known.number, number) && next() : bind({term.key, nullptr, number}, next);
  }

  bool operands(const Term& term, const Node& node, size_t index, size_t swap, Next<> next) {
    if (index == term.parts.size()) return next();
    if (!term.parts.back().term_->may_match(node.input((term.parts.size() - 1) ^ swap))) return false;
    return exactly(term.part(index), node.input(index ^ swap),
                   [&] { return operands(term, node, index + 1, swap, next); });
  }

  /// Matches a multiple of `term`, and passes the factor on.
  bool multiple(const Term& term, Value* value, Next<double> next) {
    if (term.kind == Kind::scaled && !term.part(1).key) {
      return multiple(term.part(0), value, [&](double factor) { return next(factor / term.part(1).literal); });
    }
    const bool shifts = term.kind == Kind::shifted;
    const Term& core = shifts ? term.part(0) : term;
    const auto from = [&](const Derived& derived) {
      const auto then = [&] { return scaled_core(core, derived, next); };
      return shifts ? is_number(term.part(1), derived.shift / derived.scale, then) : derived.shift == 0 && then();
    };
    Value* bound = core.kind == Kind::capture ? match.find(core.key).value : nullptr;
    if (!bound) return bases({{}, value}, shifts, core.kind == Kind::capture && core.parts.empty(), 0, from);
    const std::optional<Derived> derived = derivation_from(value, bound);
    return derived && from(*derived);
  }

  bool scaled_core(const Term& core, const Derived& derived, Next<double> next) {
    if (core.kind != Kind::product) return exactly(core, derived.base, [&] { return next(derived.scale); });
    const Node* node = derived.base->produced_by("Mul");
    const auto in_order = [&](size_t first) {
      return multiple(core.part(0), node->input(first), [&](double a) {
        return multiple(core.part(1), node->input(1 - first), [&](double b) { return next(derived.scale * a * b); });
      });
    };
    return node && (in_order(0) || in_order(1));
  }

  /// Visits the start of the chain of scalings, or of `shifts` too, and then `each` later value.
  static bool bases(const Derived& derived, bool shifts, bool each, int steps, Next<const Derived&> visit) {
    const std::optional<Derived> further = steps < longest_affine_chain ? derived.step_back() : std::nullopt;
    if (!further || (!shifts && further->shift != 0)) return visit(derived);
    return bases(*further, shifts, each, steps + 1, visit) || (each && visit(derived));
  }
};

Match::Binding Match::find(const void* key) const {
  const auto* found = std::ranges::find(bindings_.data(), bindings_.data() + count_, key, &Binding::key);
  return found == bindings_.data() + count_ ? Binding() : *found;
}

Matcher Capture::operator()(const Matcher& pattern) const {
  return Matcher(Matcher::Term{.kind = Kind::capture, .parts = {pattern}, .key = this});
}

Matcher::Matcher(Term term) {
  if (term.kind == Kind::node || term.kind == Kind::product) {
    for (const OpId op : term.ops.ops()) term.roots.set(op.index());
  } else if (term.parts.empty() || term.kind == Kind::scaled || term.kind == Kind::shifted) {
    term.roots.set();
  } else {
    for (const Matcher& part : term.parts) term.roots |= part.term_->roots;
  }
  term_ = std::make_shared<Term>(std::move(term));
}

Matcher::Matcher() : Matcher(Term()) {}
Matcher::Matcher(const Capture& capture) : Matcher(Term{.kind = Kind::capture, .key = &capture}) {}
Matcher::Matcher(const Number& number) : Matcher(Term{.kind = Kind::number, .key = &number}) {}
Matcher::Matcher(double number) : Matcher(Term{.kind = Kind::number, .literal = number}) {}
Matcher::Matcher(const OpSet& ops, std::vector<Matcher> operands)
    : Matcher(Term{Kind::node, std::move(operands), ops}) {}

Matcher Matcher::when(Test test) const { return Matcher(Term{.kind = Kind::tested, .parts = {*this}, .test = test}); }

Match Matcher::match(Value* value, double tolerance) const {
  Search search(tolerance);
  search.match.found_ = search.exactly(*term_, value, [] { return true; });
  return search.match;
}

std::vector<Match> Matcher::all_matches(Value* value, double tolerance) const {
  Search search(tolerance);
  std::vector<Match> matches;
  search.exactly(*term_, value, [&] {
    matches.push_back(search.match);
    return false;
  });
  return matches;
}

Matcher operator|(const Matcher& first, const Matcher& second) {
  return Matcher(Matcher::Term{Kind::either, {first, second}});
}

Matcher operator+(const Matcher& a, const Matcher& b) {
  if (a.term_->kind == Kind::number && b.term_->kind != Kind::number) return b + a;
  return Matcher(Matcher::Term{b.term_->kind == Kind::number ? Kind::shifted : Kind::node, {a, b}, "Add"});
}

Matcher operator*(const Matcher& a, const Matcher& b) {
  if (a.term_->kind == Kind::number && b.term_->kind != Kind::number) return b * a;
  return Matcher(Matcher::Term{b.term_->kind == Kind::number ? Kind::scaled : Kind::product, {a, b}, "Mul"});
}

Matcher reduce(const OpSet& ops, const Matcher& x) {
  return unary(ops, x).when([](const Value& result) {
    return result.producer()->int_attr("keepdims") != 0 && !reduced_axes(*result.producer()).value_or(Ints()).empty();
  });
}

Matcher square(const Capture& x) { return binary("Pow", x, 2).when(keeps_rank) | (x * x); }
Matcher quotient(const Matcher& a, const Matcher& b) { return (a / b) | (a * (unary("Reciprocal", b) | (1 / b))); }

bool keeps_rank(const Value& result) { return result.producer()->input(0)->rank() == result.rank(); }

}  // namespace onnxfit
