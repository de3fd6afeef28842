#include "ops/traits.hpp"

#include <algorithm>

#include "ir/graph.hpp"
#include "ops/op_info.hpp"

namespace onnxfit {
namespace {

/// For sizes and repeats, which nothing bounds.
constexpr int64_t modest_count = 4;

bool any_inside(const Node& node, bool (*has_trait)(const Node&)) {
  return std::ranges::any_of(node.bodies(), [&](const Body& body) {
    return std::ranges::any_of(body.graph->nodes(), [&](const Node* inner) { return has_trait(*inner); });
  });
}

}  // namespace

Trait traits_of(OpId op) { return op_table()[op].traits; }

bool is_heavy(const Node& node) { return info_of(node).multiply_adds || any_inside(node, is_heavy); }

bool is_random(const Node& node) {
  if (!has(node, Trait::random)) return any_inside(node, is_random);
  // Dropout is an identity unless it is told to train.
  return !has(node, Trait::identity) || (node.input(2) && node.input(2)->scalar() != 0.0);
}

Role role_of(const Node& node, size_t slot) {
  const auto& roles = info_of(node).roles;
  return slot < roles.size() ? roles[slot] : Role::data;
}

std::optional<int64_t> operand_limit(const Node& node, size_t slot) {
  const Role role = role_of(node, slot);
  if (role != Role::index && role != Role::count && role != Role::total_length) return std::nullopt;
  return info_of(node).limit ? info_of(node).limit(node, slot) : modest_count;
}

std::optional<double> degree_of(const Node& node) {
  if (role_of(node, 1) == Role::exponent) return node.input(1)->scalar();
  if (has_all(node, Trait::bilinear | Trait::broadcasting) && node.input(0) == node.input(1)) return 2;
  return info_of(node).degree != 0 ? std::optional(info_of(node).degree) : std::nullopt;
}

OpId float_op_of(OpId quantized) { return op_table()[quantized].float_op; }

OpId quantized_op_of(OpId op) { return op_table()[op].quantized_op; }

}  // namespace onnxfit
