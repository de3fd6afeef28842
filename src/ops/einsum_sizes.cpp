#include "ops/einsum_sizes.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "ops/geometry.hpp"
#include "ops/operands.hpp"

namespace onnxfit {
namespace {

/// Each letter of a term with its axis. Those after an ellipsis count from the end.
std::vector<std::pair<char, int64_t>> lettered_axes(std::string_view term, int64_t rank) {
  std::vector<std::pair<char, int64_t>> axes;
  for (size_t i = 0; i < term.size(); ++i) {
    const int64_t axis = static_cast<int64_t>(i) - (i > term.find('.') ? std::ssize(term) : 0);
    if (term[i] != '.') axes.emplace_back(term[i], normal_axis(axis, rank));
  }
  return axes;
}

}  // namespace

void broadcast_einsum_sizes(Node& node) {
  std::string equation = node.string_attr("equation");
  std::erase(equation, ' ');
  // Without an arrow, the result has only letters that occur once.
  const size_t arrow = equation.find("->");
  if (arrow == std::string::npos || !shape_of(node.output()) || !std::ranges::all_of(node.inputs(), shape_of)) return;
  std::map<char, Shape> sizes;
  std::string_view terms = std::string_view(equation).substr(0, arrow);
  for (const Value* input : node.inputs()) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    for (const auto& [letter, axis] : lettered_axes(term, *input->rank())) {
      sizes[letter] = broadcast_shapes(sizes[letter], {(*input->type.shape)[axis]});
    }
  }
  Shape& result = *node.output()->type.shape;
  for (const auto& [letter, axis] : lettered_axes(equation.substr(arrow + 2), std::ssize(result))) {
    if (sizes.contains(letter)) result[axis] = sizes[letter][0];
  }
}

void put_broadcast_operand_last(Node& node) {
  const Strings terms = split_text(join(split_text(node.string_attr("equation"), " "), ""), ",->");
  if (terms.size() != 3 || node.inputs().size() != 2 || !std::ranges::all_of(node.inputs(), shape_of)) return;
  const auto is_broadcast = [&](size_t slot) {
    for (const auto& [letter, axis] : lettered_axes(terms[slot], *node.input(slot)->rank())) {
      if (terms[2].find(letter) == std::string::npos || (*node.input(slot)->type.shape)[axis] != 1) continue;
      for (const auto& [same, other] : lettered_axes(terms[1 - slot], *node.input(1 - slot)->rank())) {
        if (same == letter && (*node.input(1 - slot)->type.shape)[other] != 1) return true;
      }
    }
    return false;
  };
  if (!is_broadcast(0) || is_broadcast(1)) return;
  node.set_inputs({node.input(1), node.input(0)});
  node.attributes.set({"equation", terms[1] + "," + terms[0] + "->" + terms[2]});
}

}  // namespace onnxfit
