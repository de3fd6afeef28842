#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>

#include "target/vocabulary.hpp"

namespace onnxfit::language {
namespace {

using Kind = Datum::Kind;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// What is absent has no items.
bool is_sequence(const Datum& datum) { return datum.kind == Kind::list || datum.kind == Kind::none; }

Datum fold_truths(const Datum& list, Truth result, Truth (*combine)(Truth, Truth)) {
  if (!is_sequence(list)) return {};
  for (const Datum& item : list.items) result = combine(result, item.truth());
  return from_truth(result);
}

Datum fold_numbers(const Datum& list, double result, const auto& combine) {
  if (!is_sequence(list)) return {};
  for (const Datum& item : list.items) {
    if (item.kind != Kind::number && item.kind != Kind::truth) return {};
    result = combine(result, item.number);
  }
  return from_number(result);
}

Datum sum(const Datum& list) { return fold_numbers(list, 0, std::plus()); }

Datum same(const Datum& list) {
  if (!is_sequence(list)) return {};
  Truth result = true;
  for (size_t i = 1; i < list.items.size(); ++i) result = both(result, equal(list.items[0], list.items[i]));
  return from_truth(result);
}

Datum range(const Datum& count) {
  constexpr double most = 4096;
  if (count.kind != Kind::number || !(count.number <= most)) return {};
  return from_numbers(iota(0, static_cast<int64_t>(std::max(count.number, 0.0))));
}

Datum has_capitals(const Datum& text) {
  if (text.kind == Kind::unknown) return {};
  return from_truth(std::ranges::any_of(text.text, [](char letter) { return letter >= 'A' && letter <= 'Z'; }));
}

bool is_known(const Datum& datum) {
  return datum.kind != Kind::unknown && datum.kind != Kind::dynamic_size && std::ranges::all_of(datum.items, is_known);
}

constexpr std::array table = std::to_array<Function>({
    {"has", {}, truth, [](const Datum& x) { return from_truth(x.kind != Kind::none); }},
    {"known", {}, truth, [](const Datum& x) { return from_truth(is_known(x)); }},
    {"len",
     {Base::any, 1},
     number,
     [](const Datum& x) { return is_sequence(x) ? from_number(x.items.size()) : Datum{}; }},
    {"all", truths, truth, [](const Datum& list) { return fold_truths(list, true, both); }},
    {"any", truths, truth, [](const Datum& list) { return fold_truths(list, false, either); }},
    {"count", truths, number, sum},
    {"same", {Base::any, 1}, truth, same},
    {"sum", numbers, number, sum},
    {"product", numbers, number, [](const Datum& list) { return fold_numbers(list, 1, std::multiplies()); }},
    {"min", numbers, number, [](const Datum& list) { return fold_numbers(list, infinity, std::ranges::min); }},
    {"max", numbers, number, [](const Datum& list) { return fold_numbers(list, -infinity, std::ranges::max); }},
    {"abs", number, number,
     [](const Datum& x) { return x.kind == Kind::number ? from_number(std::abs(x.number)) : x; }},
    {"round", number, number,
     [](const Datum& x) { return x.kind == Kind::number ? from_number(std::round(x.number)) : x; }},
    {"has_capitals", {Base::text}, truth, has_capitals},
    {"range", number, numbers, range},
});

}  // namespace

std::span<const Function> functions() { return table; }

}  // namespace onnxfit::language
