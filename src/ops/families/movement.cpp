// Operators that rearrange, cut, join or repeat tensors.
#include "ops/families/family.hpp"
#include "ops/strided.hpp"

namespace onnxfit::families {
namespace {

std::optional<Shape> same_rank(const Value* value) {
  return shape_of(value) ? std::optional(unknown_shape(shape_of(value)->size())) : std::nullopt;
}

void transpose_type(Node& node) {
  const Shape* input = shape_of(node.input(0));
  const std::optional<Ints> perm = permutation_of(node);
  if (!perm) return set_output(node, std::nullopt);
  Shape shape;
  for (const int64_t axis : *perm) shape.push_back(input ? (*input)[axis] : Dim::unknown());
  set_output(node, std::move(shape));
}

std::optional<Tensor> transposed_elements(const Node& node, const Ints& dims) {
  const Tensor& source = known_operand(node, 0);
  return rearranged(source, dims, permuted_layout(source.dims(), *permutation_of(node)));
}

void concat_type(Node& node) {
  const auto ranked = std::ranges::find_if(node.inputs(), shape_of);
  if (ranked == node.inputs().end()) return set_output(node, std::nullopt);
  Shape shape = *shape_of(*ranked);
  const auto axis = static_cast<size_t>(normal_axis(node.int_attr("axis"), std::ssize(shape)));
  shape[axis] = 0;
  for (const Value* input : node.inputs()) {
    const Shape part = input->type.shape.value_or(unknown_shape(shape_of(input) ? 0 : shape.size()));
    if (part.size() != shape.size()) fail("its inputs differ in rank");
    for (size_t i = 0; i < shape.size(); ++i) {
      shape[i] = i == axis ? shape[i] + part[i] : same_size(shape[i], part[i], "its inputs' sizes");
    }
  }
  set_output(node, std::move(shape));
}

std::optional<Tensor> concatenated(const Node& node, const Ints& dims) {
  std::vector<Tensor> parts;
  for (const Value* input : node.inputs()) parts.push_back(*input->known);
  const int64_t axis = normal_axis(node.int_attr("axis"), std::ssize(dims));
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

Contents concatenation(const Node& node) {
  std::vector<Dim> result;
  for (const Value* input : node.inputs()) {
    const Contents part = contents_of(input);
    if (!part) return std::nullopt;
    result.insert(result.end(), part->begin(), part->end());
  }
  return result;
}

Shape split_sizes(const Node& node, const Dim& total) {
  const int64_t count = std::ssize(node.outputs());
  if (!is_absent(node.input(1))) {
    Shape sizes = known_dims(node.input(1)).value_or(unknown_shape(count));
    if (std::ssize(sizes) != count) fail("it has {} but {}", count_of(sizes.size(), "size"), count_of(count, "output"));
    Dim sum = 0;
    for (const Dim& size : sizes) sum = sum + size;
    same_size(sum, total, "the parts' sum and the input's size");
    return sizes;
  }
  // Without num_outputs, as in older opsets, the parts are equal.
  const bool uneven = node.has_attr("num_outputs");
  Shape sizes(count, uneven ? ceil_div(total, count) : floor_div(total, count));
  if (uneven) sizes.back() = total - (sizes[0] * (count - 1));
  if (!uneven && total.is_static()) same_size(sizes[0] * count, total, "the parts' sum and the input's size");
  return sizes;
}

void split_type(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  const int64_t axis = shape ? normal_axis(node.int_attr("axis"), std::ssize(*shape)) : 0;
  const Shape sizes = split_sizes(node, shape ? (*shape)[axis] : Dim::unknown());
  for (size_t slot = 0; slot < sizes.size(); ++slot) {
    if (shape) (*shape)[axis] = sizes[slot];
    set_output(node, slot, node.input(0)->dtype(), shape);
  }
}

Results split_parts(const Node& node) {
  if (bit_width(node.output()->dtype()) < 8) return std::nullopt;
  const Tensor& source = known_operand(node, 0);
  const int64_t axis = normal_axis(node.int_attr("axis"), source.rank());
  Strides layout = row_major(source.dims());
  std::vector<Tensor> parts;
  for (const Value* output : node.outputs()) {
    parts.push_back(rearranged(source, *output->dims(), layout));
    layout.offset += parts.back().dims()[axis] * layout.strides[axis];
  }
  return parts;
}

void restate_split(Speller& s) {
  const bool has_sizes = !is_absent(s.node.input(1));
  if (!has_sizes) s.input(1) = {};
  s.out.attributes.erase("num_outputs");
  if (has_sizes) return;
  if (s.opset >= 18) {
    // ONNX Runtime splits an empty axis evenly, but not by num_outputs.
    const Shape* shape = s.node.has_attr("num_outputs") ? nullptr : shape_of(s.node.input(0));
    if (shape && !provably_positive((*shape)[normal_axis(s.node.int_attr("axis"), std::ssize(*shape))])) {
      s.out.fault = "an even Split of an axis that may be empty needs its sizes from opset 18";
    }
    return s.out.attributes.set({"num_outputs", s.node.outputs().size()});
  }
  if (!s.node.has_attr("num_outputs")) return;
  Shape sizes;
  for (const Value* part : s.node.outputs()) {
    if (!shape_of(part)) return s.needs(18, "num_outputs");
    sizes.push_back((*shape_of(part))[normal_axis(s.node.int_attr("axis"), *part->rank())]);
  }
  if (const std::optional<Ints> fixed = static_dims(sizes)) {
    s.input(1).made = Tensor::vector(*fixed);
  } else if (sizes.front() != sizes.back()) {
    s.needs(18, "num_outputs");
  }
}

Dim sliced_size(const Dim& size, const Dim& start, const Dim& end, int64_t step) {
  if (size.is_static() && start.is_static() && end.is_static()) {
    return resolve_slice({0, start.value(), end.value(), step}, size.value()).count;
  }
  const auto is_far = [](const Dim& bound) { return bound.is_static() && bound.value() >= INT32_MAX; };
  const bool to_the_end = end == size || is_far(end);
  if (step > 0 && start == 0 && to_the_end) return ceil_div(size, step);
  if (step == -1 && start == -1 && end.is_static() && end.value() <= -INT32_MAX) return size;
  // Other bounds may be clamped, depending on the size.
  const bool from_the_end = end.is_static() && end.value() < 0;
  if (step < 0 || !provably_nonnegative(start) || !(to_the_end || from_the_end)) return Dim::unknown();
  return ceil_div(at_least_zero(size - start + (to_the_end ? 0 : end)), step);
}

void slice_type(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  const std::optional<size_t> count = list_length(node.input(1));
  if (!shape || !count) return set_output(node, same_rank(node.input(0)));
  const std::optional<Ints> listed = node.input(3) ? known_ints(node.input(3)) : iota(0, static_cast<int64_t>(*count));
  if (!listed) return set_output(node, same_rank(node.input(0)));
  const Ints axes = normal_axes(*listed, std::ssize(*shape));
  const Shape starts = known_dims(node.input(1)).value_or(unknown_shape(*count));
  const Shape ends = known_dims(node.input(2)).value_or(unknown_shape(*count));
  const std::optional<Ints> steps = node.input(4) ? known_ints(node.input(4)) : Ints(*count, 1);
  if (axes.size() != *count || ends.size() != *count || (steps && steps->size() != *count)) {
    fail("starts, ends, axes and steps differ in length");
  }
  for (size_t i = 0; i < *count; ++i) {
    if (steps && (*steps)[i] == 0) fail("a step is 0");
    Dim& size = (*shape)[axes[i]];
    size = steps ? sliced_size(size, starts[i], ends[i], std::max((*steps)[i], -INT64_MAX)) : Dim::unknown();
  }
  set_output(node, std::move(shape));
}

std::optional<Tensor> sliced(const Node& node, const Ints& dims) {
  const Tensor& source = known_operand(node, 0);
  return rearranged(source, dims, sliced_layout(source.dims(), *slice_axes(node)));
}

Contents sliced_contents(const Node& node) {
  const Contents from = listed_contents(node);
  const auto slices = from ? slice_axes(node) : std::nullopt;
  return slices && slices->size() == 1 ? pick(*from, slices->front()) : std::nullopt;
}

void restate_slice(Speller& s) {
  const std::optional<Ints> steps = s.node.input(4) ? known_ints(s.node.input(4)) : Ints();
  if (s.opset < 10 && steps && std::ranges::count(*steps, 1) == std::ssize(*steps)) s.input(4) = {};
  if (s.opset < 10 && s.input(4).present()) s.needs(10, "steps");
  if (s.opset == 10) s.make_positive(3, s.node.input(0)->rank());
}

void expand_type(Node& node) {
  const Shape* input = shape_of(node.input(0));
  const std::optional<Shape> wanted = listed_shape(node.input(1));
  set_output(node, input && wanted ? std::optional(broadcast_shapes(*input, *wanted)) : std::nullopt);
}

std::optional<Tensor> expanded(const Node& node, const Ints& dims) {
  return broadcast_to(known_operand(node, 0), dims);
}

void tile_type(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  const std::optional<Shape> repeats = listed_shape(node.input(1));
  if (!shape || !repeats) return set_output(node, same_rank(node.input(0)));
  if (repeats->size() != shape->size()) fail("repeats must have one element per axis");
  for (size_t axis = 0; axis < shape->size(); ++axis) (*shape)[axis] = (*shape)[axis] * (*repeats)[axis];
  set_output(node, std::move(shape));
}

std::optional<Tensor> tiled(const Node& node, const Ints& dims) {
  const Tensor& source = known_operand(node, 0);
  const Ints repeats = known_operand(node, 1).ints();
  const Strides original = row_major(source.dims());
  Ints interleaved;
  Strides layout;
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    interleaved.insert(interleaved.end(), {repeats[axis], source.dims()[axis]});
    layout.strides.insert(layout.strides.end(), {0, original.strides[axis]});
  }
  return rearranged(source, interleaved, layout).reshaped(dims);
}

void pad_type(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  const std::optional<Ints> fixed = pad_amounts(node);
  const std::optional<Shape> amounts = fixed           ? to_shape(*fixed)
                                       : node.input(3) ? std::nullopt
                                                       : known_dims(node.input(1));
  if (!shape || !amounts || amounts->size() != 2 * shape->size()) return set_output(node, same_rank(node.input(0)));
  for (size_t axis = 0; axis < shape->size(); ++axis) {
    (*shape)[axis] = (*shape)[axis] + (*amounts)[axis] + (*amounts)[axis + shape->size()];
  }
  set_output(node, std::move(shape));
}

std::optional<Tensor> padded(const Node& node, const Ints& dims) {
  const Tensor& source = known_operand(node, 0);
  const std::optional<Ints> amounts = pad_amounts(node);
  if (!amounts || node.string_attr("mode") != "constant" || !is_arithmetic(source.dtype())) return std::nullopt;
  const Tensor filler = is_absent(node.input(2)) ? Tensor::scalar(source.dtype(), 0) : known_operand(node, 2);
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

void restate_pad(Speller& s) {
  if (s.node.string_attr("mode") == "wrap") s.needs(19, "wrap");
  if (s.opset >= 18 || !s.node.input(3)) return;
  const std::optional<Ints> amounts = pad_amounts(s.node);
  if (!amounts) return s.needs(18, "axes");
  s.input(1) = {.made = Tensor::vector(*amounts)};
  s.input(3) = {};
}

void block_shuffle_type(Node& node) {
  Shape shape = node.input(0)->type.shape.value_or(unknown_shape(4));
  const Dim block = node.int_attr("blocksize");
  if (shape.size() != 4 || block.value() < 1) fail("it needs rank 4 and a positive blocksize");
  const auto divided = [](const Dim& size, const Dim& by) {
    if (size.is_static() && !exact_div(size, by)) fail("{} does not divide a size of {}", by.text(), size.text());
    return floor_div(size, by);
  };
  const bool to_space = node.op == "DepthToSpace";
  shape[1] = to_space ? divided(shape[1], block * block) : shape[1] * block * block;
  for (const size_t axis : {2, 3}) shape[axis] = to_space ? shape[axis] * block : divided(shape[axis], block);
  set_output(node, std::move(shape));
}

}  // namespace

void add_movement(OpTable& ops) {
  using enum Trait;
  // clang-format off
  using enum Role;
  ops.add({.traits = moves_data, .special_values = preserved}, {
    {.ops = "Transpose", .traits = permutation, .type = transpose_type, .evaluate = moved_bytes<transposed_elements>,
     .effort = 2},
    {.ops = "Concat", .traits = join | along_axis, .type = concat_type, .range = fold_ranges<hull>,
     .evaluate = moved_bytes<concatenated>, .contents = concatenation},
    {.ops = "Split", .traits = along_axis, .roles = {data, setting}, .type = split_type, .evaluate = split_parts,
     .history = {.moved = {{{"split", 1, 13}}}, .restate = restate_split}},
    {.ops = "Slice", .roles = {data, setting, setting, setting, setting}, .type = slice_type,
     .evaluate = moved_bytes<sliced>, .contents = sliced_contents,
     .history = {.moved = {{{"starts", 1, 10}, {"ends", 2, 10}, {"axes", 3, 10}}}, .restate = restate_slice,
                 .restate_before = counts_from_the_end}},
    {.ops = "Expand", .roles = {data, count}, .type = expand_type, .evaluate = moved_bytes<expanded>, .effort = 4},
    {.ops = "Tile", .roles = {data, count}, .type = tile_type, .evaluate = moved_bytes<tiled>, .effort = 4},
    {.ops = "Pad", .roles = {data, count, bound, setting}, .type = pad_type,
     .range = [](const Node& n) { return hull(first_range(n), operand_range(n, 2, {0, 0, true})); },
     .evaluate = moved_bytes<padded>,
     .history = {.moved = {{{"pads", 1, 11}, {"value", 2, 11, Moved::like_data}}}, .restate = restate_pad}},
    {.ops = "DepthToSpace", .type = block_shuffle_type},
    {.ops = "SpaceToDepth", .type = block_shuffle_type,
     .history = {.newer_attributes = [] { return Attributes{{"mode", "DCR"}}; }}},
  });
  ops.add({}, {
    {.ops = "ReverseSequence", .traits = selection, .roles = {data, count},
     .limit = [](const Node& n, size_t) -> Limit { return length_of(n.input(0), n.int_attr("time_axis")).value_or(1); },
     .type = same_type, .special_values = preserved},
    {.ops = "Trilu", .traits = selection | exact, .roles = {data, setting}, .type = same_type,
     .range = [](const Node& n) { return hull(first_range(n), {0, 0, true}); }, .special_values = preserved},
    {.ops = "CenterCropPad"},
  });
  // clang-format on
}

}  // namespace onnxfit::families
