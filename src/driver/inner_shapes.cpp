#include "driver/inner_shapes.hpp"

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "driver/parse_arguments.hpp"
#include "ops/infer.hpp"
#include "ops/insert.hpp"
#include "ops/work.hpp"

namespace onnxfit {
namespace {

/// Starts the name of a guard's first node. A runtime's error then quotes the flag, and `verify` finds the guard.
constexpr std::string_view guard_mark = "--inner-shape ";

constexpr size_t most_suggested = 3;
constexpr int64_t made_up_size = 128;

Value& find_tensor(const Graph& graph, const std::string& name) {
  Strings names;
  for (const Node* node : graph.nodes()) {
    for (Value* output : node->outputs()) {
      if (output && output->name == name) return *output;
      if (output) names.push_back(output->name);
    }
  }
  const bool is_input = std::ranges::count(graph.inputs(), name, &Value::name) > 0;
  fail("--inner-shape names {}, which no node of the main graph gives{}", in_quotes(name),
       is_input ? "; pin an input with --shape" : did_you_mean(name, names));
}

void redirect(const std::vector<Use>& uses, Value& to) {
  for (const Use& use : uses) {
    if (!use.node->is_return() || use.node->graph().owner()) use.node->set_input(use.slot, &to);
  }
}

void add_guard(Graph& graph, Value& tensor, const Ints& dims) {
  const Shape shape = tensor.type.shape.value_or(Shape(dims.size(), Dim::unknown()));
  const auto suits = [](const Dim& size, int64_t pinned) {
    return pinned > 0 && (!size.is_static() || size == pinned);
  };
  if (!tensor.type.opaque.empty() || !std::ranges::equal(shape, dims, suits)) {
    fail("the tensor {} is {}, so it cannot be pinned to {}", in_quotes(tensor.name), tensor.type.text(),
         list_text(dims));
  }
  const std::vector<Use> uses(tensor.uses().begin(), tensor.uses().end());
  tensor.type.shape = shape;
  Value* guarded = &tensor;
  Ints open;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (!shape[axis].is_static()) open.push_back(static_cast<int64_t>(axis));
  }
  const std::string flag = std::string(guard_mark) + assignment_text(tensor.name, dims);
  for (const int64_t axis : open) {
    const std::string node_name = guarded == &tensor ? flag : fmt::format("axis {} of {}", axis, flag);
    const std::string name = graph.unique_name(tensor.name + "_pinned");
    if (axis == open.back()) {
      guarded = &add_reshape(graph, *guarded, dims, name);
    } else {
      // A Reshape checks only the number of elements, and runtimes merge a chain of them. A Split checks its axis.
      Value& size = graph.add_constant(graph.unique_name(name + "_size"), Tensor::vector(Ints{dims[axis]}));
      Node& split = graph.add_node("Split", {guarded, &size});
      split.attributes.set({"axis", axis});
      guarded = &split.add_output(name);
    }
    guarded->producer()->name = node_name;
    guarded->producer()->on_host = true;
  }
  redirect(uses, *guarded);
}

/// Gives `tensor` out, and returns the input that stands for it.
Value& open_at(Graph& graph, Value& tensor, const std::string& name, const Ints& dims) {
  Value& output = add_identity(graph, tensor, name + " before its guard");
  output.type.shape.reset();
  graph.add_output(output);
  return graph.add_input(name + " after its guard", {tensor.dtype(), to_shape(dims)});
}

/// For each count of tensors, the cut of that many which has the most data-sized layers behind it.
std::array<Strings, most_suggested> widest_cuts(const Graph& graph, const Work& work) {
  const std::unordered_set<const Value*> data_sized = data_sized_values(graph);
  const auto is_data_sized = [&](const Value* value) { return data_sized.contains(value); };
  const auto can_pin = [](const Value* value) { return value->rank() && !value->dims() && is_float(value->dtype()); };
  std::array<Strings, most_suggested> cuts;
  std::array<size_t, most_suggested> layers_behind{};
  size_t layers = 0;
  std::set<const Value*> cut;
  const std::vector<Node*> nodes = graph.nodes();
  for (const Node* node : std::views::reverse(nodes)) {
    const std::vector<Value*> operands = node->operands();
    // Where a size arises, the cut can go no further back.
    if (std::ranges::none_of(operands, is_data_sized)) continue;
    const bool is_layer = work.sizes_of(*node) != DataSizes::none;
    size_t crossing = 0;
    for (const Value* output : node->outputs()) crossing += cut.erase(output);
    if (!is_layer && crossing == 0) continue;
    layers += is_layer ? 1 : 0;
    std::ranges::copy_if(operands, std::inserter(cut, cut.end()), is_data_sized);
    const size_t slot = cut.size() - 1;
    if (slot >= most_suggested || layers <= layers_behind[slot] || !std::ranges::all_of(cut, can_pin)) continue;
    layers_behind[slot] = layers;
    cuts[slot].clear();
    for (const Value* value : cut) cuts[slot].push_back(value->name);
  }
  return cuts;
}

/// Sizes that inference has related stay related.
Ints made_up_dims(const Shape& shape) {
  const bool has_length = std::ranges::any_of(shape | std::views::drop(1), std::not_fn(&Dim::is_static));
  Ints dims;
  for (const Dim& size : shape) {
    const int64_t symbol = dims.empty() && has_length ? 1 : made_up_size;
    int64_t& sum = dims.emplace_back(size.is_static() ? size.value() : 0);
    for (const Dim::Term& term : size.is_static() ? std::vector<Dim::Term>() : size.terms()) {
      sum += term.coefficient * (term.symbols.empty() ? 1 : symbol);
    }
  }
  return dims;
}

/// The share of the work that these pins give static sizes.
double share_made_static(const CanonicalModel& model, const Work& work, const InnerShapes& shapes) {
  CanonicalModel pinned = model.clone();
  try {
    pin_inner_shapes(pinned, shapes);
  } catch (const Error&) {
    return 0;
  }
  Strings unused;
  const Work after(pinned, {}, unused);
  double gained = 0;
  double total = 0;
  for (const Node* node : pinned.graph->nodes()) {
    const bool is_static = after.sizes_of(*node) == DataSizes::none;
    const double amount = is_static ? multiply_adds(*node) : work.of(*node);
    total += amount;
    if (is_static && work.sizes_of(*node) != DataSizes::none) gained += amount;
  }
  return total > 0 ? gained / total : 0;
}

}  // namespace

