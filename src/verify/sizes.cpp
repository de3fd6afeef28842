#include "verify/sizes.hpp"

#include <algorithm>

#include "ops/traits.hpp"
#include "ops/valid_sizes.hpp"

namespace onnxfit::verification {
namespace {

/// By `Dim::key()`.
using Bindings = std::map<std::string, int64_t>;

struct Recipe {
  enum Spread : uint8_t {
    /// Each symbol is `step` larger than the one before.
    by_symbol,
    /// The same for each axis, for inputs that must agree although their file does not say so.
    by_axis,
    /// Only each input's last axis is `size`, as for audio.
    last_only,
  };
  /// 0 makes the first axis like the others.
  int64_t batch;
  int64_t size;
  int64_t step = 0;
  Spread spread = by_axis;
};

std::vector<Recipe> recipes(SizeKind kind, bool is_image) {
  const bool usual = kind == SizeKind::usual;
  const int64_t batch = usual ? 1 : is_image ? 2 : 3;
  const Recipe first =
      is_image ? Recipe{batch, usual ? 64 : 45, usual ? 32 : -8} : Recipe{batch, usual ? 16 : 7, usual ? 8 : 2};
  std::vector<Recipe> list{
      {batch, first.size, first.step, Recipe::by_symbol}, first, {batch, first.size}, {0, first.size}};
  if (!usual) list.insert(list.end(), {{2, 96, -32}, {1, 96, -32}});
  for (const int64_t size : {32, 64, 128, 224, 256, 384, 512, 640, 12, 8, 4, 3, 2, 1})
    list.push_back({usual ? 1 : 2, size});
  for (const int64_t size : {512, 256, 1024, 16000}) list.push_back({1, size, 0, Recipe::last_only});
  return list;
}

void bind_given(const Graph& graph, const NamedTensors& given, Bindings& bindings) {
  for (const Value* input : graph.inputs()) {
    const auto sample = given.find(input->name);
    if (sample == given.end() || !input->type.shape) continue;
    const Ints& dims = sample->second.dims();
    for (size_t axis = 0; axis < dims.size(); ++axis) bindings[(*input->type.shape)[axis].key()] = dims[axis];
  }
}

InputShapes follow(const Recipe& recipe, const Graph& graph, const NamedTensors& given, Bindings bindings,
                   size_t unknown_rank) {
  InputShapes shapes;
  int64_t symbols = 0;
  for (const Value* input : graph.inputs()) {
    Ints& dims = shapes[input->name];
    if (const auto sample = given.find(input->name); sample != given.end()) {
      dims = sample->second.dims();
      continue;
    }
    Shape shape = input->type.shape.value_or(Shape());
    while (!input->type.shape && shape.size() < unknown_rank) shape.push_back(Dim::unknown());
    const auto choose = [&](size_t axis) -> int64_t {
      const size_t from_end = shape.size() - 1 - axis;
      if (axis == 0 && from_end > 0 && recipe.batch > 0) return recipe.batch;
      if (recipe.spread == Recipe::last_only) return from_end == 0 ? recipe.size : 1;
      const int64_t place = recipe.spread == Recipe::by_symbol ? symbols++ : static_cast<int64_t>(from_end);
      return recipe.size + (recipe.step * (place % 3));
    };
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Dim& dim = shape[axis];
      if (!dim.is_static() && !bindings.contains(dim.key())) bindings.emplace(dim.key(), choose(axis));
      dims.push_back(dim.is_static() ? dim.value() : bindings.at(dim.key()));
    }
  }
  return shapes;
}

}  // namespace

std::vector<InputShapes> candidate_shapes(const Graph& graph, const Graph& inferred, const NamedTensors& given,
                                          SizeKind kind) {
  Bindings bindings;
  for (const Node* node : inferred.nodes()) {
    if (const auto fixed = size_fixed_by_weights(*node)) bindings.emplace(fixed->first.key(), fixed->second);
  }
  bind_given(graph, given, bindings);
  const bool is_image = std::ranges::any_of(graph.inputs(), [](const Value* input) { return input->rank() == 4; }) &&
                        std::ranges::any_of(inferred.nodes(), [](const Node* node) {
                          return has(node, Trait::convolution) && !has(node, Trait::transposed);
                        });
  std::vector<InputShapes> candidates;
  for (const Recipe& recipe : recipes(kind, is_image)) {
    for (const size_t unknown_rank : {2, 4, 3, 1}) {
      InputShapes shapes = follow(recipe, graph, given, bindings, unknown_rank);
      if (std::ranges::find(candidates, shapes) == candidates.end()) candidates.push_back(std::move(shapes));
    }
  }
  return candidates;
}

}  // namespace onnxfit::verification
