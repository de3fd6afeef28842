#include "driver/app_edges.hpp"

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "driver/defaults.hpp"
#include "driver/parse_arguments.hpp"
#include "ir/schema.hpp"
#include "ops/opsets/export.hpp"
#include "ops/opsets/import.hpp"
#include "rewrite/fold.hpp"
#include "rules/layout/batch.hpp"
#include "rules/layout/interface.hpp"

namespace onnxfit {
namespace {

constexpr int first_opset_with_scan = 9;

Strings names_of(const std::vector<Value*>& values) {
  Strings names;
  for (const Value* value : values) names.push_back(value->name);
  return names;
}

Value& find_edge(const std::vector<Value*>& edges, const std::string& name, std::string_view flag) {
  const auto found = std::ranges::find(edges, name, &Value::name);
  if (found != edges.end()) return **found;
  const Strings names = names_of(edges);
  fail("{} names {}, but it can take {}{}", flag, in_quotes(name), quoted_list(names, 8), did_you_mean(name, names));
}

/// By name, from NAME=SETTING. A setting alone is for the only input.
std::map<std::string, std::string> settings_of(const Strings& words, const Graph& graph, std::string_view flag) {
  std::map<std::string, std::string> settings;
  for (const std::string& word : words) {
    const size_t equals = word.rfind('=');
    if (equals == std::string::npos && graph.inputs().size() != 1)
      fail("say what {} {} is for, as in NAME={}", flag, printable(word), printable(word));
    const std::string name = equals == std::string::npos ? graph.inputs().front()->name : word.substr(0, equals);
    if (!settings.emplace(name, word.substr(equals + 1)).second) fail("{} names {} twice", flag, in_quotes(name));
  }
  return settings;
}

void keep_outputs(Graph& graph, const Strings& names) {
  for (const std::string& name : names) find_edge(graph.outputs(), name, "--keep-output");
  std::vector<Value*> kept = graph.outputs();
  std::erase_if(kept, [&](const Value* output) { return std::ranges::count(names, output->name) == 0; });
  graph.set_outputs(std::move(kept));
  graph.erase_dead_nodes();
}

/// A file need not give the shapes of its outputs.
void complete_outputs(FileModel& model) {
  const CanonicalModel inferred = import_model(model);
  for (size_t i = 0; i < model.graph->outputs().size(); ++i) {
    Type& type = model.graph->outputs()[i]->type;
    const Type& known = inferred.graph->outputs()[i]->type;
    if (type.shape || !known.shape) continue;
    type = known;
    for (Dim& size : *type.shape) size = size.is_static() ? size : Dim::unknown();
  }
}

/// The first size of all inputs but scalars and those in `shared`.
int64_t exported_batch(const Graph& graph, const Strings& shared) {
  const Value* first = nullptr;
  for (const Value* input : graph.inputs()) {
    if (input->rank() == 0 || std::ranges::count(shared, input->name) > 0) continue;
    if (!input->rank() || !input->type.shape->front().is_static() || input->type.shape->front() == 0)
      fail("--batch changes a fixed batch, but {} is {}: pin it with --shape or --dim", in_quotes(input->name),
           input->type.text());
    if (!first) first = input;
    if (input->type.shape->front() == first->type.shape->front()) continue;
    fail("--batch needs the batch as the first axis of each input, but {} is {} and {} is {}", in_quotes(first->name),
         first->type.text(), in_quotes(input->name), input->type.text());
  }
  if (!first) fail("--batch needs an input with a batch");
  return first->type.shape->front().value();
}

FileModel with_batch(FileModel model, const Request& request, bool for_reference, Strings& notes) {
  Strings shared;
  for (const auto& [name, numbers] : request.pins.values) shared.push_back(name);
  const int64_t from = exported_batch(*model.graph, shared);
  const int64_t to = *request.batch;
  if (from == to) return model;
  const NamedTensors defaults = default_values(model);
  CanonicalModel changed = import_with_defaults(model, defaults, {});
  // The mark keeps the batch away from them.
  for (Value* input : changed.graph->inputs()) input->listed_as_input |= std::ranges::count(shared, input->name) > 0;
  fold_known_values(*changed.graph);
  change_batch(changed, from, to);
  notes.push_back(fmt::format("The batch changed from {} to {}.", from, to));
  if (!for_reference) {
    for (Value* input : changed.graph->inputs()) input->listed_as_input = defaults.contains(input->name);
    FileModel written = export_model(std::move(changed));
    restore_defaults(written, defaults);
    return written;
  }
  if (model.opset() < first_opset_with_scan) model = export_model(import_model(model), first_opset_with_scan);
  return scanned_over_batches(model, from, to, shared);
}

std::vector<double> pixel_numbers(const std::string& text) {
  const PinnedNumbers numbers = parse_pins({}, {}, {"--uint8=[" + text + "]"}).values.begin()->second;
  return {numbers.begin(), numbers.end()};
}

/// Where the model itself has the channels of an input.
int64_t channel_axis(const Value& input, int64_t channels, const std::map<std::string, std::string>& layouts) {
  const Shape shape = input.type.shape.value_or(Shape());
  std::optional<bool> is_last = shape.size() == 4 ? has_channels_last(input) : std::nullopt;
  if (!is_last && shape.size() == 4 && layouts.contains(input.name))
    is_last = lower_case(layouts.at(input.name)) != "nhwc";
  if (is_last && !provably_different(shape[*is_last ? 3 : 1], channels)) return *is_last ? 3 : 1;
  if (!is_last && std::ranges::count(shape, channels) == 1) return std::ranges::find(shape, channels) - shape.begin();
  fail("--uint8 gives numbers for {} channels, which {} of {} does not clearly have", channels, in_quotes(input.name),
       input.type.text());
}

void take_pixels(FileModel& model, const Request& request, const std::map<std::string, std::string>& layouts,
                 Strings& notes) {
  for (const auto& [name, setting] : settings_of(request.uint8_inputs, *model.graph, "--uint8")) {
    Value& input = find_edge(model.graph->inputs(), name, "--uint8");
    if (!is_float(input.dtype()) || input.is_output())
      fail("--uint8 is for a float input, but {} is {}", in_quotes(name), input.type.text());
    const Strings parts = split_text(setting, "/");
    if (parts.size() != 2)
      fail("--uint8 takes MEAN/SCALE, such as 0/255 for a model that reads 0 to 1, but got {}", in_quotes(setting));
    const std::vector<double> mean = pixel_numbers(parts[0]);
    const std::vector<double> scale = pixel_numbers(parts[1]);
    const size_t channels = std::max(mean.size(), scale.size());
    const auto is_sound = [&](const std::vector<double>& numbers) {
      return (numbers.size() == 1 || numbers.size() == channels) &&
             std::ranges::all_of(numbers, [](double n) { return std::isfinite(n); });
    };
    if (!is_sound(mean) || !is_sound(scale) || std::ranges::count(scale, 0) > 0)
      fail("--uint8 takes finite numbers, one or one for each channel, and no scale of 0, but got {}",
           in_quotes(setting));
    normalize_pixels(model, input, channels == 1 ? 0 : channel_axis(input, static_cast<int64_t>(channels), layouts),
                     mean, scale);
    notes.push_back(fmt::format("The input {} is uint8, and the model gets ({} - {}) / {}.", in_quotes(name),
                                printable(name), parts[0], parts[1]));
  }
}

void change_layouts(FileModel& model, const std::map<std::string, std::string>& layouts, Strings& notes) {
  for (const auto& [name, layout] : layouts) {
    std::vector<Value*> edges = model.graph->inputs();
    edges.insert(edges.end(), model.graph->outputs().begin(), model.graph->outputs().end());
    Value& edge = find_edge(edges, name, "--layout");
    const bool wants_last = lower_case(layout) == "nhwc";
    if (!wants_last && lower_case(layout) != "nchw") fail("--layout takes nhwc or nchw, not {}", in_quotes(layout));
    if (edge.rank() != 4) fail("--layout is for a 4-D tensor, but {} is {}", in_quotes(name), edge.type.text());
    if (edge.is_output() && !edge.producer())
      fail("--layout cannot change {}, which the model only passes on", in_quotes(name));
    if (has_channels_last(edge) == wants_last) {
      notes.push_back(fmt::format("{} has the layout {} already.", in_quotes(name), layout));
      continue;
    }
    const std::string before = shape_text(*edge.type.shape);
    transpose_edge(model, edge, wants_last);
    notes.push_back(fmt::format("{} has the layout {}, in place of {}.", in_quotes(name), layout, before));
  }
}

FileModel adapt(FileModel model, const Request& request, bool for_reference, Strings& notes) {
  if (!request.keep_outputs.empty()) keep_outputs(*model.graph, request.keep_outputs);
  if (!request.drop_zipmap && !request.batch && request.layouts.empty() && request.uint8_inputs.empty()) return model;
  if (model.opset() == 0) model.set_opset({}, first_opset_with_scan);
  if (model.opset() < oldest_opset) model = export_model(import_model(model));
  if (request.drop_zipmap) {
    const Strings dropped = drop_zip_maps(model);
    notes.insert(notes.end(), dropped.begin(), dropped.end());
    if (dropped.empty()) notes.emplace_back("No output comes from a ZipMap.");
  }
  complete_outputs(model);
  const auto layouts = settings_of(request.layouts, *model.graph, "--layout");
  take_pixels(model, request, layouts, notes);
  change_layouts(model, layouts, notes);
  return request.batch ? with_batch(std::move(model), request, for_reference, notes) : std::move(model);
}

}  // namespace

FileModel with_app_edges(FileModel model, const Request& request, Strings& notes) {
  return adapt(std::move(model), request, false, notes);
}

FileModel reference_with_app_edges(FileModel model, const Request& request) {
  Strings notes;
  return adapt(std::move(model), request, true, notes);
}

}  // namespace onnxfit
