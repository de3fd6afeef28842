#include "ops/fixed_cache.hpp"

#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ops/infer.hpp"
#include "ops/operands.hpp"
#include "ops/traits.hpp"

namespace onnxfit {
namespace {

/// Added to the scores of empty slots. Its exponential is 0, and float16 holds it with room to spare.
constexpr double hidden_score = -1e4;

/// Calls `visit` for each reading of the values. Where it returns true, the reader's outputs follow.
template <typename Visit>
void walk_forwards(std::vector<Value*> values, const Visit& visit) {
  std::set<const Value*> seen;
  while (!values.empty()) {
    const Value* value = values.back();
    values.pop_back();
    if (!value || !seen.insert(value).second) continue;
    for (const Use& use : value->uses()) {
      if (visit(use)) values.insert(values.end(), use.node->outputs().begin(), use.node->outputs().end());
    }
  }
}

bool is_light(const Node& node) {
  return has(node, Trait::movement | Trait::unary | Trait::broadcasting | Trait::cast);
}

class Fixer {
 public:
  Fixer(Graph& graph, int64_t length) : graph_(graph), length_(length), caches_(find_caches(graph)) {
    if (caches_.empty()) {
      fail(
          "--cache-length finds no cache: no output is an input with further entries along one axis. If the model "
          "branches on whether it has one, choose that branch with --value");
    }
    if (!std::ranges::all_of(caches_, &Dim::is_static, &Cache::added)) measure_growth();
    for (const Cache& cache : caches_) check(cache);
    added_ = caches_.front().added.value();
  }

  FixedCaches fix() && {
    const std::vector<Node*> unmasked = find_masks(attention_nodes());
    const bool may_be_short = !past_of(caches_.front()).is_static();
    if (may_be_short) {
      for (Node* node : graph_.nodes()) count_positions(*node);
      for (Node* node : unmasked) hide_empty_slots(*node);
    }
    std::vector<Value*> outputs = graph_.outputs();
    for (const Cache& cache : caches_) std::ranges::replace(outputs, cache.output, &keep_newest(cache));
    if (counter_) {
      outputs.push_back(&add("Add", {counter_, &number(added_)}, "length"));
      outputs.back()->name = graph_.unique_name("present_length");
      result_.state.push_back({counter_->name, outputs.back()->name});
    }
    graph_.set_outputs(std::move(outputs));
    graph_.sort();
    infer_again();
    return std::move(result_);
  }

 private:
  static Dim& past_of(const Cache& cache) { return (*cache.input->type.shape)[cache.axis]; }

  void infer_again() {
    forget_facts(graph_);
    infer(graph_);
  }

  /// A slice that starts at a dynamic length may be cut short, which hides how many entries are new.
  void measure_growth() {
    Shape lengths;
    for (const Cache& cache : caches_) lengths.push_back(std::exchange(past_of(cache), length_));
    infer_again();
    for (size_t i = 0; i < caches_.size(); ++i) {
      caches_[i].added = caches_[i].output->type.shape.value()[caches_[i].axis] - length_;
      past_of(caches_[i]) = lengths[i];
    }
    infer_again();
  }

  void check(const Cache& cache) const {
    if (!cache.added.is_static()) {
      fail(
          "--cache-length needs to know how many entries a run adds to {}, which is {}: pin that with --dim or --shape",
          in_quotes(cache.input->name), printable(cache.added.text()));
    }
    if (cache.added != caches_.front().added) {
      fail("--cache-length needs caches that grow alike, but a run adds {} to {} and {} to {}", cache.added.text(),
           in_quotes(cache.input->name), caches_.front().added.text(), in_quotes(caches_.front().input->name));
    }
    if (provably_different(past_of(cache), length_)) {
      fail("the cache {} is {}, so its length cannot be {}", in_quotes(cache.input->name), cache.input->type.text(),
           length_);
    }
  }

  /// The Softmax after each product with cached keys, or the fused operator that does both.
  [[nodiscard]] std::vector<Node*> attention_nodes() const {
    std::vector<Value*> inputs;
    for (const Cache& cache : caches_) inputs.push_back(cache.input);
    std::vector<Value*> products;
    std::set<const Node*> found;
    walk_forwards(inputs, [&](const Use& use) {
      if (has(use.node, Trait::matrix_product)) products.push_back(use.node->output());
      if (has(use.node, Trait::attention)) found.insert(use.node);
      return is_light(*use.node);
    });
    walk_forwards(products, [&](const Use& use) {
      if (has(use.node, Trait::softmax)) found.insert(use.node);
      return is_light(*use.node);
    });
    std::vector<Node*> nodes = graph_.nodes();
    std::erase_if(nodes, [&](const Node* node) { return !found.contains(node); });
    return nodes;
  }

