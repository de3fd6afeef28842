#include "confirm/test_case.hpp"

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "io/onnx_library.hpp"
#include "ir/schema.hpp"
#include "ops/opsets/export.hpp"
#include "ops/opsets/import.hpp"

namespace onnxfit::confirm {
namespace {

using Operand = OpTemplate::Operand;

/// The last size is always 8, so that a template can broadcast against it. Only an image has a batch of 1.
Ints open_shape(int rank) {
  const std::vector<Ints> shapes = {{}, {8}, {3, 8}, {3, 4, 8}, {1, 4, 6, 8}, {1, 4, 2, 6, 8}};
  Ints dims = shapes[std::min(rank, 5)];
  while (std::ssize(dims) < rank) dims.insert(dims.begin() + 2, 2);
  return dims;
}

bool shares_first_type(const Schema& schema, size_t slot) {
  const std::string_view variable = schema.input(slot)->type_variable;
  return slot == 0 || (!variable.empty() && variable == schema.inputs.front().type_variable);
}

/// Returns whether the template has all that the variant varies.
bool vary(OpTemplate& op_template, const Schema& schema, const Variant& variant) {
  bool typed = false;
  bool ranked = false;
  bool batched = false;
  uint32_t present = 0;
  for (size_t slot = 0; slot < op_template.operands.size(); ++slot) {
    Operand& operand = op_template.operands[slot];
    if (operand.omitted || !operand.opaque.empty()) continue;
    if (variant.dtype && shares_first_type(schema, slot)) {
      if (!schema.input(slot)->allows(*variant.dtype)) return false;
      operand.dtype = *variant.dtype;
      typed = true;
    }
    ranked |= !operand.dims;
    if (!operand.dims) operand.dims = open_shape(variant.rank.value_or(4));
    if (variant.batch != Variant::Batch::one && !operand.constant && operand.dims->size() > 1 &&
        operand.dims->front() == 1 && !operand.values) {
      operand.dims->front() = variant.batch == Variant::Batch::two ? 2 : -1;
      batched = true;
    }
    present |= 1U << slot;
  }
  return (typed || !variant.dtype) && (ranked || !variant.rank) && (batched || variant.batch == Variant::Batch::one) &&
         (variant.flipped == Variant::all_at_run_time || (variant.flipped & ~present) == 0);
}

/// In [0, 1), without a pattern that a wrong axis or order could share.
double scattered(size_t index, size_t slot) {
  return std::fmod(static_cast<double>((index * index) + index + slot + 1) * 0.618034, 1);
}

/// Half lie between -1 and 1, and the rest reach past the knees of activations.
Tensor spread_of(const Operand& operand, size_t slot) {
  std::vector<double> values(element_count(*operand.dims));
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::pow((4 * scattered(i, slot)) - 2, 3);
  return Tensor::from_doubles(operand.dtype, *operand.dims, values);
}

/// Positive, so that they suit a variance, a divisor or a scale too.
Tensor elements_of(const Operand& operand, size_t slot) {
  const auto count = static_cast<size_t>(element_count(*operand.dims));
  if (operand.dtype == DType::string) return Tensor::from_strings(*operand.dims, Strings(count, "a"));
  if (!is_arithmetic(operand.dtype)) {
    return {operand.dtype, *operand.dims,
            Bytes::owning(std::vector<std::byte>(byte_size(operand.dtype, *operand.dims)))};
  }
  std::vector<double> values = operand.values.value_or(std::vector<double>());
  for (size_t i = values.size(); i < count; ++i) {
    const double fraction = scattered(i, slot);
    values.push_back(is_float(operand.dtype) ? 0.25 + fraction : std::floor(1 + (3 * fraction)));
  }
  for (double& value : values) value = std::clamp(value, lowest_value(operand.dtype), highest_value(operand.dtype));
  return Tensor::from_doubles(operand.dtype, *operand.dims, values);
}

std::string input_name(size_t slot) { return fmt::format("x{}", slot); }

/// Every operand is an input, and tensors have no types yet.
FileModel parse_node(const OpTemplate& op_template, const Schema& schema) {
  Strings declared;
  Strings operands;
  for (const Operand& operand : op_template.operands) {
    const std::string name = input_name(operands.size());
    operands.push_back(operand.omitted ? "" : name);
    if (!operand.omitted) declared.push_back((operand.opaque.empty() ? "float" : operand.opaque) + " " + name);
  }
  Strings outputs;
  for (int i = 0; i < op_template.outputs; ++i) outputs.push_back(fmt::format("y{}", i));

  const std::string_view domain = schema.op.domain();
  const int version = schema.deprecated ? schema.since - 1 : domain.empty() ? newest_opset() : schema.since;
  const int opset = domain.empty() ? version : newest_opset();
  return libonnx::parse_text(fmt::format(
      R"(<ir_version: {0}, opset_import: ["" : {1}{2}], producer_name: "onnxfit"> probe ({3}) => ({4}) {{ {4} = {5}{6} {7} ({8}) }})",
      ir_version_for(opset), opset, domain.empty() ? "" : fmt::format(R"(, "{}" : {})", domain, version),
      join(declared, ", "), join(outputs, ", "), domain.empty() ? "" : std::string(domain) + ".", schema.op.type(),
      op_template.attributes, join(operands, ", ")));
}

Type type_of(const Operand& operand) {
  Shape shape;
  for (const int64_t size : *operand.dims) shape.push_back(size < 0 ? Dim::named("batch") : Dim(size));
  return {operand.dtype, shape};
}

/// Operands with values are constants at first, so that the outputs' shapes can be inferred.
CanonicalModel canonical_model(const OpTemplate& op_template, const Schema& schema, uint32_t flipped,
                               NamedTensors& data) {
  FileModel written = parse_node(op_template, schema);
  const Node& node = *written.graph->nodes().front();
  for (size_t slot = 0; slot < op_template.operands.size(); ++slot) {
    const Operand& operand = op_template.operands[slot];
    if (!operand.dims) continue;
    const bool constant = flipped != Variant::all_at_run_time && operand.constant != (((flipped >> slot) & 1U) != 0);
    node.input(slot)->type = type_of(operand);
    if (!constant && !operand.constant && !operand.values) {
      if (is_float(operand.dtype) && node.input(slot)->dims()) data.emplace(input_name(slot), spread_of(operand, slot));
      continue;
    }
    written.graph->bind_input(*node.input(slot), elements_of(operand, slot));
    if (!constant) data.emplace(input_name(slot), *node.input(slot)->constant());
  }
  CanonicalModel model = import_model(written);
  // ONNX's compiler wants every output to have a type and a rank, even where inference finds none.
  for (Value* output : model.graph->outputs()) {
    if (output->dtype() == DType::undefined && output->type.opaque.empty() && !model.graph->inputs().empty()) {
      output->type = model.graph->inputs().front()->type;
    }
    if (output->type.shape || !output->type.opaque.empty()) continue;
    output->type.shape.emplace();
    const size_t rank = op_template.operands.empty() ? 2 : op_template.operands.front().dims.value_or(Ints(2)).size();
    while (output->type.shape->size() < rank) output->type.shape->push_back(Dim::unknown());
  }
  for (Value* constant : model.graph->constants()) {
    if (data.contains(constant->name))
      constant->replace_uses_with(model.graph->add_input(constant->name, constant->type));
  }
  return model;
}

std::optional<int> nearest_opset_for(const Graph& graph, OpId op, int wanted, OpsetRange opsets) {
  std::vector<int> candidates = signature_opsets(op, opsets);
  std::ranges::stable_sort(candidates, {}, [&](int opset) { return std::abs(opset - wanted); });
  candidates.insert(candidates.begin(), wanted);
  for (const int opset : candidates) {
    const auto is_writable = [&](const Node* node) { return !why_not_at_opset(*node, opset); };
    if (op_at_opset(*graph.nodes().front(), opset) == op && std::ranges::all_of(graph.all_nodes(), is_writable))
      return opset;
  }
  return std::nullopt;
}

bool same_signature(const Schema& a, const Schema& b) {
  // The softmax operators changed their meaning along with the default of their axis.
  const auto same = [](const Schema::AttributeSpec& x, const Schema::AttributeSpec& y) {
    return x.name == y.name && x.default_number == y.default_number;
  };
  return std::ranges::equal(a.inputs, b.inputs, {}, &Schema::Parameter::arity, &Schema::Parameter::arity) &&
         std::ranges::is_permutation(a.attributes, b.attributes, same);
}

}  // namespace

void spell_defaults(Node& node) {
  using Kind = Schema::AttributeSpec::Kind;
  const Schema* schema = newest_schema(node.op);
  for (const Schema::AttributeSpec& spec : schema ? schema->attributes : std::span<const Schema::AttributeSpec>()) {
    if (!spec.has_default || node.has_attr(spec.name) || spec.name == "auto_pad") continue;
    const std::string name(spec.name);
    if (spec.kind == Kind::integer) node.attributes.set({name, node.int_attr(name)});
    if (spec.kind == Kind::real) node.attributes.set({name, node.float_attr(name)});
    if (spec.kind == Kind::text) node.attributes.set({name, node.string_attr(name)});
  }
}

std::optional<TestCase> make_test_case(OpId op, const Variant& variant, OpsetRange opsets) {
  if (variant.template_index >= templates_of(op).size()) return std::nullopt;
  const Schema& schema = *newest_schema(op);
  OpTemplate op_template = templates_of(op)[variant.template_index];
  if (!vary(op_template, schema, variant)) return std::nullopt;
  try {
    TestCase test_case;
    const CanonicalModel canonical = canonical_model(op_template, schema, variant.flipped, test_case.data);
    if (canonical.graph->node_count() != 1) return std::nullopt;
    if (variant.with_defaults) spell_defaults(*canonical.graph->nodes().front());
    // A model without inputs would test the runtime's constant folding.
    if (canonical.graph->inputs().empty() && variant.flipped != 0) return std::nullopt;
    const std::optional<int> opset = nearest_opset_for(*canonical.graph, op, variant.opset, opsets);
    if (!opset) return std::nullopt;
    test_case.opset = *opset;
    test_case.written = std::make_shared<const FileModel>(export_model(canonical, *opset));
    libonnx::check(*test_case.written);
    // A profile will see the node as it is read back.
    test_case.imported = std::make_shared<const CanonicalModel>(import_model(*test_case.written));
    test_case.node = test_case.imported->graph->nodes().front();
    return test_case;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<int> signature_opsets(OpId op, OpsetRange opsets) {
  if (!op.domain().empty()) return {opsets.most};
  std::vector<int> found;
  const Schema* last = nullptr;
  for (int opset = opsets.most; opset >= opsets.least; --opset) {
    const Schema* schema = find_schema(op, opset);
    if (!schema || schema->deprecated || (last && same_signature(*schema, *last))) continue;
    found.push_back(opset);
    last = schema;
  }
  return found;
}

}  // namespace onnxfit::confirm
