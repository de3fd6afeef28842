#include "shapes/einsum_sizes.hpp"

#include <algorithm>
#include <map>

#include "shapes/geometry.hpp"
#include "shapes/operands.hpp"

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

}  // namespace onnxfit
