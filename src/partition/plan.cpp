#include "partition/plan.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/onnx_file.hpp"
#include "partition/layout.hpp"
#include "partition/stages.hpp"

namespace onnxfit {
namespace {

std::vector<Port> ports_of(const std::vector<Value*>& values) {
  std::vector<Port> ports;
  for (const Value* value : values) ports.push_back({value->name, value->type});
  return ports;
}

Strings without_repeats(Strings names) {
  std::unordered_set<std::string> seen;
  std::erase_if(names, [&](const std::string& name) { return !seen.insert(name).second; });
  return names;
}

/// Of the user's nodes behind a value's producer, the one that wrote this value, or else the last.
std::string end_node_of(const Model& model, const Value& value) {
  if (model.source_nodes) {
    for (const uint32_t index : value.producer()->origin.nodes) {
      const SourceNode& source = (*model.source_nodes)[index];
      if (std::ranges::count(source.outputs, value.name) > 0) return source.display_name();
    }
  }
  return model.source_names(*value.producer()).back();
}

PlanStage describe_stage(const Model& model, const Stage& stage) {
  Strings starts;
  for (const Node* node : first_nodes(stage)) starts.push_back(model.source_names(*node).front());
  Strings ends;
  for (const Value* output : stage.outputs) {
    if (output->producer() && !output->is_input()) ends.push_back(end_node_of(model, *output));
  }
  return {.place = stage.place,
          .inputs = ports_of(stage.inputs),
          .outputs = ports_of(stage.outputs),
          .start_nodes = without_repeats(std::move(starts)),
          .end_nodes = without_repeats(std::move(ends))};
}

void check_ports(const PlanStage& stage, std::string_view role, const std::vector<Port>& ports,
                 const std::vector<Value*>& values) {
  const auto refuse = [&](const std::string& fault) {
    fail("the stage {} does not match {}: {}", in_quotes(stage.file), plan_file_name, fault);
  };
  for (size_t i = 0; i < std::max(ports.size(), values.size()); ++i) {
    if (i >= ports.size()) refuse(fmt::format("the plan lacks its {} {}", role, in_quotes(values[i]->name)));
    if (i >= values.size()) refuse(fmt::format("it lacks the {} {}", role, in_quotes(ports[i].name)));
    if (ports[i].name != values[i]->name) {
      refuse(fmt::format("its {} {} is {}, not {}", role, i, in_quotes(values[i]->name), in_quotes(ports[i].name)));
    }
    const Type promised = stage.place == Place::device ? type_in_layout(ports[i], Layout::onnx) : ports[i].type;
    if (!types_agree(promised, values[i]->type)) {
      refuse(fmt::format("its {} {} is {}, not {}", role, in_quotes(ports[i].name), printable(values[i]->type.text()),
                         printable(promised.text())));
    }
  }
}

}  // namespace

std::string_view layout_name(Layout layout) { return layout == Layout::nhwc ? "nhwc" : "onnx"; }

Layout parse_layout(std::string_view name) {
  const std::string lower = lower_case(name);
  if (lower == "nhwc") return Layout::nhwc;
  if (lower != "onnx" && lower != "nchw") fail("unknown layout {}: use nchw or nhwc", in_quotes(name));
  return Layout::onnx;
}

std::string_view place_name(Place place) { return place == Place::device ? "device" : "host"; }

std::string_view type_name(const Type& type) { return type.opaque.empty() ? dtype_name(type.dtype) : other_type; }

bool types_agree(const Type& a, const Type& b) {
  if (a.opaque.empty() != b.opaque.empty()) return false;
  if (!a.opaque.empty()) return true;
  if (a.dtype != b.dtype && a.dtype != DType::undefined && b.dtype != DType::undefined) return false;
  if (!a.shape || !b.shape) return true;
  return std::ranges::equal(*a.shape, *b.shape,
                            [](const Dim& x, const Dim& y) { return !x.is_static() || !y.is_static() || x == y; });
}

Plan make_plan(const Model& model, const Partition& partition, std::string target, Layout layout) {
  const Graph& graph = *model.graph;
  Plan plan{.target = std::move(target), .inputs = ports_of(graph.inputs()), .outputs = ports_of(graph.outputs())};
  for (const Stage& stage : partition.stages) {
    const bool whole = partition.stages.size() == 1 && stage.outputs == graph.outputs();
    PlanStage described = describe_stage(model, stage);
    described.file = whole ? plan.model : fmt::format("{}-{}.onnx", plan.stages.size(), place_name(stage.place));
    plan.stages.push_back(std::move(described));
  }
  if (layout == Layout::nhwc) choose_nhwc_ports(partition, plan);
  return plan;
}

Plan read_plan(const std::string& folder) {
  if (!is_folder(folder)) fail("{} is not a folder; give the one that fit or cut wrote", in_quotes(folder));
  const std::string path = folder + "/" + plan_file_name;
  const Bytes text = map_file(path);
  try {
    return parse_plan(as_text(text));
  } catch (const Error& error) {
    fail("cannot use {}: {}", in_quotes(path), error.what());
  }
}

std::string stage_path(const std::string& folder, const PlanStage& stage) {
  try {
    return resolve_inside(folder, stage.file);
  } catch (const Error& error) {
    fail("{} names the stage {}, which cannot be used: {}", plan_file_name, in_quotes(stage.file), error.what());
  }
}

FileModel read_stage(const std::string& folder, const PlanStage& stage, Strings* data_files) {
  FileModel model = read_model(stage_path(folder, stage), data_files);
  check_ports(stage, "input", stage.inputs, model.graph->inputs());
  check_ports(stage, "output", stage.outputs, model.graph->outputs());
  const std::vector<Value*> constants = model.graph->constants();
  std::vector<Value*> defaults;
  for (const Port& port : stage.optional_inputs) {
    const auto found = std::ranges::find(constants, port.name, &Value::name);
    if (found == constants.end() || !(*found)->listed_as_input) break;
    defaults.push_back(*found);
  }
  check_ports(stage, "optional input", stage.optional_inputs, defaults);
  return model;
}

}  // namespace onnxfit
