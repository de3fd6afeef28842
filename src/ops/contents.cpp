#include "ops/evaluate.hpp"
#include "ops/families/family.hpp"

namespace onnxfit {
namespace {

constexpr int64_t longest_contents = 64;

bool holds_sizes(DType dtype) { return dtype == DType::int64 || dtype == DType::int32 || dtype == DType::boolean; }

}  // namespace

namespace families {

Contents contents_of(const Value* value) {
  if (value->known && (!value->known->is_small() || !holds_sizes(value->dtype()))) return std::nullopt;
  return known_dims(value);
}

Contents listed_contents(const Node& node) {
  return node.input(0)->rank() == 1 ? contents_of(node.input(0)) : std::nullopt;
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

}  // namespace families

void infer_contents(Node& node) {
  Value* output = node.output();
  const auto derive = info_of(node).contents;
  const auto has_contents = [](const Value* input) { return input && input->contents; };
  if (!derive || (!has(node, Trait::shape_only) && std::ranges::none_of(node.inputs(), has_contents))) return;
  if (!output || node.outputs().size() != 1 || !holds_sizes(output->dtype())) return;
  const std::optional<Ints> dims = output->dims();
  if (!dims || dims->size() > 1 || element_count(*dims) > longest_contents) return;

  Contents contents = derive(node);
  if (!contents || std::ssize(*contents) != element_count(*dims)) return;
  if (const std::optional<Ints> numbers = static_dims(*contents)) {
    output->known = Tensor::from_ints(output->dtype(), *dims, *numbers);
  } else {
    output->contents = std::move(contents);
  }
}

}  // namespace onnxfit
