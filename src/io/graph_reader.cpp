#include "io/graph_reader.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "io/onnx_fields.hpp"
#include "io/onnx_types.hpp"
#include "io/wire.hpp"
#include "ir/schema.hpp"

namespace onnxfit {
namespace {

using wire::Field;
using wire::Fields;
using wire::find_bytes;
using Messages = std::vector<std::string_view>;

/// The names of one graph. They point into the file.
struct Scope {
  struct Definition {
    Value* value;
    /// The producer's place in the file, from 1; 0 for inputs and constants.
    size_t position;
  };

  Graph& graph;
  Scope* outer = nullptr;
  int depth = 0;
  /// The place of the node whose operands are being looked up.
  size_t position = 0;
  std::unordered_map<std::string_view, Definition> values;

  void define(std::string_view name, Value& value, size_t at) {
    if (name.empty()) fail("an input or an initializer has no name");
    if (!values.emplace(name, Definition{&value, at}).second) fail("the value {} is defined twice", in_quotes(name));
  }

  [[nodiscard]] Value* own(std::string_view name) const {
    const auto found = values.find(name);
    return found == values.end() ? nullptr : found->second.value;
  }
};

std::string_view plain_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

/// An attribute's AttributeType. The oldest files leave it to be told from the value.
int64_t attribute_type(std::string_view message) {
  int64_t implied = 0;
  for (const Field& field : Fields(message)) {
    if (field.number == proto::Attribute::type && field.integer() != 0) return field.integer();
    if (field.number >= proto::Attribute::f && field.number <= proto::Attribute::strings) {
      implied = proto::Attribute::type_of(field.number);
    }
  }
  return implied;
}

template <typename Result, typename Add>
Result gather(std::string_view message, uint32_t number, const Add& add) {
  Result result{};
  for (const Field& field : Fields(message)) {
    if (field.number == number) add(result, field);
  }
  return result;
}

void append_floats(Floats& values, const Field& field) {
  const std::string_view packed = field.fixed_values(sizeof(float));
  const size_t start = values.size();
  values.resize(start + (packed.size() / sizeof(float)));
  if (!packed.empty()) std::memcpy(&values[start], packed.data(), packed.size());
}

OpaqueAttribute opaque_attribute(std::string_view message) {
  OpaqueAttribute opaque;
  for (const Field& field : Fields(message)) {
    if (field.number != proto::Attribute::name) opaque.fields += field.raw;
  }
  return opaque;
}

/// What a file says about its values. An input's or a constant's own type is not up for debate.
void describe(const Messages& infos, const Scope& scope) {
  for (const std::string_view message : infos) {
    ValueInfo info = decode_value_info(message);
    Value* value = scope.own(info.name);
    if (!value || !value->producer()) continue;
    if (info.type.dtype != DType::undefined || !info.type.opaque.empty()) {
      if (!info.type.shape && info.type.dtype == value->dtype()) info.type.shape = value->type.shape;
      value->type = std::move(info.type);
    }
    if (!info.extra.empty()) value->extra = std::move(info.extra);
  }
}

/// An initializer that is listed as an input is a default, and the caller may feed other sizes where they are dynamic.
void list_as_input(Value& constant, const Type& declared) {
  constant.listed_as_input = true;
  const auto admits = [](const Dim& size, int64_t actual) { return !size.is_static() || size.value() == actual; };
  if (declared.shape && std::ranges::equal(*declared.shape, constant.constant()->dims(), admits)) {
    constant.type.shape = declared.shape;
  }
}

void annotate(Value* value, std::string_view message) {
  if (!value) return;
  for (const Field& field : Fields(message)) {
    if (field.number != proto::Annotation::entries) continue;
    value->annotations.emplace_back(find_bytes(field.bytes(), proto::Entry::key),
                                    find_bytes(field.bytes(), proto::Entry::value));
  }
}

class GraphReader {
 public:
  explicit GraphReader(TensorReader& tensors) : tensors_(tensors) {}

  void read_main_graph(std::string_view message, Graph& graph) {
    Scope scope{graph};
    read_graph(message, scope);
    if (std::exchange(unsorted_, false)) graph.sort();
  }