void pin_inner_shapes(CanonicalModel& model, const InnerShapes& shapes) {
  Graph& graph = *model.graph;
  for (const auto& [name, dims] : shapes) add_guard(graph, find_tensor(graph, name), dims);
  graph.sort();
  forget_facts(graph);
  infer(graph);
}

void check_inner_shapes(const InnerShapes& shapes, const std::map<std::string, Ints>& measured) {
  for (const auto& [name, dims] : shapes) {
    const auto found = measured.find(name);
    if (found == measured.end() || found->second == dims) continue;
    fail("on your sample the tensor {} is {}, so the result would refuse it: use --inner-shape {}", in_quotes(name),
         list_text(found->second), printable(shell_word(assignment_text(name, found->second))));
  }
}

void open_at_guards(FileModel& original, std::span<FileModel> stages) {
  for (const FileModel& stage : stages) {
    for (Node* guard : stage.graph->nodes()) {
      if (!guard->name.starts_with(guard_mark)) continue;
      const auto [name, dims] = *parse_pins({guard->name.substr(guard_mark.size())}, {}, {}).shapes.begin();
      guard->set_input(0, &open_at(*stage.graph, *guard->input(0), name, dims));
      if (std::ranges::count(original.graph->inputs(), guard->input(0)->name, &Value::name) > 0) continue;
      Value& tensor = find_tensor(*original.graph, name);
      const std::vector<Use> uses(tensor.uses().begin(), tensor.uses().end());
      // A file need not give the types of its inner tensors.
      tensor.type.dtype = guard->input(0)->dtype();
      redirect(uses, open_at(*original.graph, tensor, name, dims));
    }
  }
}

InnerShapes suggest_inner_shapes(const CanonicalModel& model, const Work& work) {
  if (!work.depends_on_data()) return {};
  InnerShapes best;
  double to_beat = 0.5;
  for (const Strings& cut : widest_cuts(*model.graph, work)) {
    InnerShapes shapes;
    for (const std::string& name : cut) {
      const auto measured = work.measured_dims().find(name);
      shapes[name] = measured != work.measured_dims().end() ? measured->second
                                                            : made_up_dims(*find_tensor(*model.graph, name).type.shape);
    }
    const double share = shapes.empty() ? 0 : share_made_static(model, work, shapes);
    if (share < to_beat) continue;
    best = std::move(shapes);
    // Each further tensor is one more size to get right.
    to_beat = 1.5 * share;
  }
  return best;
}

}  // namespace onnxfit
