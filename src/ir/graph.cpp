#include "ir/graph.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <unordered_map>

#include "base/fail.hpp"

namespace onnxfit {
namespace {

Range range_of(const Tensor& tensor) {
  if (!tensor.is_small() || tensor.size() == 0 || !is_arithmetic(tensor.dtype())) return {};
  Range range{.low = Range().high, .high = Range().low, .whole = true};
  for (const double element : tensor.doubles()) {
    if (std::isnan(element)) return {};
    range = {std::min(range.low, element), std::max(range.high, element),
             range.whole && element == std::floor(element)};
  }
  return range;
}

void make_constant(Value& value, Tensor elements) {
  value.type = {.dtype = elements.dtype(), .shape = to_shape(elements.dims())};
  value.range = range_of(elements);
  value.contents.reset();
  value.known = std::move(elements);
}

bool has_used_output(const Node& node) {
  return std::ranges::any_of(node.outputs(), [](const Value* value) { return value && !value->uses().empty(); });
}

}  // namespace

/// The hash of every name in use, with the last suffix that was appended to it. A collision only costs a suffix.
struct Graph::Names {
  std::unordered_map<size_t, size_t> taken;

  auto add(std::string_view name) { return taken.emplace(std::hash<std::string_view>()(name), 1); }

  void add_all(const Graph& graph) {
    for (const auto& value : graph.owned_values_) add(value->name);
    for (const Node* node = graph.first_; node; node = node->next_) {
      add(node->name);
      for (const Value* output : node->outputs()) {
        if (output) add(output->name);
      }
      for (const Body& body : node->bodies()) add_all(*body.graph);
    }
  }
};

Graph::Graph(Node* owner) : owner_(owner) { return_.graph_ = this; }
Graph::~Graph() = default;

Value& Graph::add_input(std::string value_name, Type type) {
  Value& value = *owned_values_.emplace_back(std::make_unique<Value>());
  value.name = std::move(value_name);
  value.type = std::move(type);
  value.graph_ = this;
  value.is_input_ = true;
  inputs_.push_back(&value);
  return value;
}

void Graph::bind_input(Value& input, Tensor elements) {
  std::erase(inputs_, &input);
  input.is_input_ = false;
  make_constant(input, std::move(elements));
}

std::vector<Value*> Graph::constants() const {
  std::vector<Value*> found;
  for (const auto& value : owned_values_) {
    // One that is listed as an input is part of the interface, read or not.
    if (!value->is_input_ && (!value->uses_.empty() || value->listed_as_input)) found.push_back(value.get());
  }
  return found;
}

Value& Graph::add_constant(std::string value_name, Tensor elements) {
  Value& value = *owned_values_.emplace_back(std::make_unique<Value>());
  value.name = std::move(value_name);
  value.graph_ = this;
  make_constant(value, std::move(elements));
  return value;
}

void Graph::add_output(Value& value) { return_.set_input(return_.inputs().size(), &value); }
void Graph::set_outputs(std::vector<Value*> values) { return_.set_inputs(std::move(values)); }

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> found;
  found.reserve(node_count_);
  for (Node* node = first_; node; node = node->next_) found.push_back(node);
  return found;
}

std::vector<Node*> Graph::all_nodes() const {
  std::vector<Node*> found;
  found.reserve(node_count_);
  for (Node* node = first_; node; node = node->next_) {
    found.push_back(node);
    for (const Body& body : node->bodies()) {
      for (Node* inner : body.graph->all_nodes()) found.push_back(inner);
    }
  }
  return found;
}

Node& Graph::add_node(OpId op, std::vector<Value*> inputs, Node* position) {
  if (!op) fail("a node has no operator type");
  Node& node = *owned_nodes_.emplace_back(std::make_unique<Node>());
  node.op = op;
  is_quantized = is_quantized || op.type() == "QuantizeLinear";
  node.graph_ = this;
  node.set_inputs(std::move(inputs));
  link(node, position);
  return node;
}

void Graph::erase(Node& node) {
  if (has_used_output(node)) throw std::logic_error(node.label() + " is erased while in use");
  if (node.erased_) return;
  for (const Body& body : node.bodies()) {
    body.graph->set_outputs({});
    while (body.graph->last_) body.graph->erase(*body.graph->last_);
  }
  node.set_inputs({});
  node.erased_ = true;
  unlink(node);
}

void Graph::free_erased() {
  std::erase_if(owned_outputs_, [](const auto& value) { return value->producer_ && value->producer_->erased_; });
  std::erase_if(owned_nodes_, [](const auto& node) { return node->erased_; });
  std::erase_if(owned_values_,
                [](const auto& value) { return !value->is_input_ && value->uses_.empty() && !value->listed_as_input; });
}

void Graph::erase_dead_nodes() {
  for (Node* node = last_; node;) {
    Node* previous = node->previous_;
    if (has_used_output(*node)) {
      for (const Body& body : node->bodies()) body.graph->erase_dead_nodes();
    } else {
      erase(*node);
    }
    node = previous;
  }
}

void Graph::sort() {
  enum class State : uint8_t { unseen, open, placed };
  struct Visit {
    Node* node;
    std::vector<Value*> operands;
    size_t next = 0;
  };
  std::unordered_map<const Node*, State> states(node_count_);
  std::vector<Visit> stack;
  const auto open = [&](Node& node) {
    states[&node] = State::open;
    stack.push_back({&node, node.operands()});
  };

  for (Node* start : nodes()) {
    for (const Body& body : start->bodies()) body.graph->sort();
    if (states[start] == State::unseen) open(*start);
    while (!stack.empty()) {
      Visit& visit = stack.back();
      if (visit.next == visit.operands.size()) {
        states[visit.node] = State::placed;
        unlink(*visit.node);
        link(*visit.node, nullptr);
        stack.pop_back();
        continue;
      }
      Node* producer = visit.operands[visit.next++]->producer();
      if (!producer || producer->graph_ != this) continue;
      if (states[producer] == State::open) fail("the graph has a cycle through {}", producer->label());
      if (states[producer] == State::unseen) open(*producer);
    }
  }
}

std::string Graph::unique_name(std::string_view wanted) {
  if (owner_) return owner_->graph().unique_name(wanted);
  if (!names_) {
    names_ = std::make_unique<Names>();
    names_->add_all(*this);
  }
  const auto [entry, is_new] = names_->add(wanted);
  if (is_new) return std::string(wanted);
  size_t& suffix = entry->second;
  while (true) {
    std::string candidate = fmt::format("{}_{}", wanted, ++suffix);
    if (names_->add(candidate).second) return candidate;
  }
}

void Graph::link(Node& node, Node* position) {
  node.next_ = position;
  node.previous_ = position ? position->previous_ : last_;
  (node.previous_ ? node.previous_->next_ : first_) = &node;
  (position ? position->previous_ : last_) = &node;
  ++node_count_;
}

void Graph::unlink(Node& node) {
  (node.previous_ ? node.previous_->next_ : first_) = node.next_;
  (node.next_ ? node.next_->previous_ : last_) = node.previous_;
  --node_count_;
}

Node* enclosing_node(Node& node, const Graph& graph) {
  Node* current = &node;
  while (current && &current->graph() != &graph) current = current->graph().owner();
  return current;
}

}  // namespace onnxfit
