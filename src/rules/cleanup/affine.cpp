#include "rules/cleanup/affine.hpp"

#include <algorithm>
#include <cmath>

#include "ops/operands.hpp"
#include "rules/helpers.hpp"

namespace onnxfit {
namespace {

constexpr int64_t most_channels = int64_t{1} << 20U;

/// A trained normalization has no tricks in it, so only overflow limits it.
bool is_moderate(const Affine& affine, bool trained = false) {
  const bool narrow = bit_width(affine.x->dtype()) < 32;
  const double largest = narrow ? 256 : trained ? 1e12 : 0x1p16;
  const auto is_moderate_scale = [&](double scale) {
    return std::abs(scale) <= largest && (std::abs(scale) >= 1 / largest || trained || affine.axis);
  };
  return std::ranges::all_of(affine.scale, is_moderate_scale) && std::ranges::all_of(affine.shift, [&](double shift) {
           return std::abs(shift) <= (trained ? largest : largest / 16);
         });
}

std::optional<Affine> from_batch_norm(const Node& node) {
  const std::optional<int64_t> rank = node.input(0)->rank();
  if (!rank || *rank < 2 || node.int_attr("training_mode") != 0) return std::nullopt;
  std::vector<std::vector<double>> parameters;
  for (size_t slot = 1; slot <= 4; ++slot) {
    const Tensor* tensor = node.constant_input(slot);
    if (!tensor || tensor->size() != node.constant_input(1)->size()) return std::nullopt;
    parameters.push_back(tensor->doubles());
  }
  Affine affine{.x = node.input(0), .axis = 1 - *rank, .scale = parameters[0], .shift = parameters[1]};
  for (size_t i = 0; i < affine.scale.size(); ++i) {
    affine.scale[i] /= std::sqrt(parameters[3][i] + node.float_attr("epsilon"));
    affine.shift[i] -= parameters[2][i] * affine.scale[i];
  }
  return affine;
}

std::optional<Affine> from_arithmetic(const Node& node) {
  const size_t fixed = node.constant_input(1) ? 1 : 0;
  const Tensor* constant = node.constant_input(fixed);
  Affine affine{.x = node.input(1 - fixed)};
  const Shape* shape = shape_of(affine.x);
  if (!constant || affine.x->constant() || (node.op == "Div" && fixed == 0)) return std::nullopt;
  if (constant->size() == 0 || constant->size() > most_channels) return std::nullopt;
  if (constant->rank() > (shape ? std::ssize(*shape) : 0)) return std::nullopt;
  for (int64_t axis = -constant->rank(); axis < 0; ++axis) {
    const int64_t size = constant->dims().end()[axis];
    if (size == 1) continue;
    if (affine.axis || shape->end()[axis] != size) return std::nullopt;
    affine.axis = axis;
  }
  for (const double value : constant->doubles()) {
    const bool negates_x = node.op == "Sub" && fixed == 0;
    affine.scale.push_back(node.op == "Mul" ? value : node.op == "Div" ? 1 / value : negates_x ? -1 : 1);
    affine.shift.push_back(node.op == "Add" || negates_x ? value : node.op == "Sub" ? -value : 0);
  }
  return affine;
}

/// Lays per-channel numbers out to broadcast along `axis`.
Expr along(Builder& b, DType dtype, const std::vector<double>& values, std::optional<int64_t> axis) {
  if (!axis || std::ranges::count(values, values[0]) == std::ssize(values)) return b.scalar(dtype, values[0]);
  Ints dims(-*axis, 1);
  dims[0] = std::ssize(values);
  return b.constant(dtype, dims, values);
}

Outcome drop_neutral(const Node& n, Builder& b) {
  const bool commutes = n.is_any("Add Mul");
  for (size_t slot = commutes ? 0 : 1; slot < 2; ++slot) {
    const Tensor* constant = n.constant_input(slot);
    Value* x = n.input(1 - slot);
    if (!constant || constant->size() > most_channels || !is_arithmetic(constant->dtype())) continue;
    if (constant->rank() > 0 && (!x->type.shape || x->type.shape != n.output()->type.shape)) continue;
    const std::vector<double> values = constant->doubles();
    if (std::ranges::count(values, n.is_any("Add Sub") ? 0 : 1) == std::ssize(values)) return b.use(x);
  }
  return Declined{};
}

/// The steps that x * scale + shift takes.
int step_count(const Affine& affine) { return (affine.scales() ? 1 : 0) + (affine.shifts() ? 1 : 0); }

Outcome merge_affine(const Node& n, Builder& b) {
  constexpr int longest_chain = 3;
  const auto inner_of = [](const Value& x) {
    return x.producer() && x.sole_consumer() && x.producer()->op != "BatchNormalization" ? x.producer() : nullptr;
  };
  if (std::ranges::none_of(n.inputs(),
                           [&](const Value* x) { return inner_of(*x) && inner_of(*x)->is_any("Add Sub Mul Div Neg"); }))
    return Declined{};
  std::optional<Affine> total = affine_of(n);
  for (int length = 2; total && length <= longest_chain && inner_of(*total->x); ++length) {
    const std::optional<Affine> inner = affine_of(*inner_of(*total->x));
    if (!inner || (inner->axis && total->axis && inner->axis != total->axis)) break;
    Affine both{.x = inner->x, .axis = inner->axis ? inner->axis : total->axis};
    for (size_t i = 0; i < std::max(inner->scale.size(), total->scale.size()); ++i) {
      const double scale = total->scale[i % total->scale.size()];
      both.scale.push_back(inner->scale[i % inner->scale.size()] * scale);
      both.shift.push_back((inner->shift[i % inner->shift.size()] * scale) + total->shift[i % total->shift.size()]);
    }
    total = both;
    if (step_count(both) >= length || !is_moderate(both)) continue;
    Expr x = b.use(both.x);
    if (both.scales()) x = x * along(b, x.dtype(), both.scale, both.axis);
    return both.shifts() ? x + along(b, x.dtype(), both.shift, both.axis) : x;
  }
  return Declined{};
}

}  // namespace

bool Affine::scales() const { return std::ranges::count(scale, 1) != std::ssize(scale); }
bool Affine::shifts() const { return std::ranges::count(shift, 0) != std::ssize(shift); }

std::optional<Affine> affine_of(const Node& node) {
  const DType dtype = node.output() ? node.output()->dtype() : DType::undefined;
  if (!is_float(dtype)) return std::nullopt;
  std::optional<Affine> affine;
  if (node.op == "Neg") affine = {.x = node.input(0), .scale = {-1}, .shift = {0}};
  if (node.op == "BatchNormalization") affine = from_batch_norm(node);
  if (node.is_any("Add Sub Mul Div")) affine = from_arithmetic(node);
  return affine && !affine->scale.empty() && is_moderate(*affine, node.op == "BatchNormalization") ? affine
                                                                                                   : std::nullopt;
}

void add_affine_cleanups(Rules& rules) {
  rules.push_back({.name = "drop-neutral",
                   .roots = "Add Div Mul Pow Sub",
                   .kind = Rule::Kind::cleanup,
                   .identity = "x + 0 = x - 0 = x * 1 = x / 1 = x ^ 1 = x, where the constant does not enlarge x.",
                   .fires = {"(float[N,2] x) => (y) <float[2] c = {0,0}> { y = Add(c, x) }",
                             "(int64[3] n) => (y) <int64 c = {1}> { y = Div(n, c) }"},
                   .declines = {"(float[1,2] x) => (y) <float[2,1] c = {1,1}> { y = Mul(x, c) }",
                                "(float[2] x) => (y) <float c = {0}> { y = Sub(c, x) }"},
                   .build = drop_neutral});
  rules.push_back(
      {.name = "merge-scales-and-shifts",
       .roots = "Add Div Mul Neg Sub",
       .kind = Rule::Kind::cleanup,
       .identity = "A chain of constant scales and shifts is one scale and one shift.",
       .fires = {"(float[N,3,2] x, float[3,1] A) => (y) <float c = {6}> { d = Div(x, c) y = Mul(A, d) }",
                 "(float[N,3] x, float[3] A) => (y) <float c = {2}> { m = Mul(x, c) a = Add(m, A) y = Div(a, c) }"},
       .declines = {"(float[3] x) => (y) <float c = {12582912}> { a = Add(x, c) y = Sub(a, c) }",
                    "(float[3] x) => (y) <float c = {1e30}> { a = Mul(x, c) y = Mul(a, c) }",
                    "(float[3] x) => (y) <float c = {2}> { a = Add(x, c) y = Mul(a, c) }"},
       .build = merge_affine});
}

}  // namespace onnxfit
