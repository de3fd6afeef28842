#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "partition/layout.hpp"
#include "partition/plan.hpp"

namespace onnxfit {
namespace {

using Json = nlohmann::ordered_json;

Json to_json(const Dim& dim) {
  if (dim.is_static()) return dim.value();
  const auto name = dim.name();
  return name ? Json(*name) : Json(nullptr);
}

Json to_json(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    try {
      static_cast<void>(Json(port.name).dump());
    } catch (const Json::type_error&) {
      fail("the tensor name {} is not UTF-8, so a plan cannot hold it", in_quotes(port.name));
    }
    Json shape;
    if (port.type.shape) {
      shape = Json::array();
      for (const Dim& dim : *port.type.shape) shape.push_back(to_json(dim));
    }
    Json& entry = list.emplace_back(Json::object());
    entry["name"] = port.name;
    entry["type"] = type_name(port.type);
    entry["shape"] = std::move(shape);
    entry["layout"] = layout_name(port.layout);
  }
  return list;
}

/// A place in the document, which knows its own path for messages.
class Field {
 public:
  Field(const Json& json, std::string path) : json_(&json), path_(std::move(path)) {}

  [[nodiscard]] const Json& json() const { return *json_; }

  void expect(bool holds, std::string_view what) const {
    if (!holds) fail("{} must be {}", path_.empty() ? "the plan" : printable(path_), what);
  }
  [[nodiscard]] bool has(const std::string& key) const {
    expect(json_->is_object(), "an object");
    return json_->contains(key);
  }
  Field operator[](const std::string& key) const {
    std::string path = path_.empty() ? key : path_ + "." + key;
    if (!has(key)) fail("the field {} is missing", path);
    return {json_->at(key), std::move(path)};
  }
  [[nodiscard]] std::vector<Field> items() const {
    expect(json_->is_array(), "a list");
    std::vector<Field> fields;
    for (const Json& item : *json_) fields.emplace_back(item, fmt::format("{}[{}]", path_, fields.size()));
    return fields;
  }
  [[nodiscard]] std::string text() const {
    expect(json_->is_string(), "a string");
    return json_->get<std::string>();
  }
  /// An optional list of strings.
  [[nodiscard]] Strings texts(const std::string& key) const {
    Strings all;
    if (!has(key)) return all;
    for (const Field& item : (*this)[key].items()) all.push_back(item.text());
    return all;
  }