  Function read_function(std::string_view message) {
    const auto body = std::make_shared<Graph>();
    Scope scope{*body};
    Function function;
    function.op = OpId::intern(plain_domain(find_bytes(message, proto::Function::domain)),
                               find_bytes(message, proto::Function::name));
    function.body = body;
    std::map<uint32_t, Messages> later;
    for (const Field& field : Fields(message)) {
      switch (field.number) {
        case proto::Function::name:
        case proto::Function::domain:
          break;
        case proto::Function::overload:
          function.overload = field.bytes();
          break;
        case proto::Function::input:
          scope.define(field.bytes(), body->add_input(std::string(field.bytes()), {}), 0);
          break;
        case proto::Function::attribute:
          function.attribute_names.emplace_back(field.bytes());
          break;
        case proto::Function::attribute_proto:
          function.attribute_defaults.set(
              {std::string(find_bytes(field.bytes(), proto::Attribute::name)), attribute_value(field.bytes())});
          break;
        case proto::Function::opset_import:
          add_opset(field.bytes(), function.opsets);
          break;
        case proto::Function::node:
        case proto::Function::output:
        case proto::Function::value_info:
          later[field.number].push_back(field.bytes());
          break;
        default:
          function.extra += field.raw;
      }
    }
    read_nodes(later[proto::Function::node], scope);
    for (const std::string_view output : later[proto::Function::output]) add_output(output, scope);
    describe(later[proto::Function::value_info], scope);
    if (std::exchange(unsorted_, false)) body->sort();
    return function;
  }

 private:
  Value* look_up(std::string_view name, const Scope& scope) {
    for (const Scope* at = &scope; at; at = at->outer) {
      const auto found = at->values.find(name);
      if (found == at->values.end()) continue;
      unsorted_ |= found->second.position >= at->position;
      return found->second.value;
    }
    return nullptr;
  }

  void read_graph(std::string_view message, Scope& scope) {
    if (scope.depth > limits::nesting) {
      throw LimitError(fmt::format("the nesting of subgraphs is over the limit of {}", limits::nesting));
    }
    std::map<uint32_t, Messages> later;
    for (const Field& field : Fields(message)) {
      tensors_.reached(field.raw);
      switch (field.number) {
        case proto::Graph::name:
          scope.graph.name = field.bytes();
          break;
        case proto::Graph::initializer:
          add_constant(tensors_.read(field.bytes()), scope);
          break;
        case proto::Graph::sparse_initializer:
          add_constant(tensors_.read_sparse(field.bytes()), scope);
          break;
        case proto::Graph::node:
        case proto::Graph::input:
        case proto::Graph::output:
        case proto::Graph::value_info:
        case proto::Graph::quantization_annotation:
          later[field.number].push_back(field.bytes());
          break;
        default:
          scope.graph.extra += field.raw;
      }
    }

    for (const std::string_view input : later[proto::Graph::input]) {
      ValueInfo info = decode_value_info(input);
      Value* value = scope.own(info.name);
      if (value && value->constant()) {
        list_as_input(*value, info.type);
      } else {
        value = &scope.graph.add_input(std::string(info.name), std::move(info.type));
        scope.define(info.name, *value, 0);
      }
      value->extra += info.extra;
    }
    read_nodes(later[proto::Graph::node], scope);
    const Messages& outputs = later[proto::Graph::output];
    for (const std::string_view output : outputs) add_output(find_bytes(output, proto::ValueInfo::name), scope);
    describe(later[proto::Graph::value_info], scope);
    describe(outputs, scope);
    for (const std::string_view note : later[proto::Graph::quantization_annotation]) {
      annotate(scope.own(find_bytes(note, proto::Annotation::tensor_name)), note);
    }
  }

  static void add_constant(TensorReader::Initializer initializer, Scope& scope) {
    Value& value = scope.graph.add_constant(std::string(initializer.name), std::move(initializer.elements));
    scope.define(initializer.name, value, 0);
    wire::Encoder extra;
    extra.bytes_unless_empty(proto::ValueInfo::initializer_extra, initializer.extra);
    value.extra = extra.text();
  }

  void add_output(std::string_view name, Scope& scope) {
    Value* value = look_up(name, scope);
    if (!value) fail("the output {} is undefined: nothing produces it", in_quotes(name));
    scope.graph.add_output(*value);
  }

  /// All outputs are defined before any input is looked up, because files are not always sorted.
  void read_nodes(const Messages& messages, Scope& scope) {
    node_count_ += messages.size();
    if (node_count_ > limits::nodes) {
      throw LimitError(fmt::format("the number of nodes is over the limit of {}", limits::nodes));
    }
    scope.values.reserve(scope.values.size() + messages.size());
    std::vector<Node*> nodes;
    nodes.reserve(messages.size());
    for (const std::string_view message : messages) nodes.push_back(&declare_node(message, scope, nodes.size() + 1));
    for (scope.position = 1; scope.position <= nodes.size(); ++scope.position) {
      connect_node(messages[scope.position - 1], *nodes[scope.position - 1], scope);
    }
  }

