#include <algorithm>

#include "ir/op_traits.hpp"
#include "ir/symbols.hpp"
#include "ops/geometry.hpp"
#include "ops/operands.hpp"
#include "ops/type_rules.hpp"

namespace onnxfit {
namespace {

using Contents = std::optional<std::vector<Dim>>;

constexpr int64_t longest_contents = 64;

bool holds_sizes(DType dtype) { return dtype == DType::int64 || dtype == DType::int32 || dtype == DType::boolean; }

Contents contents_of(const Value* value) {
  if (value->known && (!value->known->is_small() || !holds_sizes(value->dtype()))) return std::nullopt;
  return known_dims(value);
}

std::optional<Dim> are_equal(const Dim& a, const Dim& b) {
  if (a == b) return 1;
  const auto is_negative = [](const Dim& size) { return size.is_static() && size.value() < 0; };
  // A dynamic size may well be 0, as an empty cache's is, so only signs tell more.
  const bool signs_differ = (is_negative(a) && provably_nonnegative(b)) || (is_negative(b) && provably_nonnegative(a));
  return provably_different(a, b) || signs_differ ? std::optional<Dim>(0) : std::nullopt;
}

std::optional<Dim> combine(OpId op, const std::vector<Dim>& operands) {
  const Dim& a = operands[0];
  const Dim& b = operands[1];
  if (op == "Add") return a + b;
  if (op == "Sub") return a - b;
  if (op == "Mul") return a * b;
  if (op == "Equal") return are_equal(a, b);
  if (op == "Where") return a.is_static() ? std::optional(operands[a == 0 ? 2 : 1]) : std::nullopt;
  // Div truncates and Mod has two sign conventions; all agree with floor on positive numbers.
  if (b == 0 || !provably_nonnegative(a) || !provably_nonnegative(b)) return std::nullopt;
  return op == "Div" ? floor_div(a, b) : a - (floor_div(a, b) * b);
}

Contents elementwise(const Node& node, size_t count) {
  std::vector<std::vector<Dim>> columns(count);
  for (const Value* input : node.inputs()) {
    const Contents contents = contents_of(input);
    if (!contents || (contents->size() != 1 && contents->size() != count)) return std::nullopt;
    for (size_t i = 0; i < count; ++i) columns[i].push_back((*contents)[i % contents->size()]);
  }
  std::vector<Dim> result;
  for (const std::vector<Dim>& column : columns) {
    const std::optional<Dim> element = combine(node.op, column);
    if (!element) return std::nullopt;
    result.push_back(*element);
  }
  return result;
}

Contents pick(const std::vector<Dim>& from, const Ints& indices) {
  std::vector<Dim> result;
  for (const int64_t index : indices) {
    if (index < -std::ssize(from) || index >= std::ssize(from)) return std::nullopt;
    result.push_back(from[index < 0 ? index + std::ssize(from) : index]);
  }
  return result;
}

Contents pick(const std::vector<Dim>& from, const SliceAxis& slice) {
  const Stride stride = resolve_slice(slice, std::ssize(from));
  Ints indices;
  for (int64_t i = 0; i < stride.count; ++i) indices.push_back(stride.start + (i * stride.step));
  return pick(from, indices);
}

Contents concatenation(const Node& node) {
  std::vector<Dim> result;
  for (const Value* input : node.inputs()) {
    const Contents part = contents_of(input);
    if (!part) return std::nullopt;
    result.insert(result.end(), part->begin(), part->end());
  }
  return result;
}

Contents derive(const Node& node, size_t count) {
  if (node.is_any("Shape Size")) {
    const Shape* shape = shape_of(node.input(0));
    if (!shape) return std::nullopt;
    if (node.op == "Size") return std::vector{product(*shape)};
    return pick(*shape, SliceAxis{.start = node.int_attr("start"), .end = node.int_attr("end", INT64_MAX)});
  }
  if (std::ranges::none_of(node.inputs(), [](const Value* input) { return input && input->contents; }))
    return std::nullopt;
  if (node.is_any("Add Sub Mul Div Mod Equal Where")) return elementwise(node, count);

  Contents first = contents_of(node.input(0));
  if (!first) return std::nullopt;
  if (is_view(node) || (node.op == "Cast" && node.output()->dtype() != DType::boolean)) return first;
  if (node.input(0)->rank() != 1) return std::nullopt;
  if (node.op == "Concat") return concatenation(node);
  if (node.op == "ReduceProd" && reduced_axes(node) == Ints{0}) return std::vector{product(*first)};
  if (node.op == "Gather" && node.input(1)->known) return pick(*first, node.input(1)->known->ints());
  if (node.op == "Slice") {
    const auto slices = slice_axes(node);
    if (slices && slices->size() == 1) return pick(*first, slices->front());
  }
  return std::nullopt;
}

}  // namespace

void infer_contents(Node& node) {
  Value* output = node.output();
  if (!output || node.outputs().size() != 1 || !holds_sizes(output->dtype())) return;
  const std::optional<Ints> dims = output->dims();
  if (!dims || dims->size() > 1 || element_count(*dims) > longest_contents) return;

  const auto count = static_cast<size_t>(element_count(*dims));
  Contents contents = derive(node, count);
  if (!contents || contents->size() != count) return;
  if (const std::optional<Ints> numbers = static_dims(*contents)) {
    output->known = Tensor::from_ints(output->dtype(), *dims, *numbers);
  } else {
    output->contents = std::move(contents);
  }
}

}  // namespace onnxfit
