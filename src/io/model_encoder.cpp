#include "io/model_encoder.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <variant>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "io/files.hpp"
#include "io/onnx_fields.hpp"
#include "io/onnx_types.hpp"
#include "ir/schema.hpp"
#include "ir/symbols.hpp"

namespace onnxfit {
namespace {

/// Smaller tensors always stay in the model, where shape inference can read them.
constexpr size_t large_bytes = 1024;

bool is_large(const Tensor& tensor) { return tensor.dtype() != DType::string && tensor.byte_size() >= large_bytes; }

std::string inner_dim_name(const Dim& dim) { return dim.name() ? distinct_name(dim) : ""; }

Type type_of(const Tensor& tensor) { return {tensor.dtype(), to_shape(tensor.dims())}; }

bool is_typed(const Value& value) { return value.dtype() != DType::undefined || !value.type.opaque.empty(); }

/// New names for the nodes that repeat one, because ONNX Runtime refuses such a graph.
void rename_repeats(const std::vector<Node*>& nodes, std::unordered_map<const Node*, std::string>& renamed) {
  std::unordered_set<std::string_view> taken(nodes.size());
  std::vector<const Node*> repeats;
  for (const Node* node : nodes) {
    if (!node->name.empty() && !taken.insert(node->name).second) repeats.push_back(node);
  }
  size_t suffix = 1;
  for (const Node* node : repeats) {
    std::string& name = renamed[node];
    do {
      name = fmt::format("{}_{}", node->name, ++suffix);
    } while (!taken.insert(name).second);
  }
}

class ModelEncoder {
 public:
  ModelEncoder(const FileModel& model, const WeightPlacement& placement)
      : model_(model),
        placement_(placement),
        ir_version_(model.ir_version > 0 ? model.ir_version : ir_version_for(std::max(model.opset(), oldest_opset))) {}

  wire::Encoder encode(int64_t newest_ir) && {
    out_.integer(proto::Model::ir_version, std::min(ir_version_, newest_ir));
    out_.raw(model_.extra);
    out_.message(proto::Model::graph, [&] { graph(*model_.graph); });
    opsets(proto::Model::opset_import, model_.opsets);
    for (const Function& each : model_.functions) out_.message(proto::Model::functions, [&] { function(each); });
    return std::move(out_);
  }

 private:
  void opsets(uint32_t field, const std::vector<Opset>& imports) {
    for (const Opset& opset : imports) {
      out_.message(field, [&] {
        out_.bytes(proto::Opset::domain, opset.domain);
        out_.integer(proto::Opset::version, opset.version);
      });
    }
  }

  void function(const Function& function) {
    const Graph& body = *function.body;
    out_.bytes(proto::Function::name, function.op.type());
    for (const Value* input : body.inputs()) out_.bytes(proto::Function::input, input->name);
    for (const Value* output : body.outputs()) out_.bytes(proto::Function::output, output->name);
    for (const std::string& name : function.attribute_names) out_.bytes(proto::Function::attribute, name);
    for (const Node* each : body.nodes()) out_.message(proto::Function::node, [&] { node(*each); });
    opsets(proto::Function::opset_import, function.opsets);
    out_.bytes(proto::Function::domain, function.op.domain());
    for (const Attribute& each : function.attribute_defaults) {
      out_.message(proto::Function::attribute_proto, [&] { attribute(each); });
    }
    for (const Node* each : body.nodes()) inner_types(proto::Function::value_info, *each);
    out_.bytes_unless_empty(proto::Function::overload, function.overload);
    out_.raw(function.extra);
  }

  void graph(const Graph& graph) {
    const bool is_main = &graph == model_.graph.get();
    const auto is_fed = [&](const Value& value, const Tensor& elements) {
      return is_main && placement_.feed && is_large(elements) && placement_.feed(value.name, elements);
    };
    std::vector<std::pair<const Value*, Type>> constant_inputs;
    std::vector<const Node*> nodes;
    rename_repeats(graph.nodes(), renamed_);
    for (const Node* each : graph.nodes()) {
      const Tensor* elements = each->op == "Constant" && each->output() ? each->tensor_attr("value") : nullptr;
      if (elements && is_fed(*each->output(), *elements)) {
        constant_inputs.emplace_back(each->output(), type_of(*elements));
      } else {
        out_.message(proto::Graph::node, [&] { node(*each); });
        nodes.push_back(each);
      }
    }
    out_.bytes(proto::Graph::name, graph.name.empty() ? "graph" : graph.name);
    const std::vector<Value*> constants = graph.constants();
    for (const Value* value : constants) {
      const bool fed = is_fed(*value, *value->known);
      if (!fed) out_.message(proto::Graph::initializer, [&] { initializer(*value); });
      if (fed || value->listed_as_input || ir_version_ < 4)
        constant_inputs.emplace_back(value, value->listed_as_input ? value->type : type_of(*value->known));
    }

    const DimNamer dim_name = is_main ? distinct_name : inner_dim_name;
    for (const Value* value : graph.inputs()) value_info(proto::Graph::input, *value, value->type, dim_name);
    for (const auto& [value, type] : constant_inputs) value_info(proto::Graph::input, *value, type, dim_name);
    for (const Value* value : graph.outputs()) value_info(proto::Graph::output, *value, value->type, dim_name);
    for (const Node* each : nodes) inner_types(proto::Graph::value_info, *each);

    annotations(graph.inputs());
    annotations(constants);
    for (const Node* each : nodes) annotations(each->outputs());
    out_.raw(graph.extra);
  }

