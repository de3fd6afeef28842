#include <onnx/checker.h>
#include <onnx/defs/parser.h>
#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include "io/plugin/abi.hpp"
#include "io/plugin/old_opsets.hpp"

namespace onnxfit::plugin {
namespace {

using onnx::ModelProto;

ModelProto parse_text(const std::string& text) {
  ModelProto model;
  onnx::OnnxParser parser(text.c_str());
  if (const auto status = parser.Parse(model); !status.IsOK()) throw std::runtime_error(status.ErrorMessage());
  if (!parser.EndOfInput()) throw std::runtime_error("there is text after the model");
  return model;
}

/// The newest schema of the model's node that is not deprecated. The model is made to import it.
const onnx::OpSchema* adopt_schema(ModelProto& model) {
  const onnx::NodeProto& node = model.graph().node(0);
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op_type(), node.domain());
  const bool retired = schema && schema->Deprecated();
  while (schema && schema->Deprecated()) {
    schema = onnx::OpSchemaRegistry::Schema(node.op_type(), schema->since_version() - 1, node.domain());
  }
  for (auto& opset : *model.mutable_opset_import()) {
    if (schema && retired && opset.domain() == node.domain()) opset.set_version(schema->since_version());
  }
  return schema;
}

/// The names of sizes are made up for one request, so a type that stays serialized may keep none.
void forget_dim_names(onnx::TypeProto& type) {
  if (type.has_sequence_type()) forget_dim_names(*type.mutable_sequence_type()->mutable_elem_type());
  if (type.has_optional_type()) forget_dim_names(*type.mutable_optional_type()->mutable_elem_type());
  if (type.has_map_type()) forget_dim_names(*type.mutable_map_type()->mutable_value_type());
  if (!type.has_tensor_type() || !type.tensor_type().has_shape()) return;
  for (auto& dim : *type.mutable_tensor_type()->mutable_shape()->mutable_dim()) dim.clear_dim_param();
}

ModelProto infer_types(ModelProto model) {
  if (const onnx::OpSchema* schema = adopt_schema(model)) {
    schema->Verify(model.graph().node(0));
    const onnx::ShapeInferenceOptions strict(true, 1, false);
    onnx::shape_inference::InferShapes(model, onnx::OpSchemaRegistry::Instance(), strict);
  }
  ModelProto answer;
  for (const std::string& name : model.graph().node(0).output()) {
    onnx::ValueInfoProto& output = *answer.mutable_graph()->add_output();
    for (const auto& info : model.graph().value_info()) {
      if (info.name() == name) output = info;
    }
    if (!output.type().has_tensor_type()) forget_dim_names(*output.mutable_type());
  }
  return answer;
}

std::vector<onnx::TypeProto> input_types(const onnx::GraphProto& graph) {
  std::vector<onnx::TypeProto> types;
  for (const std::string& name : graph.node(0).input()) {
    onnx::TypeProto& type = types.emplace_back();
    for (const auto& input : graph.input()) {
      if (input.name() == name) type = input.type();
    }
  }
  return types;
}

/// Builds the newest body, and returns the opset that it is written in; 0 if there is none.
int build_body(const onnx::OpSchema& schema, const onnx::GraphProto& graph, onnx::FunctionProto& function) {
  if (schema.HasContextDependentFunction()) {
    const int version = std::ranges::max(schema.context_dependent_function_opset_versions());
    const onnx::FunctionBodyBuildContextImpl context(graph.node(0), input_types(graph));
    if (schema.BuildContextDependentFunction(context, function, version)) return version;
  }
  if (!schema.HasFunction()) return 0;
  const int version = std::ranges::max(schema.function_opset_versions());
  function = *schema.GetFunction(version);
  return version;
}

ModelProto function_body(ModelProto model) {
  ModelProto answer;
  answer.set_ir_version(model.ir_version());
  answer.mutable_graph()->set_name("empty");
  *answer.mutable_opset_import() = model.opset_import();

  const onnx::OpSchema* schema = adopt_schema(model);
  onnx::FunctionProto function;
  const int version = schema ? build_body(*schema, model.graph(), function) : 0;
  if (version == 0) return answer;

  function.clear_doc_string();
  function.clear_attribute();
  for (const auto& [name, attribute] : schema->attributes()) {
    if (attribute.default_value.type() == onnx::AttributeProto::UNDEFINED) {
      function.add_attribute(name);
    } else {
      *function.add_attribute_proto() = attribute.default_value;
    }
  }
  // Of repeated imports the last one counts.
  onnx::OperatorSetIdProto& own = *function.add_opset_import();
  own.set_domain(schema->domain());
  own.set_version(version);
  *answer.add_functions() = std::move(function);
  return answer;
}

ModelProto serve(Service service, const std::string& request, int opset) {
  if (service == Service::parse_text) return parse_text(request);
  ModelProto model;
  if (!model.ParseFromString(request)) throw std::runtime_error("protobuf cannot parse the model");
  if (service == Service::infer_types) return infer_types(std::move(model));
  if (service == Service::function_body) return function_body(std::move(model));
  if (service == Service::convert_version) return convert_old_model(std::move(model), opset);
  onnx::checker::check_model(model, true);
  return {};
}

}  // namespace
}  // namespace onnxfit::plugin

bool onnxfit_onnx_call(onnxfit::plugin::Service service, const char* request, size_t size, int opset,
                       onnxfit::plugin::Reply reply, void* context) {
  std::string answer;
  bool succeeded = true;
  try {
    answer = onnxfit::plugin::serve(service, {request, size}, opset).SerializeAsString();
  } catch (const std::exception& error) {
    answer = error.what();
    succeeded = false;
  }
  reply(context, answer.data(), answer.size());
  return succeeded;
}
