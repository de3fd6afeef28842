#include "ir/value.hpp"

#include "ir/node.hpp"

namespace onnxfit {

std::string Type::text() const {
  if (!opaque.empty()) return "a sequence, map or optional";
  return std::string(dtype_name(dtype)) + (shape ? shape_text(*shape) : " of unknown rank");
}

Value::Value() = default;
Value::~Value() = default;

Node* Value::produced_by(OpId op) const { return producer_ && producer_->op == op ? producer_ : nullptr; }

Node* Value::sole_consumer() const {
  if (uses_.size() != 1) return nullptr;
  Node* node = uses_[0].node;
  return node->is_return() || &node->graph() != graph_ ? nullptr : node;
}

std::optional<double> Value::scalar() const {
  const Tensor* elements = constant();
  if (!elements || elements->size() != 1 || !is_arithmetic(elements->dtype())) return std::nullopt;
  return elements->doubles()[0];
}

std::optional<int64_t> Value::rank() const {
  return type.shape ? std::optional<int64_t>(std::ssize(*type.shape)) : std::nullopt;
}

std::optional<Ints> Value::dims() const { return type.shape ? static_dims(*type.shape) : std::nullopt; }

// A rewrite must not change what later rules may assume. A Softmax that is spelt with Exp and Div
// makes no more NaN than before, and an Add that is spelt as a Conv still passes a model input's on.
void Value::set_special_values(SpecialValues inferred) {
  const auto chosen = [](Presence own, Presence inherited) {
    return own == Presence::never || inherited == Presence::possible ? own : inherited;
  };
  special_values = {chosen(inferred.nan, inherited_.nan), chosen(inferred.infinity, inherited_.infinity)};
}

void Value::replace_uses_with(Value& other) {
  if (other.producer_ && (other.uses_.empty() || inherited_ != SpecialValues{})) {
    other.inherited_ = special_values;
    other.set_special_values(other.special_values);
  }
  while (&other != this && !uses_.empty()) uses_.back().node->set_input(uses_.back().slot, &other);
}

}  // namespace onnxfit
