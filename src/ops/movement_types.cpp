#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ir/symbols.hpp"
#include "ops/geometry.hpp"
#include "ops/operands.hpp"
#include "ops/type_rules.hpp"

namespace onnxfit {
namespace {

/// The sizes that a shape operand lists, as far as they are known.
std::optional<Shape> listed_shape(const Value* list) {
  const std::optional<size_t> rank = list_length(list);
  if (!rank) return std::nullopt;
  return known_dims(list).value_or(unknown_shape(*rank));
}

std::optional<Shape> same_rank(const Value* value) {
  return shape_of(value) ? std::optional(unknown_shape(shape_of(value)->size())) : std::nullopt;
}

/// A computed size may turn out as 0, which copies the input's, or as -1.
Dim reshaped_size(const Node& node, const Shape& wanted, size_t axis) {
  const Dim& size = wanted[axis];
  const Shape* input = shape_of(node.input(0));
  if (size.is_static() || !node.input(1)->contents) return size;
  const bool is_a_size =
      provably_nonnegative(size) || std::ranges::count(wanted, -1) > 0 || (input && exact_div(product(*input), size));
  const bool may_copy = node.int_attr("allowzero") == 0 && !provably_positive(size) &&
                        (!input || (axis < input->size() && !zero_implies(size, (*input)[axis])));
  if (is_a_size && !may_copy) return size;
  if (!input) return Dim::unknown();
  const Dim others = product(wanted, 0, static_cast<int64_t>(axis)) *
                     product(wanted, static_cast<int64_t>(axis) + 1, std::ssize(wanted));
  if (provably_positive(others)) return floor_div(product(*input), others);
  if (!is_a_size) return Dim::unknown();
  return qualified(size, size.key() + " or " + (*input)[axis].key());
}

void reshape(Node& node) {
  const Shape* input = shape_of(node.input(0));
  std::optional<Shape> shape = listed_shape(node.input(1));
  if (!shape) return set_output(node, std::nullopt);
  const Shape wanted = *shape;
  Dim* inferred = nullptr;
  Dim others = 1;
  for (size_t axis = 0; axis < shape->size(); ++axis) {
    Dim& size = (*shape)[axis] = reshaped_size(node, wanted, axis);
    if (size == 0 && node.int_attr("allowzero") == 0) {
      if (input && axis >= input->size()) fail("{} copies a size that the input lacks", shape_text(wanted));
      size = input ? (*input)[axis] : Dim::unknown();
    }
    if (size == -1 && !inferred) {
      inferred = &size;
    } else {
      others = others * size;
    }
  }
  const Dim total = input ? product(*input) : Dim::unknown();
  const std::optional<Dim> rest = inferred ? exact_div(total, others) : std::nullopt;
  const bool decided = total.is_static() && others.is_static();
  if (decided && (inferred ? !rest && others != 0 : total != others)) {
    fail("the {} elements of {} cannot fill {}", total.value(), shape_text(*input), shape_text(wanted));
  }
  if (inferred) *inferred = rest ? *rest : floor_div(total, others);
  set_output(node, std::move(shape));
}

void flatten(Node& node) {
  const Shape* input = shape_of(node.input(0));
  if (!input) return set_output(node, unknown_shape(2));
  const int64_t rank = std::ssize(*input);
  const int64_t axis = node.int_attr("axis") == rank ? rank : normal_axis(node.int_attr("axis"), rank);
  set_output(node, Shape{product(*input, 0, axis), product(*input, axis, rank)});
}

void squeeze(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  const std::optional<Ints> listed = known_ints(node.input(1));
  if (shape && is_absent(node.input(1)) && static_dims(*shape)) {
    std::erase(*shape, 1);
  } else if (shape && listed && !listed->empty()) {
    Ints axes = normal_axes(*listed, std::ssize(*shape));
    std::ranges::sort(axes, std::greater());
    for (const int64_t axis : axes) {
      if (provably_different((*shape)[axis], 1)) fail("axis {} has size {}, not 1", axis, (*shape)[axis].text());
      shape->erase(shape->begin() + axis);
    }
  } else {
    shape.reset();
  }
  set_output(node, std::move(shape));
}

void unsqueeze(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  const std::optional<size_t> count = list_length(node.input(1));
  const std::optional<Ints> listed = known_ints(node.input(1));
  if (!shape || !count) return set_output(node, std::nullopt);
  if (!listed) return set_output(node, unknown_shape(shape->size() + *count));
  Ints axes = normal_axes(*listed, std::ssize(*shape) + std::ssize(*listed));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape->insert(shape->begin() + axis, 1);
  set_output(node, std::move(shape));
}

void transpose(Node& node) {
  const Shape* input = shape_of(node.input(0));
  const std::optional<Ints> perm = permutation_of(node);
  if (!perm) return set_output(node, std::nullopt);
  Shape shape;
  for (const int64_t axis : *perm) shape.push_back(input ? (*input)[axis] : Dim::unknown());
  set_output(node, std::move(shape));
}

void concat(Node& node) {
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

void split(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  const int64_t axis = shape ? normal_axis(node.int_attr("axis"), std::ssize(*shape)) : 0;
  const Shape sizes = split_sizes(node, shape ? (*shape)[axis] : Dim::unknown());
  for (size_t slot = 0; slot < sizes.size(); ++slot) {
    if (shape) (*shape)[axis] = sizes[slot];
    set_output(node, slot, node.input(0)->dtype(), shape);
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

void slice(Node& node) {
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

void gather(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  const Shape* indices = shape_of(node.input(1));
  if (!shape || !indices) return set_output(node, std::nullopt);
  const auto position = shape->begin() + normal_axis(node.int_attr("axis"), std::ssize(*shape));
  if (const Tensor* known = node.input(1)->constant(); known && known->is_small() && position->is_static()) {
    for (const int64_t index : known->ints()) {
      if (index < -position->value() || index >= position->value()) {
        fail("index {} is outside a size of {}", index, position->value());
      }
    }
  }
  shape->insert(shape->erase(position), indices->begin(), indices->end());
  set_output(node, std::move(shape));
}

void gather_nd(Node& node) {
  const Shape* data = shape_of(node.input(0));
  const Shape* indices = shape_of(node.input(1));
  if (!data || !indices || indices->empty() || !indices->back().is_static()) return set_output(node, std::nullopt);
  const int64_t batch = node.int_attr("batch_dims");
  const int64_t depth = indices->back().value();
  if (batch < 0 || batch >= std::ssize(*indices) || depth > std::ssize(*data) - batch) {
    fail("the indices address more axes than the data has");
  }
  Shape shape(indices->begin(), indices->end() - 1);
  shape.insert(shape.end(), data->begin() + batch + depth, data->end());
  set_output(node, std::move(shape));
}

void expand(Node& node) {
  const Shape* input = shape_of(node.input(0));
  const std::optional<Shape> wanted = listed_shape(node.input(1));
  set_output(node, input && wanted ? std::optional(broadcast_shapes(*input, *wanted)) : std::nullopt);
}

void tile(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  const std::optional<Shape> repeats = listed_shape(node.input(1));
  if (!shape || !repeats) return set_output(node, same_rank(node.input(0)));
  if (repeats->size() != shape->size()) fail("repeats must have one element per axis");
  for (size_t axis = 0; axis < shape->size(); ++axis) (*shape)[axis] = (*shape)[axis] * (*repeats)[axis];
  set_output(node, std::move(shape));
}

void pad(Node& node) {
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

void block_shuffle(Node& node) {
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

void shape_operator(Node& node) {
  const Shape* input = shape_of(node.input(0));
  const SliceAxis part{.start = node.int_attr("start"), .end = node.int_attr("end", INT64_MAX)};
  set_output(node, 0, DType::int64, Shape{input ? resolve_slice(part, std::ssize(*input)).count : Dim::unknown()});
}

void constant_of_shape(Node& node) {
  const Tensor* value = node.tensor_attr("value");
  if (value && value->size() != 1) fail("value must have one element");
  set_output(node, 0, value ? value->dtype() : DType::float32, listed_shape(node.input(0)));
}

Dim range_length(const Node& node) {
  std::vector<Dim> bounds;
  std::vector<double> numbers;
  for (const Value* input : node.inputs()) {
    if (input->known && input->known->size() == 1) numbers.push_back(input->known->doubles()[0]);
    const auto dims = is_integer(input->dtype()) ? known_dims(input) : std::nullopt;
    if (dims && dims->size() == 1) bounds.push_back(dims->front());
  }
  if (numbers.size() == 3) {
    const double length = std::ceil((numbers[1] - numbers[0]) / numbers[2]);
    if (!(length < 0x1p62)) fail("a range from {} to {} by {} has no end", numbers[0], numbers[1], numbers[2]);
    return static_cast<int64_t>(std::max(length, 0.0));
  }
  return bounds.size() == 3 && bounds[2] == 1 ? at_least_zero(bounds[1] - bounds[0]) : Dim::unknown();
}

}  // namespace

void add_movement_types(TypeRules& rules) {
  rules.add("Identity", [](Node& node) { node.output()->type = node.input(0)->type; });
  rules.add("Reshape", reshape);
  rules.add("Flatten", flatten);
  rules.add("Squeeze", squeeze);
  rules.add("Unsqueeze", unsqueeze);
  rules.add("Transpose", transpose);
  rules.add("Concat", concat);
  rules.add("Split", split);
  rules.add("Slice", slice);
  rules.add("Gather", gather);
  rules.add("GatherElements", [](Node& node) { set_output(node, node.input(1)->type.shape); });
  rules.add("GatherND", gather_nd);
  rules.add("Expand", expand);
  rules.add("Tile", tile);
  rules.add("Pad", pad);
  rules.add("DepthToSpace SpaceToDepth", block_shuffle);
  rules.add("Shape", shape_operator);
  rules.add("Size", [](Node& node) { set_output(node, 0, DType::int64, Shape()); });
  rules.add("ConstantOfShape", constant_of_shape);
  rules.add("Range", [](Node& node) { set_output(node, Shape{range_length(node)}); });
}

}  // namespace onnxfit
