#include "rules/layout/interface.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.hpp"
#include "ir/copy.hpp"
#include "ops/insert.hpp"
#include "rules/layout/reorder.hpp"

namespace onnxfit {
namespace {

const Ints to_last{0, 2, 3, 1};
const Ints to_first{0, 3, 1, 2};

Value& add_step(Graph& graph, OpId op, std::vector<Value*> inputs, const std::string& name,
                Attributes attributes = {}) {
  Node& node = graph.add_node(op, std::move(inputs));
  node.name = graph.unique_name(name);
  node.attributes = std::move(attributes);
  return node.add_output(graph.unique_name(node.name + "_output"));
}

/// Makes the readers of an input read `last` instead, which the input reaches through `first`.
void insert_after(Value& input, Value& first, Value& last) {
  input.replace_uses_with(last);
  first.producer()->set_input(0, &input);
  input.graph().sort();
}

void replace_output(Value& old, Value& output) {
  Graph& graph = old.graph();
  output.name = std::exchange(old.name, graph.unique_name(old.name + "_inner"));
  std::vector<Value*> outputs = graph.outputs();
  std::ranges::replace(outputs, &old, &output);
  graph.set_outputs(std::move(outputs));
}

}  // namespace

std::optional<bool> has_channels_last(const Value& edge) {
  constexpr int farthest = 16;
  const bool forwards = edge.is_input();
  const Value* value = &edge;
  for (int step = 0; step < farthest && !(forwards && value->uses().empty()); ++step) {
    const auto is_data = [](const Use& use) { return !has(use.node, Trait::shape_only); };
    const auto reader = std::ranges::find_if(value->uses(), is_data);
    const Node* node = !forwards ? value->producer() : reader == value->uses().end() ? nullptr : reader->node;
    if (!node || node->is_return()) break;
    if (has(node, Trait::convolution | Trait::pool)) return false;
    if (node->op == "Transpose" && node->ints_attr("perm") == (forwards ? to_first : to_last)) return true;
    // Exporters move a single channel by a Reshape.
    if (const Tensor* sizes = node->op == "Reshape" ? node->constant_input(1) : nullptr) {
      const Shape& shape = *edge.type.shape;
      if (sizes->size() == 4 && shape[3] == 1 && shape[1] != 1 && sizes->ints()[forwards ? 1 : 3] == 1) return true;
    }
    if (reordered_operands(*node) == 0 &&
        !has(node, Trait::quantize | Trait::dequantize | Trait::identity | Trait::normalization))
      break;
    value = forwards ? node->output() : node->input(node->input(0)->producer() || !node->input(1) ? 0 : 1);
  }
  return std::nullopt;
}

void transpose_edge(FileModel& model, Value& edge, bool to_channels_last) {
  const Ints& outwards = to_channels_last ? to_last : to_first;
  Type outer{edge.dtype(), Shape()};
  for (const int64_t axis : outwards) outer.shape->push_back((*edge.type.shape)[axis]);
  const Ints perm = edge.is_input() ? inverse_permutation(outwards) : outwards;
  Value& moved = add_step(*model.graph, "Transpose", {&edge}, edge.name + "_layout", {{"perm", perm}});
  if (edge.is_input()) {
    moved.type = std::exchange(edge.type, outer);
    insert_after(edge, moved, moved);
  } else {
    moved.type = outer;
    replace_output(edge, moved);
  }
}

void normalize_pixels(FileModel& model, Value& input, int64_t channel_axis, const std::vector<double>& mean,
                      const std::vector<double>& scale) {
  Graph& graph = *model.graph;
  const DType type = std::exchange(input.type.dtype, DType::uint8);
  Value& floats = add_step(graph, "Cast", {&input}, input.name + "_to_float", {{"to", type}});
  Value* last = &floats;
  const auto apply = [&](OpId op, const std::string& name, const std::vector<double>& numbers, double neutral) {
    if (std::ranges::count(numbers, neutral) == std::ssize(numbers)) return;
    Ints dims(numbers.size() == 1 ? 0 : *input.rank() - channel_axis, 1);
    if (!dims.empty()) dims.front() = std::ssize(numbers);
    Value& constant = graph.add_constant(graph.unique_name(name), Tensor::from_doubles(type, dims, numbers));
    last = &add_step(graph, op, {last, &constant}, name);
  };
  apply("Sub", input.name + "_mean", mean, 0);
  apply("Div", input.name + "_scale", scale, 1);
  insert_after(input, floats, *last);
}

Strings drop_zip_maps(FileModel& model) {
  Strings notes;
  for (Value* output : std::vector(model.graph->outputs())) {
    const Value* source = output;
    while (source->produced_by("Identity")) source = source->producer()->input(0);
    const Node* zip = source->produced_by("ai.onnx.ml:ZipMap");
    if (!zip) continue;
    Strings labels = zip->has_attr("classlabels_strings") ? zip->strings_attr("classlabels_strings") : Strings();
    for (const int64_t label : zip->ints_attr("classlabels_int64s")) labels.push_back(std::to_string(label));
    notes.push_back(fmt::format("The output {} is a tensor of scores, with a column for each of {}.",
                                in_quotes(output->name), quoted_list(labels, 20)));
    Value& scores = add_identity(*model.graph, *zip->input(0), {});
    scores.type = {DType::float32};
    replace_output(*output, scores);
  }
  model.graph->erase_dead_nodes();
  return notes;
}

FileModel scanned_over_batches(const FileModel& model, int64_t from, int64_t to, const Strings& shared) {
  FileModel scanned{model.copy_header()};
  Graph& graph = *scanned.graph;
  graph.name = model.graph->name;
  const int64_t runs = (to + from - 1) / from;
  // The last run is filled up with the first samples.
  const auto gather_samples = [&](Value& x, const Ints& dims) -> Value& {
    Ints samples = iota(0, element_count(dims));
    for (int64_t& sample : samples) sample %= to;
    Value& indices = graph.add_constant(graph.unique_name("samples"), Tensor::vector(samples).reshaped(dims));
    return add_step(graph, "Gather", {&x, &indices}, "batch");
  };

  // The body reads the constants and the shared inputs from outside.
  Node& scan = graph.add_node("Scan", {});
  Graph& body = scan.add_body("body");
  body.name = "one_batch";
  Copier outer(graph);
  Copier copier(body, [&](const Value& value) -> Value& { return outer.map(value); });
  std::vector<Value*> batches;
  for (const Value* input : model.graph->inputs()) {
    Value& whole = outer.map(*input);
    if (input->rank() == 0 || std::ranges::count(shared, input->name) > 0) continue;
    whole.type.shape->front() = to;
    copier.bind(*input, body.add_input({}, input->type));
    batches.push_back(&gather_samples(whole, {runs, from}));
  }
  for (const Value* constant : model.graph->constants()) outer.map(*constant);
  for (const Node* node : model.graph->nodes()) {
    // Verification compares the tensors of one name.
    for (Value* output : copier.copy(*node).outputs()) {
      if (output) output->name.clear();
    }
  }
  scan.set_inputs(batches);
  scan.attributes = {{"num_scan_inputs", batches.size()}};
  for (const Value* output : model.graph->outputs()) {
    body.add_output(add_identity(body, copier.map(*output), {}));
    Value& stacked = scan.add_output();
    // From [runs, from, ...] to [to, ...].
    Value& flat = add_step(graph, "Flatten", {&stacked}, "rows", {{"axis", 2}});
    Value& sizes = add_step(graph, "Shape", {&stacked}, "sizes");
    Value& axes = graph.add_constant(graph.unique_name("axes"), Tensor::vector(iota(2, *output->rank() + 1)));
    Value& batch = graph.add_constant(graph.unique_name("batch"), Tensor::vector(Ints{to}));
    Value& shape = add_step(graph, "Concat", {&batch, &add_step(graph, "Gather", {&sizes, &axes}, "rest")}, "shape",
                            {{"axis", 0}});
    Value& result = add_step(graph, "Reshape", {&gather_samples(flat, {to}), &shape}, "result");
    copy_description(*output, result);
    result.type.shape->front() = to;
    graph.add_output(result);
  }
  graph.sort();
  name_values(graph);
  return scanned;
}

}  // namespace onnxfit
