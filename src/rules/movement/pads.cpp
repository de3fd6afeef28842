#include <algorithm>

#include "ir/symbols.hpp"
#include "ops/geometry.hpp"
#include "ops/operands.hpp"
#include "rules/helpers.hpp"

namespace onnxfit {
namespace {

Ints amounts_of(const Node& n) { return require(pad_amounts(n), "the pads must be constant"); }

Ints growing_amounts(const Node& n) {
  Ints amounts = amounts_of(n);
  require(std::ranges::none_of(amounts, [](int64_t amount) { return amount < 0; }), "it must not crop");
  return amounts;
}

Expr filler(const Node& n, Builder& b) {
  return is_absent(n.input(2)) ? scalar_like(b.input(0), 0) : reshape(b.input(2), {});
}

Outcome pad_spelt_out(const Node& n, Builder& b) {
  const bool lacks_value = n.string_attr("mode") == "constant" && is_absent(n.input(2));
  require(n.input(3) || lacks_value, "it is spelt out");
  return b.like(n, {b.input(0), b.ints(amounts_of(n)), n.string_attr("mode") == "constant" ? filler(n, b) : Expr()});
}

Outcome crop_as_slice(const Node& n, Builder& b) {
  const Ints amounts = amounts_of(n);
  require(std::ranges::any_of(amounts, [](int64_t amount) { return amount < 0; }), "it must crop");
  const int64_t rank = b.input(0).rank();
  const auto crop = [&](Expr x) {
    for (int64_t axis = 0; axis < rank; ++axis) {
      const int64_t after = amounts[axis + rank];
      x = slice(x, axis, std::max<int64_t>(-amounts[axis], 0), after < 0 ? after : INT64_MAX);
    }
    return x;
  };
  Ints growth = amounts;
  for (int64_t& amount : growth) amount = std::max<int64_t>(amount, 0);
  const auto grow = [&](Expr x) {
    return growth == Ints(growth.size()) ? x : b.like(n, {x, b.ints(growth), b.input(2)});
  };
  // A crop that is longer than the axis goes on into the constant margin of the other side.
  const bool may_crop_margin = std::ranges::any_of(iota(0, rank), [&](int64_t axis) {
    const auto [least, most] = std::minmax(amounts[axis], amounts[axis + rank]);
    return least < 0 && most > 0 && !provably_nonnegative(b.input(0).dim(axis) + least);
  });
  return may_crop_margin && n.string_attr("mode") == "constant" ? crop(grow(b.input(0))) : grow(crop(b.input(0)));
}

Outcome pad_by_axis(const Node& n, Builder& b) {
  Ints rest = growing_amounts(n);
  const Ints none(rest.size());
  Ints own = none;
  const int64_t rank = b.input(0).rank();
  for (int64_t axis = rank - 1; axis >= 0 && own == none; --axis) {
    for (const int64_t side : {axis, axis + rank}) std::swap(own[side], rest[side]);
  }
  if (own == none) return b.input(0);
  require(rest != none, "it pads one axis");
  return b.like(n, {b.like(n, {b.input(0), b.ints(own), b.input(2)}), b.ints(rest), b.input(2)});
}

void require_whole_turn(const Dim& size, int64_t before) {
  require(before <= least_if_positive(size),
          "ONNX Runtime and ONNX disagree on a first margin that wraps more than once, so the axis must be as long");
}

/// What one side of one axis gains.
Expr margin(const Node& n, Builder& b, Expr x, int64_t axis, int64_t width, bool before) {
  const std::string mode = n.string_attr("mode");
  Shape shape = x.shape();
  shape[axis] = width;
  if (mode == "constant") return expand(filler(n, b), shape);
  if (mode == "edge") {
    require(width <= most_pieces, "the margin is too wide");
    return concat(Exprs(width, before ? slice(x, axis, 0, 1) : slice(x, axis, -1, INT64_MAX)), axis);
  }
  const bool wraps = mode == "wrap";
  if (wraps && before) require_whole_turn(x.dim(axis), width);
  if (wraps && !x.dim(axis).is_static() && width > least_if_positive(x.dim(axis))) {
    require(width <= most_pieces, "the margin is too wide");
    return slice(concat(Exprs(width, slice(x, axis, 0, width)), axis), axis, 0, width);
  }
  // Runtimes refuse to reflect an axis that is no longer than the margin.
  require(!x.dim(axis).is_static() || width <= x.size(axis) - (wraps ? 0 : 1),
          "the margin must be narrower than the axis");
  if (wraps) return before ? slice(x, axis, -width, INT64_MAX) : slice(x, axis, 0, width);
  if (width == 1) return before ? slice(x, axis, 1, 2) : slice(x, axis, -2, -1);
  return before ? slice(x, axis, width, 0, -1) : slice(x, axis, -2, -2 - width, -1);
}

Outcome pad_as_concat(const Node& n, Builder& b) {
  const Ints amounts = growing_amounts(n);
  Expr x = b.input(0);
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
    Exprs parts = {x};
    if (amounts[axis] > 0) parts.insert(parts.begin(), margin(n, b, x, axis, amounts[axis], true));
    if (amounts[axis + x.rank()] > 0) parts.push_back(margin(n, b, x, axis, amounts[axis + x.rank()], false));
    x = concat(parts, axis);
  }
  return x;
}

int64_t source_position(const std::string& mode, int64_t position, int64_t size) {
  if (mode == "edge" || size == 1) return std::clamp<int64_t>(position, 0, size - 1);
  const int64_t period = mode == "wrap" ? size : 2 * (size - 1);
  const int64_t phase = ((position % period) + period) % period;
  return phase < size ? phase : period - phase;
}

Outcome pad_as_gather(const Node& n, Builder& b) {
  const std::string mode = n.string_attr("mode");
  require(mode != "constant", "the margin must come from the data");
  const Ints amounts = growing_amounts(n);
  Expr x = b.input(0);
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
    const int64_t after = amounts[axis + x.rank()];
    if (amounts[axis] == 0 && after == 0) continue;
    const int64_t size = x.size(axis);
    require(size > 0 && amounts[axis] + size + after <= most_indices, "the axis must be neither empty nor too long");
    if (mode == "wrap") require_whole_turn(size, amounts[axis]);
    Ints sources = iota(-amounts[axis], size + after);
    for (int64_t& position : sources) position = source_position(mode, position, size);
    x = gather(x, axis, sources);
  }
  return x;
}

}  // namespace