  /// A mask is an input that reaches the scores without passing a layer. Returns the Softmax nodes that have none.
  std::vector<Node*> find_masks(std::vector<Node*> attention) {
    std::set<const Node*> masked;
    for (Value* input : graph_.inputs()) {
      if (input->rank().value_or(0) == 0 || std::ranges::count(caches_, input, &Cache::input) > 0) continue;
      Dim& size = input->type.shape->back();
      if (provably_different(size, length_ + added_)) continue;
      bool is_mask = false;
      walk_forwards({input}, [&](const Use& use) {
        const bool attends = std::ranges::count(attention, use.node) > 0;
        if (attends) masked.insert(use.node);
        is_mask = is_mask || attends;
        return !attends && !is_heavy(*use.node) && !has(use.node, Trait::shape_only);
      });
      if (!is_mask) continue;
      size = length_ + added_;
      result_.masks.push_back(input->name);
    }
    std::erase_if(attention, [&](const Node* node) { return masked.contains(node) || !has(node, Trait::softmax); });
    return attention;
  }

  [[nodiscard]] bool is_past_length(const Value* value) const {
    const std::optional<Shape> sizes = known_dims(value);
    return sizes && sizes->size() == 1 &&
           std::ranges::any_of(caches_, [&](const Cache& cache) { return past_of(cache) == sizes->front(); });
  }

  /// Where the model takes the cache's length for the position of its first new token, it gets the counter.
  void count_positions(Node& node) {
    const bool slices = node.op == "Slice" && is_past_length(node.input(1));
    if (slices && is_position_table(node)) {
      node.op = "Gather";
      node.set_inputs(
          {node.input(0), &add("Add", {&counter(), &constant(Tensor::vector(iota(0, added_)))}, "positions")});
    } else if (slices ? node.input(0)->produced_by("Range") != nullptr
                      : node.op == "Range" && is_past_length(node.input(0))) {
      shift_positions(*node.output());
    }
  }

  static bool is_position_table(const Node& slice) {
    const bool takes_rows = !slice.input(3) || known_ints(slice.input(3)) == Ints{0};
    return slice.input(0)->known && is_float(slice.input(0)->dtype()) && takes_rows;
  }

  /// Positions that are looked up or become angles are absolute. Those that are compared with the keys' are slots.
  void shift_positions(Value& positions) {
    std::vector<Use> absolute;
    walk_forwards({&positions}, [&](const Use& use) {
      const Node& reader = *use.node;
      if (role_of(reader, use.slot) == Role::index || has(reader, Trait::bilinear)) absolute.push_back(use);
      const bool adds_constant = has(reader, Trait::additive) && reader.input(1) && reader.input(1)->known;
      return use.slot == 0 && (has(reader, Trait::movement | Trait::cast) || adds_constant);
    });
    for (const auto& [reader, slot] : absolute) {
      Value& operand = *reader->input(slot);
      Value& offset = add("Cast", {&add("Sub", {&counter(), &number(length_)}, "offset")}, "offset");
      offset.producer()->attributes.set({"to", operand.dtype()});
      reader->set_input(slot, &add("Add", {&operand, &offset}, "positions"));
    }
  }

  void hide_empty_slots(Node& softmax) {
    Value& scores = *softmax.input(0);
    if (!bias_ || bias_->dtype() != scores.dtype()) {
      Value& reach = add("Add", {&counter(), &constant(Tensor::vector(iota(0, length_ + added_)))}, "slots");
      Value& is_empty = add("Less", {&reach, &number(length_)}, "is_empty");
      bias_ = &add("Where", {&is_empty, &number(hidden_score, scores.dtype()), &number(0, scores.dtype())}, "bias");
      bias_->type.dtype = scores.dtype();
    }
    softmax.set_input(0, &add("Add", {&scores, bias_}, "scores"));
  }

  Value& keep_newest(const Cache& cache) {
    const auto list = [&](int64_t element) { return &constant(Tensor::vector(Ints{element})); };
    Value& kept = add("Slice", {cache.output, list(added_), list(length_ + added_), list(cache.axis)}, "grown");
    std::swap(kept.name, cache.output->name);
    past_of(cache) = length_;
    result_.state.push_back({cache.input->name, kept.name, cache.axis, added_});
    return kept;
  }

  Value& counter() {
    if (!counter_) {
      counter_ = &graph_.add_input(graph_.unique_name("past_length"), {DType::int64, Shape{1}});
      result_.counter = counter_->name;
    }
    return *counter_;
  }

  Value& add(OpId op, std::vector<Value*> inputs, std::string_view name) {
    Node& node = graph_.add_node(op, std::move(inputs));
    node.name = graph_.unique_name(fmt::format("cache/{}", op));
    return node.add_output(graph_.unique_name(fmt::format("cache/{}", name)));
  }

  Value& constant(Tensor elements) {
    return graph_.add_constant(graph_.unique_name("cache/constant"), std::move(elements));
  }
  template <typename Number>
  Value& number(Number value, DType dtype = DType::int64) {
    return constant(Tensor::scalar(dtype, static_cast<double>(value)));
  }

  Graph& graph_;
  int64_t length_;
  std::vector<Cache> caches_;
  int64_t added_ = 0;
  Value* counter_ = nullptr;
  Value* bias_ = nullptr;
  FixedCaches result_;
};

}  // namespace

FixedCaches fix_cache_length(Graph& graph, int64_t length) { return Fixer(graph, length).fix(); }

}  // namespace onnxfit
