#include <algorithm>
#include <cctype>
#include <string>

#include "ir/symbols.hpp"
#include "rules/helpers.hpp"

namespace onnxfit::layers {
namespace {

/// One per axis: a letter's code, or for the axes of an ellipsis ..., -2, -1.
using Labels = Ints;

struct Term {
  Expr x;
  Labels labels;
};

bool has(const Labels& labels, int64_t label) { return std::ranges::find(labels, label) != labels.end(); }
int64_t axis_of(const Labels& labels, int64_t label) { return std::ranges::find(labels, label) - labels.begin(); }

Labels chain(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The labels that are, or are not, among `others`.
Labels select(Labels labels, const Labels& others, bool among) {
  std::erase_if(labels, [&](int64_t label) { return has(others, label) != among; });
  return labels;
}

int64_t letter_count(std::string_view text) { return std::ssize(text) - std::ranges::count(text, '.'); }

Labels parse_labels(std::string_view text, int64_t ellipsis_rank) {
  Labels labels;
  while (!text.empty()) {
    if (text.starts_with("...")) {
      labels = chain(labels, iota(-ellipsis_rank, 0));
      text.remove_prefix(3);
    } else {
      require(std::isalpha(static_cast<unsigned char>(text.front())) != 0, "the equation must be well formed");
      labels.push_back(text.front());
      text.remove_prefix(1);
    }
  }
  return labels;
}

std::vector<Term> parse_terms(std::string_view text, const Exprs& operands) {
  require(std::ranges::count(text, ',') + 1 == std::ssize(operands), "the equation must name each operand");
  std::vector<Term> terms;
  for (const Expr& x : operands) {
    const std::string_view own = text.substr(0, text.find(','));
    text.remove_prefix(std::min(own.size() + 1, text.size()));
    terms.push_back({x, parse_labels(own, std::max<int64_t>(x.rank() - letter_count(own), 0))});
    require(std::ssize(terms.back().labels) == x.rank(), "the equation must name each axis");
  }
  return terms;
}

/// Without an arrow, the result has the ellipsis and then the letters that occur once, in order.
Labels result_labels(std::string_view equation, const std::vector<Term>& terms) {
  Labels all;
  for (const Term& term : terms) all = chain(all, term.labels);
  std::ranges::sort(all);
  const int64_t ellipsis_rank = all.empty() ? 0 : std::max<int64_t>(-all.front(), 0);
  if (const size_t arrow = equation.find("->"); arrow != std::string_view::npos) {
    return parse_labels(equation.substr(arrow + 2), ellipsis_rank);
  }
  Labels result = iota(-ellipsis_rank, 0);
  for (const int64_t label : all) {
    if (label > 0 && std::ranges::count(all, label) == 1) result.push_back(label);
  }
  return result;
}

Expr arrange(const Term& term, const Labels& order) {
  Ints perm;
  for (const int64_t label : order) perm.push_back(axis_of(term.labels, label));
  return transpose(term.x, perm);
}

Shape sizes_of(const Term& term, const Labels& labels) {
  Shape sizes;
  for (const int64_t label : labels)
    sizes.push_back(has(term.labels, label) ? term.x.dim(axis_of(term.labels, label)) : 1);
  return sizes;
}

/// A repeated label takes the diagonal, which is every (n + 1)-th element of the flattened square.
void take_diagonals(Term& term) {
  for (int64_t second = std::ssize(term.labels) - 1; second > 0; --second) {
    const int64_t first = axis_of(term.labels, term.labels[second]);
    if (first == second) continue;
    const int64_t size = term.x.size(first);
    term.x = trim(merge_axes(move_axis(term.x, second, first + 1), first), first, 0, 0, size + 1);
    term.labels.erase(term.labels.begin() + second);
  }
}

void sum_unless(Term& term, const Labels& needed) {
  Ints axes;
  for (const int64_t label : select(term.labels, needed, false)) axes.push_back(axis_of(term.labels, label));
  term = {reduce("ReduceSum", term.x, axes, false), select(term.labels, needed, true)};
}

/// An axis of size 1 that broadcasts against the other term is as good as absent.
void drop_broadcast_axes(Term& term, const Term& other) {
  for (const int64_t label : select(term.labels, other.labels, true)) {
    if (sizes_of(term, {label})[0] != Dim(1) || sizes_of(other, {label})[0] == Dim(1)) continue;
    term = {squeeze(term.x, {axis_of(term.labels, label)}), select(term.labels, {label}, false)};
  }
}

Term multiply(const Term& left, const Term& right) {
  const Labels labels = chain(left.labels, select(right.labels, left.labels, false));
  const Expr first = reshape(left.x, sizes_of(left, labels));
  return {first * reshape(arrange(right, select(labels, right.labels, true)), sizes_of(right, labels)), labels};
}

/// A dynamic size may turn out as 1 and broadcast, which MatMul does neither on its inner axis nor to 0.
Expr expanded_to(const Term& term, const Term& other, const Labels& shared) {
  Shape shape = term.x.shape();
  for (const int64_t label : shared) {
    Dim& size = shape[axis_of(term.labels, label)];
    if (!size.is_static()) size = sizes_of(other, {label})[0];
  }
  return expand(term.x, shape);
}

/// The product of two terms, summed over every label that is not `needed` later. A label in `apart` that only one term
/// has stays an axis of its own, in front, over which the other term broadcasts.
Term contract(Term left, Term right, const Labels& needed, const Labels& apart) {
  if (select(apart, left.labels, true).empty() && !select(apart, right.labels, true).empty()) std::swap(left, right);
  drop_broadcast_axes(left, right);
  drop_broadcast_axes(right, left);
  sum_unless(left, chain(needed, right.labels));
  sum_unless(right, chain(needed, left.labels));
  const Labels shared = select(left.labels, right.labels, true);
  const Labels inner = select(shared, needed, false);
  if (inner.empty()) return multiply(left, right);
  left.x = expanded_to(left, right, shared);
  right.x = expanded_to(right, left, shared);
  const Labels batch = select(shared, needed, true);
  const Labels front = select(apart, select(left.labels, shared, false), true);
  require(batch.empty() || provably_positive(product(sizes_of(left, front))),
          "the batch may be empty, to which ONNX Runtime's MatMul does not broadcast");
  const Labels rows = select(left.labels, chain(shared, front), false);
  const Labels columns = select(right.labels, shared, false);
  const auto matrices = [&](const Term& term, const Labels& stacked, const Labels& down, const Labels& across) {
    return reshape(arrange(term, chain(chain(stacked, down), across)),
                   joined(sizes_of(term, stacked), {product(sizes_of(term, down)), product(sizes_of(term, across))}));
  };
  const Expr first = matrices(left, chain(front, batch), rows, inner);
  const Expr y = matmul(first, matrices(right, batch, inner, columns));
  return {reshape(y, leading(y.shape(), -2, joined(sizes_of(left, rows), sizes_of(right, columns)))),
          chain(chain(chain(front, batch), rows), columns)};
}

Expr einsum_as_matmul(const Node& n, Builder& b, bool keeps_batch) {
  std::string equation = n.string_attr("equation");
  std::erase(equation, ' ');
  std::vector<Term> terms = parse_terms(std::string_view(equation).substr(0, equation.find("->")), b.inputs());
  const Labels wanted = result_labels(equation, terms);
  const Labels apart = keeps_batch && wanted.size() > 2 ? Labels{wanted.front()} : Labels();
  const auto lacks_it = [&](const Term& term) { return !has(term.labels, apart.front()); };
  require(!keeps_batch || (!apart.empty() && std::ranges::any_of(terms, lacks_it)),
          "the result must have a batch that an operand lacks");
  for (Term& term : terms) take_diagonals(term);
  Term result = terms.front();
  for (size_t next = 1; next < terms.size(); ++next) {
    Labels needed = wanted;
    for (size_t later = next + 1; later < terms.size(); ++later) needed = chain(needed, terms[later].labels);
    result = contract(result, terms[next], needed, apart);
  }
  sum_unless(result, wanted);
  require(result.labels.size() == wanted.size(), "the result must name axes of the operands, each once");
  return arrange(result, wanted);
}

}  // namespace

void add_einsum_rules(Rules& rules) {
  rules.push_back({
      .name = "einsum-as-matmul",
      .roots = "Einsum",
      .identity = "Operands are contracted from left to right, each pair by one MatMul or Mul; diagonals are slices.",
      .fires =
          {R"((float[N,2,S,4] a, float[N,2,T,4] b) => (y) { y = Einsum<equation="bhid,bhjd->bihj">(a, b) })",
           R"((float[2,1,3,4] a, float[1,5,4,2] B) => (y) { y = Einsum<equation="...ij, ...jk">(a, B) })",
           R"((float[2,3] a, float[3,4,2] b, float[4,5] c) => (y) { y = Einsum<equation="ij,jkm,kl->li">(a, b, c) })",
           R"((float[3,2,3] a) => (y) { y = Einsum<equation="iji->ji">(a) })",
           R"((float[3,3] a) => (y) { y = Einsum<equation="ii">(a) })",
           R"((float[N,3] a, float[4,N] b) => (y) { y = Einsum<equation="bi,jb->jbi">(a, b) })",
           R"((float[2,3,4] a, float[4,3] b) => (y) { y = Einsum<equation="aBc,cB">(a, b) })"},
      .declines = {R"((float[N,N] a) => (y) { y = Einsum<equation="ii->i">(a) })"},
      .build = [](const Node& n, Builder& b) -> Outcome { return einsum_as_matmul(n, b, false); },
  });
  rules.push_back({
      .name = "einsum-keeping-batch",
      .roots = "Einsum",
      .identity = "The same, but the result's first axis stays first, and is not merged into the rows.",
      .fires = {R"((float[N,S,4] a, float[4,2,3] W) => (y) { y = Einsum<equation="abc,cde->abde">(a, W) })",
                R"((float[2,4,3] W, float[5,2,S,4] a) => (y) { y = Einsum<equation="hde,bhsd->bhse">(W, a) })"},
      .declines = {R"((float[2,3,4] a) => (y) { y = Einsum<equation="bik,bjk->bij">(a, a) })"},
      .build = [](const Node& n, Builder& b) -> Outcome { return einsum_as_matmul(n, b, true); },
  });
}

}  // namespace onnxfit::layers
