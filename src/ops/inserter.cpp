#include "ops/inserter.hpp"

#include <utility>

namespace onnxfit {

Value& Inserter::op(OpId op, std::vector<Value*> inputs, Type type, Attributes attributes) const {
  Node& node = graph_->add_node(op, std::move(inputs), before_);
  node.attributes = std::move(attributes);
  Value& result = node.add_output(graph_->unique_name("tap"));
  result.type = std::move(type);
  return result;
}

Value& Inserter::initializer(Tensor elements) const {
  return graph_->add_constant(graph_->unique_name("tap"), std::move(elements));
}

Value& Inserter::constant(Tensor elements) const {
  return op("Constant", {}, {elements.dtype()}, {{"value", elements}});
}

Value& Inserter::copy(Value& value, DType type) const { return op("Identity", {&value}, {type}); }

Value& Inserter::cast(Value& value, DType type) const {
  return value.dtype() == type ? value : op("Cast", {&value}, {type, value.type.shape}, {{"to", type}});
}

Value& Inserter::summary(Value& value, Summary kind) const {
  using enum Summary;
  if (kind == shape) return op("Shape", {&value}, {DType::int64});
  if (kind == has_nan) return summary(cast(op("IsNaN", {&value}, {DType::boolean}), DType::float32), high);
  const OpId reduction = kind == low ? OpId("ReduceMin") : kind == high ? OpId("ReduceMax") : "ReduceSum";
  return op(reduction, {&value}, {value.dtype(), Shape()}, {{"keepdims", 0}});
}

}  // namespace onnxfit
