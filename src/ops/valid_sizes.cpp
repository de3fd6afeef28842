#include "ops/valid_sizes.hpp"

#include <algorithm>

#include "ops/traits.hpp"

namespace onnxfit {
namespace {

bool is_empty(const Ints& dims) { return std::ranges::count(dims, 0) > 0; }

bool reduces_from_the_end(const Node& node) {
  if (node.is_any("ArgMax ArgMin")) return node.int_attr("axis") < 0;
  const Value* axes = is_reduction(node) ? node.input(1) : nullptr;
  return axes && axes->known && std::ranges::any_of(axes->known->ints(), [](int64_t axis) { return axis < 0; });
}

bool repeats_margin(const Node& node) {
  return node.op == "Pad" && (node.string_attr("mode") == "wrap" || node.string_attr("mode") == "reflect") &&
         node.input(1)->known && !node.input(3);
}

}  // namespace

std::optional<std::pair<Dim, int64_t>> size_fixed_by_weights(const Node& node) {
  if (!node.is_any("Conv MatMul Gemm") || !node.input(0) || !node.input(1)) return std::nullopt;
  const auto& shape = node.input(0)->type.shape;
  const auto weights = node.input(1)->dims();
  if (!shape || shape->size() < 2 || !weights || weights->size() < 2 || node.int_attr("transA", 0) != 0)
    return std::nullopt;
  if (node.op == "Conv") return std::pair((*shape)[1], (*weights)[1] * node.int_attr("group"));
  return std::pair(shape->back(), (*weights)[weights->size() - (node.int_attr("transB", 0) == 0 ? 2 : 1)]);
}

Ints table_lengths(const Node& node) {
  const Tensor* table = node.is_any("Gather Slice") ? node.constant_input(0) : nullptr;
  if (!table || table->rank() == 0) return {};
  return node.op == "Slice" ? table->dims() : Ints{table->dims().front()};
}

std::vector<Value*> deciding_tensors(const Node& node) {
  if (node.op == "Loop") return node.outputs();
  if (node.op == "Concat") return node.inputs();
  const bool is_suspect = reduces_from_the_end(node) || repeats_margin(node) || has(node, Trait::pool);
  return is_suspect ? std::vector{node.input(0)} : std::vector<Value*>();
}

std::string_view arbitrary_result(const Node& node, std::vector<Ints> sizes) {
  if (node.op == "Loop") {
    const size_t carried = node.inputs().size() - 2;
    const bool is_idle = sizes.size() > carried && !sizes[carried].empty() && sizes[carried][0] == 0;
    return is_idle ? "gathers the outputs of a Loop that never runs" : "";
  }
  if (node.op == "Concat") {
    const int64_t axis = node.int_attr("axis");
    for (Ints& dims : sizes) {
      if (axis < std::ssize(dims) && -axis <= std::ssize(dims)) dims[normal_axis(axis, std::ssize(dims))] = 0;
    }
    return std::ranges::count(sizes, sizes[0]) < std::ssize(sizes) ? "joins empty tensors whose sizes disagree" : "";
  }
  const Ints& x = sizes[0];
  if (repeats_margin(node)) {
    const Ints pads = node.input(1)->known->ints();
    const bool reflects = node.string_attr("mode") == "reflect";
    for (size_t i = 0; i < std::min(pads.size(), (reflects ? 2 : 1) * x.size()); ++i) {
      if (pads[i] > std::max<int64_t>(x[i % x.size()] - (reflects ? 1 : 0), 0)) return "pads more than a tensor holds";
    }
    return "";
  }
  if (has(node, Trait::pool)) return is_empty({x.begin() + 1, x.end()}) ? "pools an empty image" : "";
  return is_empty(x) ? "reduces an empty tensor along a negative axis" : "";
}

}  // namespace onnxfit
