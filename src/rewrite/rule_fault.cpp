#include "rewrite/rule_fault.hpp"

#include "base/fail.hpp"
#include "ir/copy.hpp"
#include "ir/schema.hpp"
#include "rewrite/builder.hpp"

namespace onnxfit {

RuleFault::RuleFault(std::string_view rule, const Node& node, const std::string& problem)
    : std::logic_error(fmt::format("the rule {} built an invalid graph for {}: {}", rule, node.label(), problem)),
      label_(node.label()),
      problem_(problem),
      model_(std::make_shared<CanonicalModel>()) {
  model_->set_opset({}, newest_opset());
  Graph& graph = *model_->graph;
  Copier copier(graph, [&](const Value& operand) -> Value& {
    if (operand.known) return graph.add_constant({}, *operand.known);
    Ints dims;
    for (const Dim& size : operand.type.shape.value_or(Shape())) dims.push_back(size.is_static() ? size.value() : 16);
    const size_t bytes = byte_size(operand.dtype(), dims);
    const auto zeros = [bytes] { return Bytes::owning(std::vector<std::byte>(bytes)); };
    return graph.add_constant({}, Tensor::lazy(operand.dtype(), dims, zeros));
  });
  for (Value* output : copier.copy(node).outputs()) {
    if (output) graph.add_output(*output);
  }
  name_values(graph);
}

void RuleFault::blame_invalid_node(const Evaluator& evaluator) const {
  if (!evaluator(*model_)) fail("{} cannot work on its operands. In other operators, {}", label_, problem_);
}

}  // namespace onnxfit
