#include "io/onnx_library.hpp"

#include <algorithm>
#include <map>
#include <string>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "io/model_encoder.hpp"
#include "io/onnx_fields.hpp"
#include "io/onnx_file.hpp"
#include "io/onnx_types.hpp"
#include "io/plugin/abi.hpp"
#include "io/tensor_reader.hpp"
#include "ir/copy.hpp"
#include "ir/schema.hpp"
#include "platform/library.hpp"

namespace onnxfit::libonnx {
namespace {

using plugin::Service;

class Refusal : public Error {
 public:
  using Error::Error;
};

/// One line, without the wrappers that libonnx puts around the cause.
std::string tidy(std::string_view message) {
  for (const std::string_view wrapper : {"[ShapeInferenceError] ", "[TypeInferenceError] ", "` failed: "}) {
    if (const size_t at = message.rfind(wrapper); at != std::string_view::npos)
      message.remove_prefix(at + wrapper.size());
  }
  return printable(join(split_text(message, " \n"), " "));
}

std::string call(Service service, std::string_view request, int opset = 0) {
  static const auto entry = reinterpret_cast<decltype(&onnxfit_onnx_call)>(
      load_symbol(library_file_name("onnxfit_onnx"), "onnxfit_onnx_call"));
  std::string answer;
  const auto keep = [](void* context, const char* data, size_t size) {
    static_cast<std::string*>(context)->assign(data, size);
  };
  if (!entry(service, request.data(), request.size(), opset, keep, &answer)) throw Refusal(tidy(answer));
  return answer;
}

void import_newest_opset(FileModel& model, std::string_view domain) {
  if (model.opset(domain) != 0) return;
  int newest = 1;
  for (const Schema& schema : all_schemas()) {
    if (schema.op.domain() == domain) newest = std::max(newest, schema.since);
  }
  model.set_opset(domain, newest);
}

/// A model of one canonical node, in which each dynamic size has a made-up name.
class SingleNode {
 public:
  explicit SingleNode(const Node& node) {
    model_.set_opset("", newest_opset());
    Copier copier(*model_.graph, [&](const Value& value) -> Value& { return operand(value); });
    const Node& copy = copier.copy(node);
    for (const Node* each : model_.graph->all_nodes()) {
      import_newest_opset(model_, each->op.domain());
      for (Value* output : each->outputs()) {
        if (output) output->type.shape.reset();
      }
    }
    for (size_t slot = 0; slot < copy.outputs().size(); ++slot) {
      if (Value* output = copy.output(slot)) {
        output->name = fmt::format("result#{}", slot);
        output->type = {};
      }
    }
  }

  [[nodiscard]] std::string serialized() const { return serialize_model(model_); }

  [[nodiscard]] Type with_real_dims(Type type) const {
    if (!type.shape) return type;
    for (Dim& dim : *type.shape) {
      if (dim.is_static()) continue;
      const auto found = dims_.find(dim.name().value_or(""));
      dim = found == dims_.end() ? Dim::unknown() : found->second;
    }
    return type;
  }

 private:
  Value& operand(const Value& value) {
    std::string name = fmt::format("operand#{}", operands_++);
    if (value.known && value.known->is_small()) {
      Value& constant = model_.graph->add_constant(std::move(name), *value.known);
      constant.listed_as_input = true;
      return constant;
    }
    Value& input = model_.graph->add_input(std::move(name), value.type);
    if (!input.type.shape) return input;
    for (Dim& dim : *input.type.shape) {
      if (dim.is_static()) continue;
      const std::string made_up = fmt::format("size#{}", numbers_.emplace(dim.key(), numbers_.size()).first->second);
      dims_.emplace(made_up, dim);
      dim = Dim::named(made_up);
    }
    return input;
  }

  FileModel model_;
  /// By `Dim::key()`, and by made-up name.
  std::map<std::string, size_t> numbers_;
  std::map<std::string, Dim> dims_;
  size_t operands_ = 0;
};

bool has_untyped_operand(const Node& node) {
  return std::ranges::any_of(node.operands(), [](const Value* value) {
    return value->dtype() == DType::undefined && value->type.opaque.empty();
  });
}

/// libonnx makes an axis for each element that such an operand declares.
void check_shape_operands(const Node& node) {
  const Schema* schema = newest_schema(node.op);
  for (size_t slot = 0; schema && slot < node.inputs().size(); ++slot) {
    const Value* value = node.input(slot);
    if (!value || !schema->input(slot) || value->rank().value_or(0) == 0) continue;
    const std::string_view name = schema->input(slot)->name;
    const Dim& length = value->type.shape->front();
    if (length.is_static() && (name.ends_with("shape") || name.starts_with("size"))) check_rank(length.value());
  }
}

}  // namespace

FileModel parse_text(std::string_view text) { return parse_model(call(Service::parse_text, text)); }

std::vector<Type> infer_types(const Node& node) {
  check_shape_operands(node);
  const SingleNode single(node);
  std::vector<Type> types;
  try {
    const std::string answer = call(Service::infer_types, single.serialized());
    for (const wire::Field& output : wire::Fields(wire::find_bytes(answer, proto::Model::graph))) {
      types.push_back(single.with_real_dims(decode_value_info(output.bytes()).type));
    }
  } catch (const Refusal&) {
    // What follows a custom operator is unknown, not invalid.
    if (!has_untyped_operand(node)) throw;
  }
  types.resize(node.outputs().size());
  return types;
}

std::optional<Function> function_body(const Node& node) {
  const Schema* schema = newest_schema(node.op);
  if (!schema || !schema->has_function_body) return std::nullopt;
  try {
    FileModel answer = parse_model(call(Service::function_body, SingleNode(node).serialized()));
    if (!answer.functions.empty()) return std::move(answer.functions.front());
    return std::nullopt;
  } catch (const Refusal&) {
    return std::nullopt;
  }
}

void check(const FileModel& model) {
  const auto as_input = [](const std::string&, const Tensor&) { return true; };
  call(Service::check, encode_model(model, {.feed = as_input}).filled());
}

FileModel convert_version(const FileModel& model, int opset) {
  try {
    return parse_model(call(Service::convert_version, serialize_model(model), opset));
  } catch (const Refusal& refusal) {
    fail("the model is at opset {}, and cannot be brought to {}: {}", model.opset(), opset, refusal.what());
  }
}

}  // namespace onnxfit::libonnx