 private:
  const Json* json_;
  std::string path_;
};

Dim read_dim(const Field& field) {
  if (field.json().is_null()) return Dim::unknown();
  if (field.json().is_string()) return Dim::named(field.text());
  field.expect(field.json().is_number_integer() && field.json().get<int64_t>() >= 0, "a size, a name or null");
  return field.json().get<int64_t>();
}

Port read_port(const Field& field) {
  Port port{field["name"].text()};
  if (const std::string type = field["type"].text(); type == other_type) {
    port.type.opaque = other_type;
  } else if (type != dtype_name(DType::undefined)) {
    const auto dtype = parse_dtype(type);
    field["type"].expect(dtype.has_value(), "an element type, such as \"float32\"");
    port.type.dtype = *dtype;
  }
  if (const Field shape = field["shape"]; !shape.json().is_null()) {
    port.type.shape.emplace();
    for (const Field& dim : shape.items()) port.type.shape->push_back(read_dim(dim));
  }
  const std::string layout = field["layout"].text();
  field["layout"].expect(layout == "onnx" || layout == "nhwc", R"("onnx" or "nhwc")");
  port.layout = parse_layout(layout);
  const bool is_map = port.type.shape && port.type.shape->size() == 4 && is_arithmetic(port.type.dtype);
  field["layout"].expect(port.layout == Layout::onnx || is_map, "\"onnx\" for anything but a 4-D tensor of numbers");
  return port;
}

std::vector<Port> read_ports(const Field& field) {
  std::vector<Port> ports;
  for (const Field& item : field.items()) ports.push_back(read_port(item));
  return ports;
}

std::vector<Port> read_optional_inputs(const Field& owner) {
  return owner.has("optional_inputs") ? read_ports(owner["optional_inputs"]) : std::vector<Port>();
}

PlanStage read_stage_entry(const Field& field) {
  const std::string place = field["place"].text();
  field["place"].expect(place == "device" || place == "host", R"("device" or "host")");
  return {.file = field["file"].text(),
          .place = place == "device" ? Place::device : Place::host,
          .inputs = read_ports(field["inputs"]),
          .outputs = read_ports(field["outputs"]),
          .start_nodes = field.texts("start_nodes"),
          .end_nodes = field.texts("end_nodes"),
          .optional_inputs = read_optional_inputs(field)};
}

/// JSON has no infinities, so they are written as strings.
Json number_to_json(PinnedNumber number) {
  return std::isfinite(number.real) ? Json::parse(pinned_text(number)) : Json(pinned_text(number));
}

PinnedNumber read_number(const Field& field) {
  if (field.json().is_number_unsigned()) return static_cast<PinnedNumber>(field.json().get<uint64_t>());
  if (field.json().is_number_integer()) return static_cast<PinnedNumber>(field.json().get<int64_t>());
  if (field.json().is_number()) return field.json().get<double>();
  field.expect(field.json() == "inf" || field.json() == "-inf" || field.json() == "nan", "a number");
  return std::stod(field.text());
}

Json to_json(const DeviceRuntime& runtime) {
  return {{"provider", runtime.provider},
          {"options", runtime.options},
          {"emulator_options", runtime.emulator_options},
          {"tolerance", runtime.tolerance},
          {"quantized_tolerance", runtime.quantized_tolerance}};
}

DeviceRuntime read_runtime(const Field& field) {
  const auto options = [](const Field& table) {
    table.expect(table.json().is_object(), "an object");
    ProviderOptions all;
    for (const auto& entry : table.json().items()) all[plain_word(entry.key())] = plain_word(table[entry.key()].text());
    return all;
  };
  const auto tolerance = [](const Field& number) {
    number.expect(number.json().is_number() && number.json() >= 0, "a number, 0 or more");
    return number.json().get<double>();
  };
  return {.provider = plain_word(field["provider"].text()),
          .options = options(field["options"]),
          .emulator_options = options(field["emulator_options"]),
          .tolerance = tolerance(field["tolerance"]),
          .quantized_tolerance = tolerance(field["quantized_tolerance"])};
}

/// Everything that a stage or the caller takes has been given before, with the same type.
void check_wiring(const Plan& plan) {
  std::unordered_map<std::string_view, const Port*> given;
  const auto take = [&](const Port& port, const std::string& taker) {
    const auto found = given.find(port.name);
    if (found == given.end()) {
      fail("{} needs {}, which is neither an input nor given by an earlier stage", taker, in_quotes(port.name));
    }
    const Type offered = type_in_layout(*found->second, port.layout);
    if (!types_agree(offered, port.type)) {
      fail("{} needs {} as {}, but it is {}", taker, in_quotes(port.name), printable(port.type.text()),
           printable(offered.text()));
    }
  };
  for (const Port& port : plan.inputs) given[port.name] = &port;
  for (const Port& port : plan.optional_inputs) given[port.name] = &port;
  for (const PlanStage& stage : plan.stages) {
    for (const Port& port : stage.optional_inputs) take(port, "the stage " + in_quotes(stage.file));
    for (const Port& port : stage.inputs) take(port, "the stage " + in_quotes(stage.file));
    for (const Port& port : stage.outputs) given[port.name] = &port;
  }
  for (const Port& port : plan.outputs) take(port, "the model's output list");
}

Json parse_json(std::string_view text) {
  const auto shallow = [](int depth, Json::parse_event_t /*event*/, Json& /*parsed*/) {
    if (depth > limits::nesting) fail("it is nested more than {} levels deep", limits::nesting);
    return true;
  };
  try {
    return Json::parse(text, shallow);
  } catch (const Json::parse_error& error) {
    fail("it is not valid JSON (at byte {})", error.byte);
  } catch (const Json::out_of_range&) {
    fail("it holds a number that is too large");
  }
}

Json to_json(const Plan& plan) {
  Json json;
  json["format"] = plan_format;
  json["target"] = plan.target;
  json["model"] = plan.model;
  json["inputs"] = to_json(plan.inputs);
  json["optional_inputs"] = to_json(plan.optional_inputs);
  json["outputs"] = to_json(plan.outputs);
  json["stages"] = Json::array();
  for (const PlanStage& stage : plan.stages) {
    Json& entry = json["stages"].emplace_back(Json::object());
    entry["file"] = stage.file;
    entry["place"] = place_name(stage.place);
    entry["inputs"] = to_json(stage.inputs);
    entry["optional_inputs"] = to_json(stage.optional_inputs);
    entry["outputs"] = to_json(stage.outputs);
    entry["start_nodes"] = stage.start_nodes;
    entry["end_nodes"] = stage.end_nodes;
  }
  json["pinned_values"] = Json::object();
  for (const auto& [name, numbers] : plan.pinned_values) {
    Json& list = json["pinned_values"][name] = Json::array();
    for (const PinnedNumber number : numbers) list.push_back(number_to_json(number));
  }
  json["pinned_defaults"] = plan.pinned_defaults;
  json["approximate"] = plan.approximate;
  if (plan.float16_tolerance) json["float16_tolerance"] = *plan.float16_tolerance;
  json["verification"] = {{"status", plan.verification.status}, {"summary", plan.verification.summary}};
  if (!plan.runtime.provider.empty()) json["runtime"] = to_json(plan.runtime);
  for (const StateTensor& state : plan.state) {
    Json& entry = json["state"].emplace_back(Json{{"input", state.input}, {"output", state.output}});
    if (state.axis) entry.update({{"axis", *state.axis}, {"added", state.added}});
  }
  if (plan.cache_length > 0) json["cache_length"] = plan.cache_length;
  for (const Plan& variant : plan.variants) json["variants"].push_back(to_json(variant));
  json["files"] = plan.files;
  return json;
}

void read_state(const Field& root, Plan& plan) {
  const auto count = [](const Field& field) {
    field.expect(field.json().is_number_unsigned() && field.json() <= INT32_MAX, "a whole number, 0 or more");
    return field.json().get<int64_t>();
  };
  const int64_t cache_length = root.has("cache_length") ? count(root["cache_length"]) : 0;
  for (const Field& item : root["state"].items()) {
    StateTensor state{item["input"].text(), item["output"].text()};
    if (item.has("axis")) state = {state.input, state.output, count(item["axis"]), count(item["added"])};
    const size_t before = plan.state.size();
    record_state(plan, {state}, cache_length);
    item.expect(plan.state.size() > before, "an input and an output of the model, of one type");
  }
}

Plan read_plan_object(const Field& root) {
  const Json& json = root.json();
  const Field format = root["format"];
  format.expect(format.json().is_number_integer(), "a whole number");
  if (format.json() != plan_format) {
    fail("it has format {}, and this onnxfit reads format {}", format.json().dump(), plan_format);
  }

  Plan plan{.target = root["target"].text(), .model = root["model"].text(), .files = root.texts("files")};
  for (const Field& stage : root["stages"].items()) plan.stages.push_back(read_stage_entry(stage));
  root["stages"].expect(!plan.stages.empty(), "a list of one stage or more");
  plan.inputs = read_ports(root["inputs"]);
  plan.outputs = read_ports(root["outputs"]);
  plan.optional_inputs = read_optional_inputs(root);
  plan.pinned_defaults = root.texts("pinned_defaults");
  if (root.has("verification")) {
    plan.verification = {root["verification"]["status"].text(), root["verification"]["summary"].text()};
  }
  if (root.has("pinned_values")) {
    const Field pins = root["pinned_values"];
    pins.expect(pins.json().is_object(), "an object");
    for (const auto& pin : pins.json().items()) {
      for (const Field& item : pins[pin.key()].items()) plan.pinned_values[pin.key()].push_back(read_number(item));
    }
  }
  if (root.has("float16_tolerance")) {
    root["float16_tolerance"].expect(json["float16_tolerance"].is_number() && json["float16_tolerance"] > 0,
                                     "a positive number");
    plan.float16_tolerance = json["float16_tolerance"].get<double>();
  }
  if (root.has("approximate")) {
    root["approximate"].expect(json["approximate"].is_boolean(), "true or false");
    plan.approximate = json["approximate"].get<bool>();
  }
  if (root.has("runtime")) plan.runtime = read_runtime(root["runtime"]);
  if (root.has("state")) read_state(root, plan);
  check_wiring(plan);
  return plan;
}

}  // namespace

std::string plan_json(const Plan& plan) {
  return to_json(plan).dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

Plan parse_plan(std::string_view text) {
  const Json json = parse_json(text);
  const Field root(json, "");
  Plan plan = read_plan_object(root);
  for (const Field& variant : root.has("variants") ? root["variants"].items() : std::vector<Field>()) {
    plan.variants.push_back(read_plan_object(variant));
  }
  return plan;
}

}  // namespace onnxfit