void add_pad_rules(Rules& rules) {
  constexpr std::string_view constant =
      "(float[N,3,4] x) => (y) <int64[6] p = {0,1,2,0,0,1}, float v = {1.5}> { y = Pad(x, p, v) }";
  constexpr std::string_view reflect =
      "(float[2,4,5] x) => (y) <int64[6] p = {0,1,4,0,3,2}> { y = Pad<mode = \"reflect\">(x, p) }";
  constexpr std::string_view edge = "(float[3,4] x) => (y) <int64[4] p = {2,0,1,5}> { y = Pad<mode = \"edge\">(x, p) }";
  constexpr std::string_view wrap = "(float[3,4] x) => (y) <int64[4] p = {2,0,1,4}> { y = Pad<mode = \"wrap\">(x, p) }";

  rules.push_back(
      {.name = "pad-spelt-out",
       .roots = "Pad",
       .accuracy = Accuracy::exact,
       .identity = "Axes that are not listed get no padding, and the default value is 0.",
       .fires = {"(float[2,3] x) => (y) <int64[2] p = {1,2}, int64[1] a = {-1}> { y = Pad(x, p, \"\", a) }"},
       .declines = {constant},
       .build = pad_spelt_out});
  rules.push_back({.name = "crop-as-slice",
                   .roots = "Pad",
                   .accuracy = Accuracy::exact,
                   .identity = "Negative padding is a Slice.",
                   .fires = {"(float[N,5] x) => (y) <int64[4] p = {-1,2,0,-2}> { y = Pad(x, p) }"},
                   .build = crop_as_slice});
  rules.push_back({.name = "pad-by-axis",
                   .roots = "Pad",
                   .accuracy = Accuracy::exact,
                   .identity = "The last axis that grows is padded first, and then the others.",
                   .fires = {constant, reflect},
                   .build = pad_by_axis});
  rules.push_back({.name = "pad-as-concat",
                   .roots = "Pad",
                   .accuracy = Accuracy::exact,
                   .identity = "A margin is a constant block or slices of the data, joined to it.",
                   .fires = {constant, reflect, edge, wrap,
                             "(float[2,T] x) => (y) <int64[4] p = {0,2,0,2}> { y = Pad<mode = \"reflect\">(x, p) }",
                             "(float[2,T] x) => (y) <int64[4] p = {0,1,0,7}> { y = Pad<mode = \"wrap\">(x, p) }"},
                   .declines = {"(float[2,T] x) => (y) <int64[4] p = {0,4,0,0}> { y = Pad<mode = \"wrap\">(x, p) }"},
                   .build = pad_as_concat});
  rules.push_back({.name = "pad-as-gather",
                   .roots = "Pad",
                   .accuracy = Accuracy::exact,
                   .identity = "Reflect, edge and wrap read each position from a fixed index.",
                   .fires = {reflect, edge, wrap},
                   .declines = {constant},
                   .build = pad_as_gather});
}

}  // namespace onnxfit
