#include "ir/dim.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <stdexcept>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ir/symbols.hpp"

namespace onnxfit {
namespace {

using Term = Dim::Term;

// A size whose expression outgrows these becomes unknown, which keeps long chains linear.
constexpr size_t most_terms = 16;
constexpr size_t most_factors = 8;
constexpr size_t longest_quotient = 120;

int64_t floor_quotient(int64_t a, int64_t b) { return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }

}  // namespace

Dim Dim::named(std::string symbol) {
  Dim dim;
  dim.terms_ = std::make_shared<const std::vector<Term>>(std::vector<Term>{{{std::move(symbol)}, 1}});
  return dim;
}

Dim Dim::unknown() {
  static std::atomic<uint64_t> count = 0;
  return named(anonymous_mark + std::to_string(++count));
}

Dim Dim::from_terms(std::vector<Term> terms) {
  // Descending order puts the constant last, as people write it.
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return a.symbols > b.symbols; });
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (merged.empty() || merged.back().symbols != term.symbols) {
      merged.push_back(std::move(term));
    } else if (__builtin_add_overflow(merged.back().coefficient, term.coefficient, &merged.back().coefficient)) {
      return unknown();
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (merged.empty()) return 0;
  if (merged.size() == 1 && merged[0].symbols.empty()) return merged[0].coefficient;
  if (merged.size() > most_terms) return unknown();
  Dim dim;
  dim.terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
  return dim;
}

int64_t Dim::value() const {
  if (terms_) throw std::logic_error("the size " + text() + " is not static");
  return value_;
}

std::optional<std::string> Dim::name() const {
  if (!terms_ || terms_->size() != 1 || is_anonymous()) return std::nullopt;
  const Term& term = terms_->front();
  if (term.coefficient != 1 || term.symbols.size() != 1) return std::nullopt;
  return without_qualifiers(term.symbols[0]);
}

bool Dim::is_anonymous() const {
  if (!terms_) return false;
  for (const Term& term : *terms_) {
    for (const std::string& symbol : term.symbols) {
      if (symbol.find(anonymous_mark) != std::string::npos) return true;
    }
  }
  return false;
}

std::vector<Term> Dim::terms() const {
  if (terms_) return *terms_;
  return value_ == 0 ? std::vector<Term>{} : std::vector<Term>{{{}, value_}};
}

std::string Dim::text() const { return is_anonymous() ? "?" : without_qualifiers(key()); }

std::string Dim::key() const {
  if (!terms_) return std::to_string(value_);
  std::string result;
  for (const Term& term : *terms_) {
    std::string number = std::to_string(term.coefficient);
    const bool negative = term.coefficient < 0;
    if (negative) number.erase(0, 1);
    if (!result.empty()) result += negative ? " - " : " + ";
    if (result.empty() && negative) result += '-';
    if (number != "1" || term.symbols.empty()) result += number + (term.symbols.empty() ? "" : "*");
    result += join(term.symbols, "*");
  }
  return result;
}

bool operator==(const Dim& a, const Dim& b) {
  if (!a.terms_ || !b.terms_) return !a.terms_ && !b.terms_ && a.value_ == b.value_;
  return a.terms_ == b.terms_ || *a.terms_ == *b.terms_;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) {
    int64_t sum = 0;
    return __builtin_add_overflow(a.value_, b.value_, &sum) ? Dim::unknown() : sum;
  }
  if (a == 0) return b;
  if (b == 0) return a;
  std::vector<Term> terms = a.terms();
  for (Term& term : b.terms()) terms.push_back(std::move(term));
  return Dim::from_terms(std::move(terms));
}

Dim operator-(const Dim& a, const Dim& b) { return a == b ? 0 : a + (b * -1); }

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) {
    int64_t result = 0;
    return __builtin_mul_overflow(a.value_, b.value_, &result) ? Dim::unknown() : result;
  }
  if (a == 1) return b;
  if (b == 1) return a;
  std::vector<Term> terms;
  for (const Term& left : a.terms()) {
    for (const Term& right : b.terms()) {
      Term& term = terms.emplace_back();
      std::ranges::merge(left.symbols, right.symbols, std::back_inserter(term.symbols));
      if (__builtin_mul_overflow(left.coefficient, right.coefficient, &term.coefficient) ||
          term.symbols.size() > most_factors) {
        return Dim::unknown();
      }
    }
  }
  return Dim::from_terms(std::move(terms));
}

