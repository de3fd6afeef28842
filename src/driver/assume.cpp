#include "driver/assume.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "driver/defaults.hpp"
#include "driver/describe.hpp"
#include "driver/parse_arguments.hpp"
#include "ops/traits.hpp"
#include "ops/work.hpp"

namespace onnxfit {
namespace {

struct Sizes {
  /// For the height and width of an image.
  int64_t image;
  /// For other lengths.
  int64_t sequence;
};

constexpr Sizes common_sizes[] = {{224, 32}, {256, 128}, {640, 512}, {32, 3}, {1, 1}};

/// [batch, heads, length, features], with only the length open.
bool is_cache(const Shape& shape) {
  return shape.size() == 4 && shape[1].is_static() && !shape[2].is_static() && shape[3].is_static() &&
         shape[1].value() > 1 && shape[3].value() > 4;
}

int64_t plausible_size(const Shape& shape, size_t axis, const Sizes& sizes, bool has_cache) {
  const bool batch = lower_case(shape[axis].name().value_or("")).find("batch") != std::string::npos;
  if (batch || (axis == 0 && shape.size() > 1)) return 1;
  // A recurrent state, as in [2,?,128], has its batch second.
  if (shape.size() == 3 && axis == 1 && shape[0].is_static() && shape[0].value() > 1) return 1;
  if (is_cache(shape)) return sizes.sequence;
  // Beside a cache, one new token.
  if (shape.size() < 4) return has_cache ? 1 : sizes.sequence;
  const bool channels_last = shape.back().is_static() && shape.back().value() <= 4;
  return axis == 1 && !channels_last ? 3 : sizes.image;
}

/// The inputs that are still open, with the file's names for their sizes. Caches come first, and then samples.
std::vector<Port> open_as_written(const FileModel& written, const CanonicalModel& imported) {
  std::vector<Port> inputs = open_inputs(imported);
  for (Port& input : inputs) {
    const auto declared = std::ranges::find(written.graph->inputs(), input.name, &Value::name);
    if (!input.type.shape || declared == written.graph->inputs().end() || !(*declared)->type.shape) continue;
    for (size_t axis = 0; axis < input.type.shape->size(); ++axis) {
      Dim& size = (*input.type.shape)[axis];
      if (!size.is_static()) size = (*(*declared)->type.shape)[axis];
    }
  }
  std::ranges::stable_partition(inputs,
                                [](const Port& input) { return input.type.shape && is_cache(*input.type.shape); });
  return inputs;
}

std::optional<CanonicalModel> try_import(const FileModel& written, const NamedTensors& defaults, const Pins& pins) {
  try {
    return import_with_defaults(written, defaults, pins);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Named sizes first, since pinning them settles those that the file gives as expressions of them.
std::optional<Assumption> assume(const FileModel& written, const NamedTensors& defaults,
                                 const std::vector<Port>& inputs, Pins pins, const Sizes& sizes,
                                 const NamedTensors& samples) {
  const bool has_cache = !inputs.empty() && is_cache(*inputs.front().type.shape);
  const auto size_for = [&](const Port& input, size_t axis) {
    const auto sample = samples.find(input.name);
    const bool given = sample != samples.end() && sample->second.dims().size() == input.type.shape->size();
    return given ? sample->second.dims()[axis] : plausible_size(*input.type.shape, axis, sizes, has_cache);
  };
  Pins by_shape = pins;
  for (const bool sampled : {true, false}) {
    for (const Port& input : inputs) {
      for (size_t axis = 0; samples.contains(input.name) == sampled && axis < input.type.shape->size(); ++axis) {
        if (const auto name = plain_name((*input.type.shape)[axis])) pins.dims.emplace(*name, size_for(input, axis));
      }
    }
  }
  std::optional<CanonicalModel> imported = try_import(written, defaults, pins);
  if (!imported) return std::nullopt;
  const std::vector<Port> unnamed = open_inputs(*imported);
  // A bare shape that left sizes open is completed under the input's name.
  by_shape.shapes.erase("");
  if (!unnamed.empty()) pins.shapes.erase("");
  for (const Port& input : unnamed) {
    Ints dims;
    for (const Dim& size : *input.type.shape)
      dims.push_back(size.is_static() ? size.value() : size_for(input, dims.size()));
    pins.shapes[input.name] = dims;
  }
  if (!unnamed.empty()) imported = try_import(written, defaults, pins);
  if (!imported) return std::nullopt;

  Assumption assumption{.imported = std::move(*imported)};
  for (const Value* input : assumption.imported.graph->inputs()) {
    if (std::ranges::count(inputs, input->name, &Port::name) == 0 || !input->dims()) continue;
    by_shape.shapes[input->name] = assumption.shapes[input->name] = *input->dims();
  }
  const bool is_shorter = join(pin_words(pins), " ").size() < join(pin_words(by_shape), " ").size();
  assumption.pins = is_shorter || inputs.empty() ? std::move(pins) : std::move(by_shape);
  return assumption;
}

std::optional<double> compared_constant(const Value& value) {
  for (const Use& use : value.uses()) {
    const Node& reader = *use.node;
    std::optional<double> found;
    if (has(reader, Trait::comparison)) found = reader.input(1 - use.slot)->scalar();
    if (has(reader, Trait::view | Trait::cast) && use.slot == 0) found = compared_constant(*reader.output());
    if (found) return found;
  }
  return std::nullopt;
}

/// The sizes among the pins that the file leaves open.
std::vector<int64_t*> free_sizes(const FileModel& written, Pins& pins) {
  std::vector<int64_t*> sizes;
  for (auto& [name, size] : pins.dims) sizes.push_back(&size);
  for (auto& [name, dims] : pins.shapes) {
    const auto is_meant = [&](const Value* input) { return name.empty() || input->name == name; };
    const auto input = std::ranges::find_if(written.graph->inputs(), is_meant);
    for (size_t axis = 0; input != written.graph->inputs().end() && axis < dims.size(); ++axis) {
      const std::optional<Shape>& shape = (*input)->type.shape;
      if (dims[axis] >= 0 && (!shape || (axis < shape->size() && !(*shape)[axis].is_static())))
        sizes.push_back(&dims[axis]);
    }
  }
  return sizes;
}

/// Equal sizes move together. Each try imports the model, so a large one gets fewer.
std::optional<Pins> nearest_that_work(const FileModel& written, const NamedTensors& defaults, Pins pins) {
  constexpr int64_t farthest = 64;
  std::map<int64_t, std::vector<int64_t*>> groups;
  for (int64_t* size : free_sizes(written, pins)) groups[*size].push_back(size);
  int64_t tries = 500'000 / std::max<int64_t>(std::ssize(written.graph->all_nodes()), 1000);
  // Tries the sizes that `changes` maps the given ones to.
  const auto works = [&](const std::map<int64_t, int64_t>& changes) {
    for (const auto& [given, sizes] : groups) {
      for (int64_t* size : sizes) *size = changes.contains(given) ? changes.at(given) : given;
    }
    return --tries >= 0 && try_import(written, defaults, pins);
  };
  // The two sides of an image may both be wrong, so each is also tried as the side of a square.
  constexpr int64_t most_channels = 4;
  std::map<int64_t, int64_t> squares;
  const auto lengths = std::ranges::subrange(groups.upper_bound(most_channels), groups.end()) | std::views::keys;
  for (int64_t step = 0; step <= 2 * farthest && tries > 0; ++step) {
    for (const int64_t given : std::views::keys(groups)) {
      const int64_t size = given + (step % 2 == 0 ? step / 2 : -(step + 1) / 2);
      if (size < 1) continue;
      if (step > 0 && works({{given, size}})) return pins;
      if (given <= most_channels || std::ranges::distance(lengths) < 2 || squares.contains(given)) continue;
      std::map<int64_t, int64_t> square;
      for (const int64_t length : lengths) square[length] = size;
      if (!works(square)) continue;
      squares[given] = size;
      if (squares.size() == square.size() && works(squares)) return pins;
    }
  }
  // Sizes that must be equal may be far apart.
  tries = std::ssize(groups) * std::ssize(groups);
  for (const int64_t given : std::views::keys(groups)) {
    for (const int64_t other : std::views::keys(groups)) {
      if (other != given && works({{given, other}})) return pins;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Assumption> assume_shapes(const FileModel& written, const NamedTensors& defaults,
                                        const CanonicalModel& imported, const Pins& pins, const NamedTensors& samples) {
  std::vector<Port> inputs = open_as_written(written, imported);
  std::erase_if(inputs, [&](const Port& input) { return pins.values.contains(input.name); });
  if (std::ranges::any_of(inputs, [](const Port& input) { return !input.type.shape; })) return std::nullopt;
  for (const Sizes& sizes : common_sizes) {
    if (auto assumption = assume(written, defaults, inputs, pins, sizes, samples)) return assumption;
  }
  return std::nullopt;
}

std::map<std::string, std::optional<double>> switch_inputs(const Graph& graph) {
  std::unordered_set<const Value*> deciding;
  const std::vector<Node*> nodes = graph.nodes();
  for (const Node* node : std::views::reverse(nodes)) {
    const bool decides = std::ranges::any_of(node->outputs(), [&](Value* output) { return deciding.contains(output); });
    if (has(node, Trait::branch)) deciding.insert(node->input(0));
    if (!decides || has(node, Trait::shape_only)) continue;
    for (const Value* operand : node->operands()) deciding.insert(operand);
  }
  std::map<std::string, std::optional<double>> switches;
  for (const Value* input : graph.inputs()) {
    if (!deciding.contains(input)) continue;
    if (!input->dims() || element_estimate(*input) != 1) return {};
    // A float is data, and no setting.
    const bool is_setting = !is_float(input->dtype());
    switches[input->name] = input->dtype() == DType::boolean ? 1
                            : is_setting                     ? compared_constant(*input)
                                                             : std::nullopt;
  }
  return switches;
}

CanonicalModel import_or_advise(const FileModel& written, const NamedTensors& defaults, const Pins& pins) {
  try {
    return import_with_defaults(written, defaults, pins);
  } catch (const LimitError&) {
    throw;
  } catch (const Error& error) {
    if (pins.shapes.empty() && pins.dims.empty()) throw;
    // Other faults, such as a misspelt name, remain when all sizes are open.
    Pins open{.shapes = pins.shapes};
    for (int64_t* size : free_sizes(written, open)) *size = -1;
    std::optional<Pins> nearest =
        try_import(written, defaults, open) ? nearest_that_work(written, defaults, pins) : std::nullopt;
    if (!nearest) throw;
    nearest->values.clear();
    Strings words = pin_words(*nearest);
    std::ranges::transform(words, words.begin(), shell_word);
    fail("{}\nThe nearest sizes that work: {}", error.what(), printable(join(words, " ")));
  }
}

}  // namespace onnxfit