  Node& declare_node(std::string_view message, Scope& scope, size_t position) {
    checkpoint();
    tensors_.reached(message);
    const std::string_view op_type = find_bytes(message, proto::Node::op_type);
    if (op_type.empty()) fail("node {} has no operator", position);
    Node& node =
        scope.graph.add_node(OpId::intern(plain_domain(find_bytes(message, proto::Node::domain)), op_type), {});
    for (const Field& field : Fields(message)) {
      switch (field.number) {
        case proto::Node::output:
          if (field.bytes().empty()) {
            node.omit_output(node.outputs().size());
          } else {
            scope.define(field.bytes(), node.add_output(std::string(field.bytes())), position);
          }
          break;
        case proto::Node::name:
          node.name = field.bytes();
          break;
        case proto::Node::overload:
          node.overload = std::string(field.bytes());
          break;
        case proto::Node::domain:
          // Protobuf tells an empty field from an absent one.
          if (field.bytes().empty()) node.extra = node.extra.value_or("").append(field.raw);
          break;
        case proto::Node::input:
        case proto::Node::attribute:
        case proto::Node::op_type:
          break;
        default:
          node.extra = node.extra.value_or("").append(field.raw);
      }
    }
    return node;
  }

  void connect_node(std::string_view message, Node& node, Scope& scope) {
    tensors_.reached(message);
    std::vector<Value*> inputs;
    for (const Field& field : Fields(message)) {
      if (field.number == proto::Node::attribute) add_attribute(field.bytes(), node, scope);
      if (field.number != proto::Node::input) continue;
      const std::string_view name = field.bytes();
      inputs.push_back(name.empty() ? nullptr : look_up(name, scope));
      if (!name.empty() && !inputs.back()) {
        fail("{} reads the undefined value {}: nothing produces it", node.label(), in_quotes(name));
      }
    }
    node.set_inputs(std::move(inputs));
  }

  void add_attribute(std::string_view message, Node& node, Scope& scope) {
    const std::string name(find_bytes(message, proto::Attribute::name));
    const std::string_view body = find_bytes(message, proto::Attribute::g);
    const std::string_view sparse = find_bytes(message, proto::Attribute::sparse_tensor);
    if (!body.empty()) {
      Scope inner{node.add_body(name), &scope, scope.depth + 1};
      read_graph(body, inner);
    } else if (!sparse.empty() && newest_schema(node.op)) {
      // The only sparse attribute in the standard is another way to give a constant its value.
      node.attributes.set({"value", AttributeValue(tensors_.read_sparse(sparse).elements)});
    } else {
      node.attributes.set({name, attribute_value(message)});
    }
  }

  AttributeValue attribute_value(std::string_view message) {
    using A = proto::Attribute;
    const int64_t type = attribute_type(message);
    if (const std::string_view reference = find_bytes(message, A::ref_attr_name); !reference.empty()) {
      return AttributeReference{std::string(reference), static_cast<int>(type)};
    }
    switch (type) {
      case A::type_of(A::f):
        return gather<float>(message, A::f, [](float& value, const Field& field) { value = field.real(); });
      case A::type_of(A::i):
        return gather<int64_t>(message, A::i, [](int64_t& value, const Field& field) { value = field.integer(); });
      case A::type_of(A::s):
        return std::string(find_bytes(message, A::s));
      case A::type_of(A::t):
        return tensors_.read(find_bytes(message, A::t)).elements;
      case A::type_of(A::floats):
        return gather<Floats>(message, A::floats, append_floats);
      case A::type_of(A::ints):
        return gather<Ints>(message, A::ints, [](Ints& values, const Field& field) { field.append_integers(values); });
      case A::type_of(A::strings):
        return gather<Strings>(message, A::strings,
                               [](Strings& values, const Field& field) { values.emplace_back(field.bytes()); });
      default:
        return opaque_attribute(message);
    }
  }

  TensorReader& tensors_;
  size_t node_count_ = 0;
  bool unsorted_ = false;
};

}  // namespace

void read_graphs(std::string_view graph, const Messages& functions, TensorReader& tensors, Model& model) {
  GraphReader reader(tensors);
  reader.read_main_graph(graph, *model.graph);
  for (const std::string_view function : functions) model.functions.push_back(reader.read_function(function));
}

void add_opset(std::string_view message, std::vector<Opset>& opsets) {
  const std::string domain(plain_domain(find_bytes(message, proto::Opset::domain)));
  const auto version = gather<int64_t>(message, proto::Opset::version,
                                       [](int64_t& value, const Field& field) { value = field.integer(); });
  if (version < 0 || version > std::numeric_limits<int>::max()) fail("{} is not an opset version", version);
  auto known = std::ranges::find(opsets, domain, &Opset::domain);
  if (known == opsets.end()) known = opsets.insert(known, {domain});
  known->version = static_cast<int>(version);
}

}  // namespace onnxfit
