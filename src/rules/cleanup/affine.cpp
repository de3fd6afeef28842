#include "rules/cleanup/affine.hpp"

#include <algorithm>
#include <cmath>

#include "ops/operands.hpp"
#include "rules/helpers.hpp"

namespace onnxfit {
namespace {

constexpr int64_t most_channels = int64_t{1} << 20U;

/// A trained normalization has no tricks in it, so only overflow limits it.
bool is_moderate(const AffineNode& affine, bool trained = false) {
  const bool narrow = bit_width(affine.x->dtype()) < 32;
  const double largest = narrow ? 256 : trained ? 1e12 : 0x1p16;
  return std::ranges::all_of(affine.channels, [&](const Affine& each) {
    return std::abs(each.scale) <= largest && (std::abs(each.scale) >= 1 / largest || trained || affine.axis) &&
           std::abs(each.shift) <= (trained ? largest : largest / 16);
  });
}

std::optional<AffineNode> from_batch_norm(const Node& node) {
  const std::optional<int64_t> rank = node.input(0)->rank();
  if (!rank || *rank < 2 || node.int_attr("training_mode") != 0) return std::nullopt;
  std::vector<std::vector<double>> parameters;
  for (size_t slot = 1; slot <= 4; ++slot) {
    const Tensor* tensor = node.constant_input(slot);
    if (!tensor || tensor->size() != node.constant_input(1)->size()) return std::nullopt;
    parameters.push_back(tensor->doubles());
  }
  AffineNode affine{.x = node.input(0), .axis = 1 - *rank};
  for (size_t i = 0; i < parameters[0].size(); ++i) {
    const double scale = parameters[0][i] / std::sqrt(parameters[3][i] + node.float_attr("epsilon"));
    affine.channels.push_back({scale, parameters[1][i] - (parameters[2][i] * scale)});
  }
  return affine;
}

std::optional<AffineNode> from_arithmetic(const Node& node) {
  const size_t fixed = node.constant_input(1) ? 1 : 0;
  const Tensor* constant = node.constant_input(fixed);
  AffineNode affine{.x = node.input(1 - fixed)};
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
  for (const double value : constant->doubles()) affine.channels.push_back(affine_step(node.op, fixed, value));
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
int step_count(const AffineNode& affine) { return (affine.scales() ? 1 : 0) + (affine.shifts() ? 1 : 0); }

Outcome merge_affine(const Node& n, Builder& b) {
  constexpr int longest_chain = 3;
  const auto inner_of = [](const Value& x) {
    return x.producer() && x.sole_consumer() && x.producer()->op != "BatchNormalization" ? x.producer() : nullptr;
  };
  if (std::ranges::none_of(n.inputs(),
                           [&](const Value* x) { return inner_of(*x) && inner_of(*x)->is_any("Add Sub Mul Div Neg"); }))
    return Declined{};
  std::optional<AffineNode> total = affine_of(n);
  for (int length = 2; total && length <= longest_chain && inner_of(*total->x); ++length) {
    const std::optional<AffineNode> inner = affine_of(*inner_of(*total->x));
    if (!inner || (inner->axis && total->axis && inner->axis != total->axis)) break;
    AffineNode both{.x = inner->x, .axis = inner->axis ? inner->axis : total->axis};
    for (size_t i = 0; i < std::max(inner->channels.size(), total->channels.size()); ++i) {
      both.channels.push_back(
          total->channels[i % total->channels.size()].after(inner->channels[i % inner->channels.size()]));
    }
    total = both;
    if (step_count(both) >= length || !is_moderate(both)) continue;
    Expr x = b.use(both.x);
    if (both.scales()) x = x * along(b, x.dtype(), both.all(&Affine::scale), both.axis);
    return both.shifts() ? x + along(b, x.dtype(), both.all(&Affine::shift), both.axis) : x;
  }
  return Declined{};
}

}  // namespace

std::vector<double> AffineNode::all(double Affine::* part) const {
  std::vector<double> values(channels.size());
  std::ranges::transform(channels, values.begin(), part);
  return values;
}

bool AffineNode::scales() const { return std::ranges::count(channels, 1, &Affine::scale) != std::ssize(channels); }
bool AffineNode::shifts() const { return std::ranges::count(channels, 0, &Affine::shift) != std::ssize(channels); }

std::optional<AffineNode> affine_of(const Node& node) {
  const DType dtype = node.output() ? node.output()->dtype() : DType::undefined;
  if (!is_float(dtype)) return std::nullopt;
  std::optional<AffineNode> affine;
  if (node.op == "Neg") affine = {.x = node.input(0), .channels = {{-1, 0}}};
  if (node.op == "BatchNormalization") affine = from_batch_norm(node);
  if (node.is_any("Add Sub Mul Div")) affine = from_arithmetic(node);
  return affine && !affine->channels.empty() && is_moderate(*affine, node.op == "BatchNormalization") ? affine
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
