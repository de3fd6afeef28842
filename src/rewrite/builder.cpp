#include "rewrite/builder.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "ir/copy.hpp"
#include "ops/infer.hpp"

namespace onnxfit {
namespace {

void erase_names(Node& node) {
  node.name.clear();
  for (Value* output : node.outputs()) {
    if (output) output->name.clear();
  }
  for (const Body& body : node.bodies()) {
    for (Value* input : body.graph->inputs()) input->name.clear();
    for (Value* constant : body.graph->constants()) constant->name.clear();
    for (Node* inner : body.graph->nodes()) erase_names(*inner);
  }
}

}  // namespace

void require(bool condition, std::string_view need) {
  if (!condition) throw Declined{std::string(need)};  // NOLINT(bugprone-std-exception-baseclass)
}

Builder& Expr::builder() const {
  require(builder_ != nullptr, "an operand is omitted");
  return *builder_;
}

Value& Expr::value() const {
  require(value_ != nullptr, "an operand is omitted");
  return *value_;
}

DType Expr::dtype() const {
  require(value().dtype() != DType::undefined, "the element type must be known");
  return value().dtype();
}

const Shape& Expr::shape() const {
  require(value().type.shape.has_value(), "the rank must be known");
  return *value().type.shape;
}

int64_t Expr::rank() const { return std::ssize(shape()); }
Dim Expr::dim(int64_t axis) const { return shape()[normal_axis(axis, rank())]; }

int64_t Expr::size(int64_t axis) const {
  require(dim(axis).is_static(), "a size must be static");
  return dim(axis).value();
}

Ints Expr::dims() const { return require(static_dims(shape()), "the shape must be static"); }
const Range& Expr::range() const { return value().range; }
bool Expr::is_constant() const { return value_ && value_->constant(); }

const Tensor& Expr::tensor() const {
  require(is_constant(), "an operand must be constant");
  return *value_->constant();
}

Ints Expr::ints() const { return tensor().ints(); }
std::vector<double> Expr::doubles() const { return tensor().doubles(); }
double Expr::scalar() const { return require(value().scalar(), "an operand must be a constant scalar"); }

Builder::Builder(Patch& patch, const Node& root) : graph_(&patch.graph), patch_(&patch), root_(&root) {
  graph_->is_quantized = root.graph().is_quantized;
}
Builder::Builder(Graph& graph) : graph_(&graph) {}

Expr Builder::input(size_t slot) { return use(root_->input(slot)); }

Exprs Builder::inputs() {
  Exprs all;
  for (Value* value : root_->inputs()) all.push_back(use(value));
  return all;
}

Expr Builder::use(Value* value) {
  if (!value) return {};
  if (!patch_ || &value->graph() == graph_) return {*this, *value};
  Value*& stand_in = stand_ins_[value];
  if (!stand_in) {
    stand_in = &graph_->add_input({}, {});
    static_cast<Facts&>(*stand_in) = *value;
    patch_->sources.push_back(value);
  }
  return {*this, *stand_in};
}

const Shape& Builder::output_shape(size_t slot) const {
  require(root_->output(slot) && root_->output(slot)->type.shape, "the output's rank must be known");
  return *root_->output(slot)->type.shape;
}

Expr Builder::op(OpId op, const Exprs& inputs, Attributes attributes) {
  return op_with_outputs(op, inputs, 1, std::move(attributes))[0];
}

Exprs Builder::op_with_outputs(OpId op, const Exprs& inputs, size_t output_count, Attributes attributes) {
  std::vector<Value*> values;
  for (const Expr& input : inputs) values.push_back(input ? &input.value() : nullptr);
  while (!values.empty() && !values.back()) values.pop_back();
  Node& node = graph_->add_node(op, std::move(values));
  node.attributes = std::move(attributes);
  for (size_t slot = 0; slot < output_count; ++slot) node.add_output();
  return finish(node);
}

Expr Builder::like(const Node& node, const Exprs& inputs, const Attributes& changes) {
  Attributes attributes = node.attributes;
  for (const Attribute& change : changes) attributes.set(change);
  return op(node.op, inputs, std::move(attributes));
}

Exprs Builder::finish(Node& node) {
  if (patch_ && graph_->node_count() > limits::nodes_per_rewrite) {
    require(false, fmt::format("it would pass the limit of {} nodes for one rewrite", limits::nodes_per_rewrite));
  }
  infer(node);
  const bool folds = std::ranges::all_of(node.outputs(), [](const Value* output) { return !output || output->known; });
  Exprs results;
  for (Value* output : node.outputs()) {
    results.push_back(!output ? Expr() : folds ? constant(*output->known) : Expr(*this, *output));
    if (output && folds && !output->known->is_small()) results.back().value().range = output->range;
  }
  if (folds) graph_->erase(node);
  return results;
}

Exprs Builder::inline_graph(const Graph& graph, const Exprs& arguments) {
  require(arguments.size() <= graph.inputs().size(), "the body takes fewer inputs");
  Copier copier(*graph_, [&](const Value& outer) -> Value& {
    if (&outer.graph() == &graph && outer.constant()) return constant(*outer.constant()).value();
    return use(const_cast<Value*>(&outer)).value();
  });
  for (size_t slot = 0; slot < arguments.size(); ++slot) {
    if (arguments[slot]) copier.bind(*graph.inputs()[slot], arguments[slot].value());
  }
  for (const Node* node : graph.nodes()) {
    Node& copy = copier.copy(*node);
    erase_names(copy);
    forget_facts(copy);
    const Exprs results = finish(copy);
    for (size_t slot = 0; slot < results.size(); ++slot) {
      if (results[slot]) copier.bind(*node->output(slot), results[slot].value());
    }
  }
  Exprs results;
  for (const Value* output : graph.outputs()) results.emplace_back(*this, copier.map(*output));
  return results;
}

Expr Builder::constant(Tensor tensor) { return {*this, graph_->add_constant({}, std::move(tensor))}; }

Expr Builder::constant(DType dtype, Ints dims, const std::vector<double>& values) {
  require(is_arithmetic(dtype), "the element type must be a number or bool");
  return constant(Tensor::from_doubles(dtype, std::move(dims), values));
}

Expr Builder::scalar(DType dtype, double value) { return constant(dtype, {}, {value}); }
Expr Builder::ints(const Ints& values) { return constant(Tensor::vector(values)); }

void name_values(Graph& graph) {
  const auto name = [&](Value* value, const std::string& wanted) {
    if (value && value->name.empty()) value->name = graph.unique_name(wanted);
  };
  for (Value* input : graph.inputs()) name(input, "input");
  for (Value* constant : graph.constants()) name(constant, "constant");
  for (Node* node : graph.nodes()) {
    if (node->name.empty()) node->name = graph.unique_name(node->op.type());
    for (Value* output : node->outputs()) name(output, node->name + "_output");
    for (const Body& body : node->bodies()) name_values(*body.graph);
  }
}

}  // namespace onnxfit
