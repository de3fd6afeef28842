#include "ir/symbols.hpp"

#include <algorithm>
#include <set>
#include <vector>

namespace onnxfit {
namespace {

/// A longer symbol becomes an unknown size, which keeps long chains linear.
constexpr size_t longest_symbol = 400;

std::optional<std::string> single_symbol(const Dim& size) {
  const std::vector<Dim::Term> terms = size.terms();
  if (terms.size() != 1 || terms[0].coefficient != 1 || terms[0].symbols.size() != 1) return std::nullopt;
  return terms[0].symbols[0];
}

/// The keys of the sizes that were broadcast, which are a symbol's qualifiers if it ends in several; else its own.
std::set<std::string> broadcast_operands(const Dim& size) {
  const std::string symbol = single_symbol(size).value_or("");
  std::set<std::string> keys;
  size_t depth = 0;
  size_t start = 0;
  for (size_t i = 0; symbol.ends_with(qualifier_close) && i < symbol.size(); ++i) {
    if (symbol[i] == qualifier_open && depth++ == 0) start = i + 1;
    if (symbol[i] == qualifier_close && --depth == 0) keys.insert(symbol.substr(start, i - start));
  }
  return keys.size() > 1 ? keys : std::set{size.key()};
}

std::string shown_name(const Dim& size) { return size.is_anonymous() ? std::string{anonymous_mark} : size.text(); }

Dim bounded(std::string symbol) {
  return symbol.size() > longest_symbol ? Dim::unknown() : Dim::named(std::move(symbol));
}

int64_t constant_term(const Dim& size) {
  const std::vector<Dim::Term> terms = size.terms();
  return !terms.empty() && terms.back().symbols.empty() ? terms.back().coefficient : 0;
}

}  // namespace

std::string without_qualifiers(std::string_view key) {
  std::string text;
  size_t depth = 0;
  for (const char letter : key) {
    if (letter == qualifier_open) ++depth;
    if (depth == 0) text += letter;
    if (letter == qualifier_close && depth > 0) --depth;
  }
  return text;
}

Dim qualified(const Dim& like, std::string_view qualifier) {
  return bounded(shown_name(like) + qualifier_open + std::string(qualifier) + qualifier_close);
}

std::string distinct_name(const Dim& size) {
  if (size.is_anonymous()) return {};
  std::string name = size.key();
  std::ranges::replace(name, qualifier_open, '[');
  std::ranges::replace(name, qualifier_close, ']');
  return name;
}

Dim broadcast_size(const Dim& a, const Dim& b) {
  std::set<std::string> keys = broadcast_operands(a);
  const std::set<std::string> others = broadcast_operands(b);
  if (std::ranges::includes(keys, others)) return a;
  if (std::ranges::includes(others, keys)) return b;
  keys.insert(others.begin(), others.end());
  std::string symbol = a.text() == b.text() ? shown_name(a) : std::string{anonymous_mark};
  for (const std::string& key : keys) symbol += qualifier_open + key + qualifier_close;
  return bounded(std::move(symbol));
}

bool is_broadcast_size(const Dim& size) { return broadcast_operands(size).size() > 1; }

Dim at_least_zero(const Dim& size) {
  if (provably_nonnegative(size)) return size;
  return provably_nonnegative(size * -1) ? 0 : bounded("max(" + size.key() + ", 0)");
}

bool provably_nonnegative(const Dim& size) {
  return std::ranges::all_of(size.terms(), [](const Dim::Term& term) { return term.coefficient > 0; });
}

bool provably_positive(const Dim& size) { return provably_nonnegative(size) && constant_term(size) > 0; }

int64_t least_if_positive(const Dim& size) {
  if (size == 0 || !provably_nonnegative(size)) return 1;
  if (constant_term(size) > 0) return constant_term(size);
  return std::ranges::min(size.terms(), {}, &Dim::Term::coefficient).coefficient;
}

bool zero_implies(const Dim& a, const Dim& b) {
  if (provably_positive(a) || b == 0) return true;
  const std::vector<Dim::Term> terms = a.terms();
  if (terms.size() != 1) return exact_div(b, a).has_value();
  // 0 broadcasts only with 0 and 1, and gives 0.
  const auto empties = [](const std::string& symbol, const Dim::Term& product) {
    return std::ranges::any_of(product.symbols, [&](const std::string& factor) {
      return std::ranges::includes(broadcast_operands(Dim::named(factor)), broadcast_operands(Dim::named(symbol)));
    });
  };
  return std::ranges::all_of(terms[0].symbols, [&](const std::string& symbol) {
    return std::ranges::all_of(b.terms(), [&](const Dim::Term& product) { return empties(symbol, product); });
  });
}

}  // namespace onnxfit