std::optional<Dim> exact_div(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  if (b == 1) return a;
  if (b == -1) return a * -1;
  if (a.is_static() && b.is_static()) {
    return a.value_ % b.value_ == 0 ? std::optional<Dim>(a.value_ / b.value_) : std::nullopt;
  }
  // Long division, by the terms of highest degree.
  const auto leading = [](const Dim& dim) {
    return std::ranges::max(dim.terms(), {},
                            [](const Term& term) { return std::pair(term.symbols.size(), term.symbols); });
  };
  const Term divisor = leading(b);
  Dim quotient = 0;
  Dim rest = a;
  for (size_t step = 0; step <= most_terms && rest != 0; ++step) {
    const Term term = leading(rest);
    if (term.coefficient == INT64_MIN || term.coefficient % divisor.coefficient != 0) return std::nullopt;
    if (!std::ranges::includes(term.symbols, divisor.symbols)) return std::nullopt;
    Term factor{{}, term.coefficient / divisor.coefficient};
    std::ranges::set_difference(term.symbols, divisor.symbols, std::back_inserter(factor.symbols));
    const Dim part = Dim::from_terms({std::move(factor)});
    quotient = quotient + part;
    rest = rest - (part * b);
  }
  return rest == 0 ? std::optional(quotient) : std::nullopt;
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (std::optional<Dim> exact = exact_div(a, b)) return *std::move(exact);
  if (b == 0) return Dim::unknown();
  if (a.is_static() && b.is_static()) return floor_quotient(a.value_, b.value_);

  // floor((b*q + r) / b) = q + floor(r / b), so that equal quotients get equal symbols, and none is negative.
  std::vector<Term> whole;
  std::vector<Term> rest;
  for (Term& term : a.terms()) {
    if (b.is_static() && b.value_ > 0 &&
        (term.symbols.empty() || term.coefficient < 0 || term.coefficient % b.value_ == 0)) {
      whole.push_back({term.symbols, floor_quotient(term.coefficient, b.value_)});
      term.coefficient = ((term.coefficient % b.value_) + b.value_) % b.value_;
    }
    rest.push_back(std::move(term));
  }
  const Dim remainder = Dim::from_terms(std::move(rest));
  Dim quotient = Dim::from_terms(std::move(whole));
  if (remainder.is_static() && b.is_static()) return quotient;
  std::string symbol = fmt::format("floor(({})/({}))", remainder.key(), b.key());
  return symbol.size() > longest_quotient ? Dim::unknown() : quotient + Dim::named(std::move(symbol));
}

Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a + b - 1, b); }

bool provably_different(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return a != b;
  if (a.is_static() || b.is_static()) return false;
  const Dim gap = a - b;
  return gap.is_static() && gap != 0;
}

Shape to_shape(std::span<const int64_t> dims) { return {dims.begin(), dims.end()}; }

std::optional<Ints> static_dims(std::span<const Dim> shape) {
  Ints dims;
  dims.reserve(shape.size());
  for (const Dim& dim : shape) {
    if (!dim.is_static()) return std::nullopt;
    dims.push_back(dim.value());
  }
  return dims;
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result = result * dim;
  return result;
}

Dim product(const Shape& shape, int64_t begin, int64_t end) {
  return begin < end ? product(std::span(shape).subspan(begin, end - begin)) : 1;
}

int64_t element_count(std::span<const int64_t> dims) {
  int64_t count = 1;
  // Zeros are set aside, so that strides cannot overflow either.
  bool empty = false;
  for (const int64_t dim : dims) {
    if (dim < 0) fail("the shape {} has a negative size", list_text(dims));
    empty |= dim == 0;
    if (dim > 0 && __builtin_mul_overflow(count, dim, &count))
      fail("the shape {} has too many elements", list_text(dims));
  }
  return empty ? 0 : count;
}

std::string shape_text(std::span<const Dim> shape) {
  std::vector<std::string> sizes;
  for (const Dim& dim : shape) sizes.push_back(printable(dim.text()));
  return "[" + join(sizes, ",") + "]";
}

int64_t normal_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is outside a tensor of rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints iota(int64_t begin, int64_t end) {
  Ints values(static_cast<size_t>(std::max<int64_t>(end - begin, 0)));
  std::iota(values.begin(), values.end(), begin);
  return values;
}

}  // namespace onnxfit
