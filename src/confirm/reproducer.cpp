#include <algorithm>
#include <cmath>
#include <span>

#include "confirm/culprit.hpp"
#include "io/files.hpp"
#include "ops/traits.hpp"

namespace onnxfit::confirm {
namespace {

/// Each try runs the user's command.
constexpr int most_tries = 12;

/// Positive, so that they suit a variance, a divisor or a scale too.
double made_up_number(size_t index) { return 0.25 + std::fmod(static_cast<double>(index + 1) * 0.618034, 1); }

/// Wide integers may be indices, for which 0 is always valid.
Tensor made_up(const Tensor& real) {
  const DType dtype = real.dtype();
  if (dtype == DType::string) return Tensor::from_strings(real.dims(), Strings(real.size(), "a"));
  std::vector<double> numbers(251);
  for (size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = is_float(dtype) ? made_up_number(i) : bit_width(dtype) == 8 ? std::floor(2 * made_up_number(i)) : 0;
  }
  const Bytes pattern =
      is_arithmetic(dtype) ? Tensor::from_doubles(dtype, {std::ssize(numbers)}, numbers).bytes() : as_bytes("\x11");
  return Tensor::lazy(dtype, real.dims(), [pattern, size = real.byte_size()] {
    std::vector<std::byte> bytes(size);
    for (size_t i = 0; i < size; ++i) bytes[i] = pattern.data[i % pattern.size];
    return Bytes::owning(std::move(bytes));
  });
}

/// Shapes, axes, pads, bounds and Resize's scales configure an operator, as attributes do.
bool is_setting(const Tensor& elements, std::span<const Use> uses) {
  const auto takes_setting = [&](const Use& use) {
    const Role role = role_of(*use.node, use.slot);
    if (role == Role::bound || role == Role::exponent || (use.slot > 0 && has(use.node, Trait::resampling)))
      return true;
    const bool is_bias = has(use.node, Trait::quantized | Trait::dequantize);
    return (elements.dtype() == DType::int64 || elements.dtype() == DType::int32) && !is_bias;
  };
  return elements.size() == 0 || (elements.is_small() && std::ranges::all_of(uses, takes_setting));
}

/// For each weight of the model, a function that replaces it. The order is the same for every copy of a model.
std::vector<std::function<void()>> replacers(const FileModel& model) {
  std::vector<std::function<void()>> found;
  const auto add_constants = [&](const Graph& graph) {
    for (Value* constant : graph.constants()) {
      if (is_setting(*constant->known, constant->uses())) continue;
      found.emplace_back([constant] { constant->known = made_up(*constant->known); });
    }
  };
  add_constants(*model.graph);
  for (Node* node : model.graph->all_nodes()) {
    for (const Body& body : node->bodies()) add_constants(*body.graph);
    for (const Attribute& attribute : node->attributes) {
      const auto* tensor = std::get_if<Tensor>(&attribute.value);
      if (tensor && node->output() && !is_setting(*tensor, node->output()->uses())) {
        found.emplace_back(
            [node, name = attribute.name, real = *tensor] { node->attributes.set({name, made_up(real)}); });
      }
      // Classical models keep their coefficients and thresholds in attributes.
      const auto* list = std::get_if<Floats>(&attribute.value);
      if (!list || node->op.domain().empty()) continue;
      Floats numbers(list->size());
      for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<float>(made_up_number(i));
      found.emplace_back([node, name = attribute.name, numbers] { node->attributes.set({name, numbers}); });
    }
  }
  return found;
}

/// Exporters put stack traces, with the user's paths, into doc strings and metadata.
FileModel without_metadata(const FileModel& written) {
  FileModel model = written.clone();
  const auto strip = [](const std::vector<Value*>& values) {
    for (Value* value : values) {
      if (value) value->extra.clear();
    }
  };
  const auto strip_graph = [&](Graph& graph) {
    graph.extra.clear();
    strip(graph.inputs());
    strip(graph.constants());
  };
  model.extra.clear();
  strip_graph(*model.graph);
  for (Node* node : model.graph->all_nodes()) {
    node->extra.reset();
    strip(node->outputs());
    for (const Body& body : node->bodies()) strip_graph(*body.graph);
  }
  return model;
}

/// Replaces all weights at once, and halves a range in which that removes the fault.
struct Search {
  Reproducer result;
  const std::function<bool(const FileModel&)>& still_fails;
  int tries = 0;

  void replace(size_t first, size_t count) {
    if (tries++ < most_tries) {
      FileModel changed = result.model.clone();
      const std::vector<std::function<void()>> all = replacers(changed);
      for (const auto& replacer : std::span(all).subspan(first, count)) replacer();
      if (still_fails(changed)) {
        result.model = std::move(changed);
        return;
      }
    }
    if (count == 1 || tries >= most_tries) {
      result.real_weights = true;
      return;
    }
    replace(first, count / 2);
    replace(first + (count / 2), count - (count / 2));
  }
};

}  // namespace

Reproducer make_reproducer(const FileModel& written, const std::function<bool(const FileModel&)>& still_fails) {
  Search search{{without_metadata(written)}, still_fails};
  if (const size_t count = replacers(search.result.model).size(); count > 0) search.replace(0, count);
  return std::move(search.result);
}

}  // namespace onnxfit::confirm
