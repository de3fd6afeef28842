#include "partition/plan.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/onnx_file.hpp"
#include "partition/layout.hpp"

namespace onnxfit {
namespace {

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

void record_state(Plan& plan, const std::vector<StateTensor>& state, int64_t cache_length) {
  plan.cache_length = cache_length;
  std::ranges::copy_if(state, std::back_inserter(plan.state), [&](const StateTensor& each) {
    const auto input = std::ranges::find(plan.inputs, each.input, &Port::name);
    const auto output = std::ranges::find(plan.outputs, each.output, &Port::name);
    return input != plan.inputs.end() && output != plan.outputs.end() && is_arithmetic(input->type.dtype) &&
           types_agree(type_in_layout(*input, Layout::onnx), type_in_layout(*output, Layout::onnx));
  });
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
