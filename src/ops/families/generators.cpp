// Operators that make a tensor from sizes, attributes or chance.
#include "ops/families/family.hpp"
#include "ops/strided.hpp"

namespace onnxfit::families {
namespace {

SliceAxis reported_axes(const Node& node) {
  return {.start = node.int_attr("start"), .end = node.int_attr("end", INT64_MAX)};
}

void shape_type(Node& node) {
  const Shape* input = shape_of(node.input(0));
  set_output(node, 0, DType::int64,
             Shape{input ? resolve_slice(reported_axes(node), std::ssize(*input)).count : Dim::unknown()});
}

Contents shape_contents(const Node& node) {
  return shape_of(node.input(0)) ? pick(*shape_of(node.input(0)), reported_axes(node)) : std::nullopt;
}

Contents size_contents(const Node& node) {
  return shape_of(node.input(0)) ? Contents(std::vector{product(*shape_of(node.input(0)))}) : std::nullopt;
}

std::optional<Tensor> constant_elements(const Node& node) {
  if (node.attributes.empty() || !node.output()) fail("{} has no value", node.label());
  if (node.outputs().size() > 1) fail("{} has {} outputs, and may have only one", node.label(), node.outputs().size());
  const AttributeValue& value = node.attributes.begin()->value;
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  if (const auto* number = std::get_if<int64_t>(&value)) return Tensor::from_ints(DType::int64, {}, {number, 1});
  if (const auto* number = std::get_if<float>(&value)) return Tensor::from_floats({}, {number, 1});
  if (const auto* text = std::get_if<std::string>(&value)) return Tensor::from_strings({}, {*text});
  if (const auto* list = std::get_if<Ints>(&value)) return Tensor::vector(*list);
  if (const auto* list = std::get_if<Floats>(&value)) return Tensor::from_floats({std::ssize(*list)}, *list);
  if (const auto* list = std::get_if<Strings>(&value)) return Tensor::from_strings({std::ssize(*list)}, *list);
  return std::nullopt;
}

void upgrade_constant(Node& node, int /*opset*/) {
  if (std::optional<Tensor> elements = constant_elements(node)) replace_with_constant(node, *std::move(elements));
}

Tensor filler(const Node& node) {
  const Tensor* value = node.tensor_attr("value");
  if (value && value->size() != 1) fail("value must have one element");
  return value ? *value : Tensor::scalar(DType::float32, 0);
}

std::optional<Tensor> filled(const Node& node, const Ints& dims) {
  return rearranged(filler(node), dims, {Ints(dims.size())});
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

std::optional<Tensor> counted(const Node& node, const Ints& dims) {
  const Tensor& start = known_operand(node, 0);
  const Tensor& delta = known_operand(node, 2);
  if (!is_arithmetic(start.dtype())) return std::nullopt;
  const auto compute = [=] {
    if (is_integer(start.dtype())) {
      Ints values(dims[0], start.ints()[0]);
      const int64_t step = delta.ints()[0];
      for (size_t i = 1; i < values.size(); ++i) values[i] = values[i - 1] + step;
      return Tensor::from_ints(start.dtype(), dims, values).bytes();
    }
    std::vector<double> values(dims[0], start.doubles()[0]);
    const double step = delta.doubles()[0];
    for (size_t i = 1; i < values.size(); ++i) values[i] += static_cast<double>(i) * step;
    return Tensor::from_doubles(start.dtype(), dims, values).bytes();
  };
  return Tensor::lazy(start.dtype(), dims, compute);
}

std::string_view newer_hamming_window(const Node& node, int opset) {
  const bool has_coefficients = node.attributes.find("alpha") && node.attributes.find("beta");
  return opset >= 29 && !has_coefficients ? "has new coefficients" : "";
}

}  // namespace

void add_generators(OpTable& ops) {
  using enum Trait;
  // clang-format off
  using enum Role;
  ops.add({}, {
    {.ops = "Shape", .traits = shape_only | counting | exact, .type = shape_type, .contents = shape_contents},
    {.ops = "Size", .traits = shape_only | counting | exact,
     .type = [](Node& n) { set_output(n, 0, DType::int64, Shape()); }, .contents = size_contents},
    {.ops = "EyeLike", .traits = shape_only, .special_values = defined_everywhere},
    {.ops = "Constant", .history = {.upgrade = upgrade_constant}},
    {.ops = "ConstantOfShape", .roles = {count},
     .type = [](Node& n) { set_output(n, 0, filler(n).dtype(), listed_shape(n.input(0))); },
     .range = [](const Node& n) { return range_of_elements(filler(n)); },
     .special_values = [](const Node& n) { return special_values_in(filler(n)); }, .evaluate = moved_bytes<filled>},
    {.ops = "Range", .traits = exact, .roles = {count, count, count},
     .type = [](Node& n) { set_output(n, Shape{range_length(n)}); },
     .range = [](const Node& n) { return is_integer(n.output()->dtype()) ? hull(first_range(n), operand_range(n, 1)) : Range{}; },
     .special_values = defined_everywhere, .evaluate = moved_bytes<counted>},
    {.ops = "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike", .traits = random},
    {.ops = "AffineGrid ImageDecoder MelWeightMatrix"},
  });
  ops.add({.traits = transcendental | coarse_near_zero, .roles = {count},
           .limit = [](const Node&, size_t) -> Limit { return 400; }}, {
    {.ops = "BlackmanWindow HannWindow"},
    {.ops = "HammingWindow",
     .history = {.newer_attributes = [] { return Attributes{{"alpha", 25.0 / 46}, {"beta", 21.0 / 46}}; },
                 .newer_meaning = newer_hamming_window}},
  });
  // clang-format on
}

}  // namespace onnxfit::families
