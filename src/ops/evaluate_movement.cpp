#include <algorithm>
#include <cstring>

#include "ir/op_traits.hpp"
#include "ops/evaluators.hpp"
#include "ops/geometry.hpp"
#include "ops/operands.hpp"
#include "ops/rearranged.hpp"

namespace onnxfit {
namespace {

const Tensor& operand(const Node& node, size_t slot) { return *node.input(slot)->known; }
size_t width_of(const Tensor& tensor) { return static_cast<size_t>(bit_width(tensor.dtype()) / 8); }

Tensor transposed(const Tensor& source, const Ints& perm, const Ints& dims) {
  const Strides original = row_major(source.dims());
  Strides layout;
  for (const int64_t axis : perm) layout.strides.push_back(original.strides[axis]);
  return rearranged(source, dims, layout);
}

Tensor sliced(const Tensor& source, const std::vector<SliceAxis>& slices, const Ints& dims) {
  Strides layout = row_major(source.dims());
  for (const SliceAxis& slice : slices) {
    const Stride stride = resolve_slice(slice, source.dims()[slice.axis]);
    layout.offset += stride.start * layout.strides[slice.axis];
    if (stride.count > 1) layout.strides[slice.axis] *= stride.step;
  }
  return rearranged(source, dims, layout);
}

Tensor tiled(const Tensor& source, const Ints& repeats, const Ints& dims) {
  const Strides original = row_major(source.dims());
  Ints interleaved;
  Strides layout;
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    interleaved.insert(interleaved.end(), {repeats[axis], source.dims()[axis]});
    layout.strides.insert(layout.strides.end(), {0, original.strides[axis]});
  }
  return rearranged(source, interleaved, layout).reshaped(dims);
}

Tensor concatenated(const std::vector<Tensor>& parts, int64_t axis, const Ints& dims) {
  const auto compute = [=] {
    std::vector<std::byte> result(byte_size(parts[0].dtype(), dims));
    Strides place = row_major(dims);
    for (const Tensor& part : parts) {
      copy_strided(part.dims(), width_of(part), part.bytes().data, row_major(part.dims()), result.data(), place);
      place.offset += part.dims()[axis] * place.strides[axis];
    }
    return Bytes::owning(std::move(result));
  };
  return Tensor::lazy(parts[0].dtype(), dims, compute, parts);
}

std::optional<Tensor> gathered(const Node& node, const Ints& dims) {
  const Tensor& source = operand(node, 0);
  const int64_t axis = normal_axis(node.int_attr("axis"), source.rank());
  const int64_t size = source.dims()[axis];
  const std::optional<Ints> indices = known_ints(node.input(1));
  if (!indices || std::ranges::any_of(*indices, [&](int64_t i) { return i < -size || i >= size; })) return std::nullopt;
  const auto compute = [=] {
    std::vector<std::byte> result(byte_size(source.dtype(), dims));
    const Bytes data = source.bytes();
    const size_t row = row_major(source.dims()).strides[axis] * width_of(source);
    const std::byte* block = data.data;
    for (size_t written = 0; written < result.size(); block += size * row) {
      for (const int64_t index : *indices) {
        std::memcpy(&result[written], block + ((index < 0 ? index + size : index) * row), row);
        written += row;
      }
    }
    return Bytes::owning(std::move(result));
  };
  return Tensor::lazy(source.dtype(), dims, compute, {&source, 1});
}

std::optional<Tensor> padded(const Node& node, const Ints& dims) {
  const Tensor& source = operand(node, 0);
  const std::optional<Ints> amounts = pad_amounts(node);
  if (!amounts || node.string_attr("mode") != "constant" || !is_arithmetic(source.dtype())) return std::nullopt;
  const Tensor filler = is_absent(node.input(2)) ? Tensor::scalar(source.dtype(), 0) : operand(node, 2);
  const auto compute = [=] {
    std::vector<std::byte> result(byte_size(source.dtype(), dims));
    Strides to = row_major(dims);
    copy_strided(dims, width_of(source), filler.bytes().data, {Ints(dims.size())}, result.data(), to);
    Strides from = row_major(source.dims());
    Ints kept = source.dims();
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const int64_t before = (*amounts)[axis];
      (before < 0 ? from : to).offset += std::abs(before) * (before < 0 ? from : to).strides[axis];
      const int64_t cropped = std::min<int64_t>(before, 0) + std::min<int64_t>((*amounts)[axis + dims.size()], 0);
      kept[axis] = std::max<int64_t>(kept[axis] + cropped, 0);
    }
    copy_strided(kept, width_of(source), source.bytes().data, from, result.data(), to);
    return Bytes::owning(std::move(result));
  };
  return Tensor::lazy(source.dtype(), dims, compute, {&source, 1});
}

std::vector<Tensor> split_parts(const Node& node) {
  const Tensor& source = operand(node, 0);
  const int64_t axis = normal_axis(node.int_attr("axis"), source.rank());
  Strides layout = row_major(source.dims());
  std::vector<Tensor> parts;
  for (const Value* output : node.outputs()) {
    parts.push_back(rearranged(source, *output->dims(), layout));
    layout.offset += parts.back().dims()[axis] * layout.strides[axis];
  }
  return parts;
}

std::optional<Tensor> moved(const Node& node, const Ints& dims) {
  if (node.op == "ConstantOfShape") {
    const Tensor* value = node.tensor_attr("value");
    return rearranged(value ? *value : Tensor::scalar(DType::float32, 0), dims, {Ints(dims.size())});
  }
  const Tensor& source = operand(node, 0);
  if (node.op == "Transpose") return transposed(source, *permutation_of(node), dims);
  if (node.op == "Slice") return sliced(source, *slice_axes(node), dims);
  if (node.op == "Expand") return broadcast_to(source, dims);
  if (node.op == "Tile") return tiled(source, operand(node, 1).ints(), dims);
  if (node.op == "Gather") return gathered(node, dims);
  if (node.op == "Pad") return padded(node, dims);
  if (node.op != "Concat") return std::nullopt;
  std::vector<Tensor> parts;
  for (const Value* input : node.inputs()) parts.push_back(*input->known);
  return concatenated(parts, normal_axis(node.int_attr("axis"), source.rank()), dims);
}

}  // namespace

std::optional<std::vector<Tensor>> evaluate_movement(const Node& node) {
  if (!is_data_movement(node) && node.op != "ConstantOfShape") return std::nullopt;
  const Ints dims = *node.output()->dims();
  if (is_view(node)) return std::vector{operand(node, 0).reshaped(dims)};
  if (bit_width(node.output()->dtype()) < 8) return std::nullopt;
  if (node.op == "Split") return split_parts(node);
  if (std::optional<Tensor> result = moved(node, dims)) return std::vector{*std::move(result)};
  return std::nullopt;
}

}  // namespace onnxfit
