#include "ir/node.hpp"

#include <algorithm>
#include <stdexcept>
#include <unordered_set>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ir/graph.hpp"
#include "ir/schema.hpp"

namespace onnxfit {
namespace {

constexpr size_t most_origin_nodes = 64;

template <typename T>
const T* typed_attribute(const Node& node, std::string_view key, std::string_view kind) {
  const AttributeValue* value = node.attributes.find(key);
  if (!value) return nullptr;
  if (const T* typed = std::get_if<T>(value)) return typed;
  fail("the attribute {} of {} must be {}, but is {}", in_quotes(key), node.label(), kind, attribute_text(*value));
}

const Schema::AttributeSpec& default_of(const Node& node, std::string_view key) {
  const Schema* schema = newest_schema(node.op);
  const Schema::AttributeSpec* spec = schema ? schema->attribute(key) : nullptr;
  if (!spec || !spec->has_default) fail("{} lacks its attribute {}", node.label(), in_quotes(key));
  return *spec;
}

}  // namespace

void Origin::merge(const Origin& other) {
  std::vector<uint32_t> all;
  std::ranges::set_union(nodes, other.nodes, std::back_inserter(all));
  if (all.size() > most_origin_nodes)
    all.erase(all.begin() + (most_origin_nodes / 2), all.end() - (most_origin_nodes / 2));
  nodes = std::move(all);
  for (const std::string_view rule : other.rules) {
    if (std::ranges::find(rules, rule) == rules.end()) rules.push_back(rule);
  }
}

Node::Node() = default;
Node::~Node() = default;

std::string Node::label() const {
  if (!name.empty()) return printable(op.name()) + " " + in_quotes(name);
  if (!output() || output()->name.empty()) return printable(op.name());
  return fmt::format("{} (output {})", printable(op.name()), in_quotes(output()->name));
}

const Tensor* Node::constant_input(size_t slot) const { return input(slot) ? input(slot)->constant() : nullptr; }

void Node::set_input(size_t slot, Value* value) {
  if (slot >= inputs_.size()) {
    inputs_.resize(slot + 1);
    use_positions_.resize(slot + 1);
  }
  if (Value* old = inputs_[slot]) {
    const Use moved = old->uses_[use_positions_[slot]] = old->uses_.back();
    moved.node->use_positions_[moved.slot] = use_positions_[slot];
    old->uses_.pop_back();
    if (is_return() && old->graph_ == graph_) --old->output_uses_;
  }
  inputs_[slot] = value;
  if (value) {
    use_positions_[slot] = value->uses_.size();
    value->uses_.push_back({this, slot});
    if (is_return() && value->graph_ == graph_) ++value->output_uses_;
  }
}

void Node::set_inputs(std::vector<Value*> values) {  // NOLINT(performance-unnecessary-value-param): may alias inputs_.
  for (size_t slot = 0; slot < inputs_.size(); ++slot) set_input(slot, nullptr);
  inputs_.resize(values.size());
  use_positions_.resize(values.size());
  for (size_t slot = 0; slot < values.size(); ++slot) set_input(slot, values[slot]);
}

bool Node::is_output_used(size_t slot) const { return output(slot) && !output(slot)->uses().empty(); }

Value& Node::add_output(std::string value_name) {
  Value& value = *graph_->owned_outputs_.emplace_back(std::make_unique<Value>());
  value.name = std::move(value_name);
  value.graph_ = graph_;
  value.producer_ = this;
  outputs_.push_back(&value);
  return value;
}

void Node::omit_output(size_t slot) {
  if (is_output_used(slot)) throw std::logic_error("an output of " + label() + " is omitted while in use");
  if (slot >= outputs_.size()) outputs_.resize(slot + 1);
  outputs_[slot] = nullptr;
}

Graph* Node::body(std::string_view attribute) const {
  const auto found = std::ranges::find(bodies_, attribute, &Body::name);
  return found == bodies_.end() ? nullptr : found->graph.get();
}

Graph& Node::add_body(std::string attribute) {
  return *bodies_.emplace_back(std::move(attribute), std::make_unique<Graph>(this)).graph;
}

std::vector<Value*> Node::captures() const {
  std::vector<Value*> captured;
  if (bodies_.empty()) return captured;
  std::unordered_set<const Value*> seen;
  for (const Body& body : bodies_) {
    const auto consider = [&](const std::vector<Value*>& values) {
      for (Value* value : values) {
        if (value && value->graph_ != body.graph.get() && seen.insert(value).second) captured.push_back(value);
      }
    };
    for (const Node* inner : body.graph->nodes()) consider(inner->operands());
    consider(body.graph->outputs());
  }
  return captured;
}

std::vector<Value*> Node::operands() const {
  std::vector<Value*> values = inputs_;
  std::erase(values, nullptr);
  for (Value* captured : captures()) values.push_back(captured);
  return values;
}

bool Node::has_attr(std::string_view key) const { return attributes.find(key) != nullptr; }

int64_t Node::int_attr(std::string_view key) const {
  return has_attr(key) ? int_attr(key, 0) : static_cast<int64_t>(default_of(*this, key).default_number);
}

int64_t Node::int_attr(std::string_view key, int64_t fallback) const {
  const auto* value = typed_attribute<int64_t>(*this, key, "an integer");
  return value ? *value : fallback;
}

double Node::float_attr(std::string_view key) const {
  return has_attr(key) ? float_attr(key, 0) : default_of(*this, key).default_number;
}

double Node::float_attr(std::string_view key, double fallback) const {
  const auto* value = typed_attribute<float>(*this, key, "a float");
  return value ? *value : fallback;
}

std::string Node::string_attr(std::string_view key) const {
  return has_attr(key) ? string_attr(key, "") : std::string(default_of(*this, key).default_text);
}

std::string Node::string_attr(std::string_view key, std::string_view fallback) const {
  const auto* value = typed_attribute<std::string>(*this, key, "a string");
  return value ? *value : std::string(fallback);
}

Ints Node::ints_attr(std::string_view key, Ints fallback) const {
  if (const auto* value = typed_attribute<Ints>(*this, key, "a list of integers")) return *value;
  return fallback;
}

Floats Node::floats_attr(std::string_view key) const {
  const auto* value = typed_attribute<Floats>(*this, key, "a list of floats");
  return value ? *value : Floats();
}

Strings Node::strings_attr(std::string_view key) const {
  const auto* value = typed_attribute<Strings>(*this, key, "a list of strings");
  return value ? *value : Strings();
}

const Tensor* Node::tensor_attr(std::string_view key) const { return typed_attribute<Tensor>(*this, key, "a tensor"); }

}  // namespace onnxfit