  void value_info(uint32_t field, const Value& value, const Type& type, const DimNamer& dim_name) {
    out_.message(field, [&] { encode_value_info(out_, value.name, type, value.extra, dim_name); });
  }

  void inner_types(uint32_t field, const Node& node) {
    for (const Value* value : node.outputs()) {
      if (value && !value->name.empty() && !value->is_output() && is_typed(*value)) {
        value_info(field, *value, value->type, inner_dim_name);
      }
    }
  }

  void annotations(const std::vector<Value*>& values) {
    for (const Value* value : values) {
      if (!value || value->annotations.empty()) continue;
      out_.message(proto::Graph::quantization_annotation, [&] {
        out_.bytes(proto::Annotation::tensor_name, value->name);
        for (const auto& [key, text] : value->annotations) entry(proto::Annotation::entries, key, text);
      });
    }
  }

  void entry(uint32_t field, std::string_view key, std::string_view value) {
    out_.message(field, [&] {
      out_.bytes(proto::Entry::key, key);
      out_.bytes(proto::Entry::value, value);
    });
  }

  void node(const Node& node) {
    checkpoint();
    for (const Value* input : node.inputs()) {
      if (input && input->name.empty()) fail("cannot write {}: it reads a value without a name", node.label());
      out_.bytes(proto::Node::input, input ? input->name : std::string_view());
    }
    for (const Value* output : node.outputs())
      out_.bytes(proto::Node::output, output ? output->name : std::string_view());
    out_.bytes_unless_empty(proto::Node::name, renamed_.contains(&node) ? renamed_[&node] : node.name);
    out_.bytes(proto::Node::op_type, node.op.type());
    for (const Attribute& each : node.attributes) out_.message(proto::Node::attribute, [&] { attribute(each); });
    for (const Body& body : node.bodies()) {
      out_.message(proto::Node::attribute, [&] {
        out_.bytes(proto::Attribute::name, body.name);
        typed(proto::Attribute::g, *body.graph);
      });
    }
    out_.raw(node.extra.value_or(""));
    out_.bytes_unless_empty(proto::Node::domain, node.op.domain());
    out_.bytes_unless_empty(proto::Node::overload, node.overload.value_or(""));
  }

  void attribute(const Attribute& attribute) {
    out_.bytes(proto::Attribute::name, attribute.name);
    std::visit([&](const auto& value) { attribute_value(value); }, attribute.value);
  }

  void put(uint32_t field, int64_t value) { out_.integer(field, value); }
  void put(uint32_t field, float value) { out_.real(field, value); }
  void put(uint32_t field, const std::string& value) { out_.bytes(field, value); }
  void put(uint32_t field, const Tensor& value) {
    out_.message(field, [&] { tensor({}, value); });
  }
  void put(uint32_t field, const Graph& value) {
    out_.message(field, [&] { graph(value); });
  }
  template <typename Item>
  void put(uint32_t field, const std::vector<Item>& items) {
    for (const Item& item : items) put(field, item);
  }

  /// An attribute's value, and the type that goes with its field.
  void typed(uint32_t field, const auto& value) {
    put(field, value);
    out_.integer(proto::Attribute::type, proto::Attribute::type_of(field));
  }

  void attribute_value(int64_t value) { typed(proto::Attribute::i, value); }
  void attribute_value(float value) { typed(proto::Attribute::f, value); }
  void attribute_value(const std::string& value) { typed(proto::Attribute::s, value); }
  void attribute_value(const Ints& value) { typed(proto::Attribute::ints, value); }
  void attribute_value(const Floats& value) { typed(proto::Attribute::floats, value); }
  void attribute_value(const Strings& value) { typed(proto::Attribute::strings, value); }
  void attribute_value(const Tensor& value) { typed(proto::Attribute::t, value); }
  void attribute_value(const OpaqueAttribute& value) { out_.raw(value.fields); }
  void attribute_value(const AttributeReference& value) {
    out_.integer(proto::Attribute::type, value.onnx_type);
    out_.bytes(proto::Attribute::ref_attr_name, value.name);
  }

  void initializer(const Value& value) {
    tensor(value.name, *value.known);
    out_.raw(wire::find_bytes(value.extra, proto::ValueInfo::initializer_extra));
  }

  void tensor(std::string_view name, const Tensor& tensor) {
    for (const int64_t dim : tensor.dims()) out_.integer(proto::Tensor::dims, dim);
    out_.integer(proto::Tensor::data_type, static_cast<int64_t>(tensor.dtype()));
    out_.bytes_unless_empty(proto::Tensor::name, name);
    if (tensor.dtype() == DType::string) {
      for (const std::string& text : tensor.strings()) out_.bytes(proto::Tensor::string_data, text);
    } else if (!is_large(tensor)) {
      out_.bytes(proto::Tensor::raw_data, as_text(tensor.bytes()));
    } else if (!placement_.store) {
      out_.hole(proto::Tensor::raw_data, tensor);
    } else {
      entry(proto::Tensor::external_data, "location", placement_.data_file);
      entry(proto::Tensor::external_data, "offset", std::to_string(placement_.store(tensor)));
      entry(proto::Tensor::external_data, "length", std::to_string(tensor.byte_size()));
      out_.integer(proto::Tensor::data_location, 1);
    }
  }

  const FileModel& model_;
  const WeightPlacement& placement_;
  int64_t ir_version_;
  std::unordered_map<const Node*, std::string> renamed_;
  wire::Encoder out_;
};

}  // namespace

wire::Encoder encode_model(const FileModel& model, const WeightPlacement& placement, int64_t newest_ir) {
  return ModelEncoder(model, placement).encode(newest_ir);
}

}  // namespace onnxfit
