#include "rules/variants.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "ir/schema.hpp"
#include "ops/opsets/export.hpp"
#include "ops/opsets/import.hpp"
#include "support/models.hpp"

namespace onnxfit::test {
namespace {

using Kind = Variant::Kind;
using Variants = std::vector<Variant>;

/// Whether a reader needs its own type, as Resize does for its scales.
bool is_bound_to_its_type(const Value& value, DType wanted) {
  return std::ranges::any_of(value.uses(), [&](const Use& use) {
    const Schema* schema = use.node->is_return() ? nullptr : newest_schema(use.node->op);
    return use.slot > 0 && schema && schema->input(use.slot) && !schema->input(use.slot)->allows(wanted);
  });
}

void retype(Graph& graph, DType from, DType to) {
  for (const std::vector<Value*>& values : {graph.inputs(), graph.constants(), graph.outputs()}) {
    for (Value* value : values) {
      if (value->dtype() != from || is_bound_to_its_type(*value, to)) continue;
      value->type.dtype = to;
      if (value->known) value->known = Tensor::from_doubles(to, value->known->dims(), value->known->doubles());
    }
  }
  for (Node* node : graph.nodes()) {
    if (node->op == "Cast" && node->int_attr("to") == static_cast<int64_t>(from)) node->attributes.set({"to", to});
    for (const Body& body : node->bodies()) retype(*body.graph, from, to);
  }
}

void add_types(const FileModel& example, Variants& variants) {
  const auto has_floats = [](const Value* value) { return value->dtype() == DType::float32; };
  const std::vector<Value*>& inputs = example.graph->inputs();
  const DType own = inputs.empty() || std::ranges::any_of(inputs, has_floats) ||
                            std::ranges::any_of(example.graph->constants(), has_floats)
                        ? DType::float32
                        : inputs.front()->dtype();
  using enum DType;
  for (const DType type : {float16, bfloat16, float64, float32, int32, int64, uint8, boolean}) {
    if (type == own || !is_arithmetic(own)) continue;
    variants.push_back({Kind::type, fmt::format("in {}", dtype_name(type)), example.clone()});
    retype(*variants.back().original.graph, own, type);
    // Most operators gained it there.
    if (type == bfloat16) variants.back().original.set_opset({}, std::max(example.opset(), 22));
  }
}

template <typename Change>
FileModel with_shapes(const FileModel& example, const Change& change) {
  FileModel model = example.clone();
  for (Value* input : model.graph->inputs()) {
    if (input->type.shape) change(*input->type.shape);
  }
  return model;
}

FileModel resized(const FileModel& example, const Dim& size, const Dim& other) {
  return with_shapes(example, [&](Shape& shape) { std::ranges::replace(shape, size, other); });
}

void add_ranks(const FileModel& example, Variants& variants) {
  size_t rank = 0;
  for (const Value* input : example.graph->inputs()) rank = std::max<size_t>(rank, input->rank().value_or(0));
  const auto add = [&](const char* name, void (*change)(Shape&)) {
    const auto change_largest = [&](Shape& shape) {
      if (shape.size() == rank) change(shape);
    };
    variants.push_back({Kind::rank, name, with_shapes(example, change_largest)});
  };
  add("with a new first axis", [](Shape& shape) { shape.insert(shape.begin(), 2); });
  if (rank > 0) add("without its first axis", [](Shape& shape) { shape.erase(shape.begin()); });
  if (rank > 1) add("on scalars", [](Shape& shape) { shape.clear(); });

  FileModel unranked = example.clone();
  for (Value* input : unranked.graph->inputs()) input->type.shape.reset();
  variants.push_back({Kind::rank, "of unknown rank", example.clone(), std::move(unranked)});
}

void add_sizes(const FileModel& example, Variants& variants) {
  Shape sizes;
  for (const Value* input : example.graph->inputs()) {
    for (const Dim& size : input->type.shape.value_or(Shape())) {
      if (std::ranges::count(sizes, size) == 0) sizes.push_back(size);
    }
  }
  FileModel dynamic = example.clone();
  for (const Dim& size : sizes) {
    const std::string name = "with " + shape_text(Shape{size});
    if (size.is_static()) dynamic = resized(dynamic, size, Dim::named(fmt::format("size{}", size.value())));
    if (size != 1) variants.push_back({Kind::size, name + " as 1", resized(example, size, 1)});
    variants.push_back({Kind::empty, name + " as 0", resized(example, size, 0)});
    variants.push_back({Kind::empty, name + " as 0 when it runs", resized(example, size, 0),
                        resized(example, size, Dim::named("empty"))});
  }
  variants.push_back({Kind::size, "with dynamic sizes", example.clone(), std::move(dynamic)});
}

/// Export only writes these files. The reference is what ONNX Runtime makes of them.
void add_opsets(const FileModel& example, Variants& variants) {
  const CanonicalModel canonical = import_model(example);
  int previous = 0;
  for (const int preferred : {oldest_opset, 11, 17, 24}) {
    const int opset = writable_opset(*canonical.graph, preferred);
    if (opset == example.opset() || opset == std::exchange(previous, opset)) continue;
    variants.push_back({Kind::opset, fmt::format("at opset {}", opset), export_model(canonical, opset)});
  }
}

void add_variable_operands(const FileModel& example, Variants& variants) {
  Variant variant{Kind::operand, "with inputs for its constants", example.clone(), example.clone()};
  Graph& graph = *variant.vague->graph;
  for (Value* constant : graph.constants()) {
    variant.constants.emplace(constant->name, *constant->known);
    constant->listed_as_input = false;
    constant->replace_uses_with(graph.add_input(constant->name, constant->type));
  }
  if (!variant.constants.empty()) variants.push_back(std::move(variant));
}

}  // namespace

Variants variants_of(std::string_view example) {
  const FileModel model = written(example);
  Variants variants;
  variants.push_back({Kind::example, "as it is", model.clone()});
  for (const auto add : {add_types, add_ranks, add_sizes, add_opsets, add_variable_operands}) add(model, variants);
  return variants;
}

}  // namespace onnxfit::test
