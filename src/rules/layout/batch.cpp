#include "rules/layout/batch.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ops/geometry.hpp"
#include "ops/infer.hpp"
#include "ops/operands.hpp"
#include "rules/layout/reorder.hpp"

namespace onnxfit {
namespace {

/// Where the batch lies. A Reshape may have merged it with other axes, so `axis` runs over [outer, batch, the rest].
struct BatchAxis {
  int64_t axis = 0;
  Dim outer = 1;

  bool operator==(const BatchAxis&) const = default;
};

constexpr std::string_view mixes = "it works along the batch, so the samples depend on each other";

class BatchChanger {
 public:
  BatchChanger(Graph& graph, int64_t from, int64_t to) : b_(graph), from_(from), to_(to) {}

  void change_input(Value& input) {
    batched_[&input] = {{}, *input.type.shape};
    input.type.shape->front() = to_;
  }

  /// Declines as a rule does.
  void change(Node& node) {
    if (std::ranges::none_of(node.operands(), [&](const Value* operand) { return find(operand); })) return;
    std::vector<Shape> shapes;
    for (Value* output : node.outputs()) shapes.push_back(output ? b_.use(output).shape() : Shape());
    if (node.is_any("Shape Size")) {
      // Whatever is built from these sizes is then made for the old batch, as a constant would be.
      const Expr sizes = b_.shape_vector(require(known_dims(node.output()), "its sizes must be known"));
      return node.output()->replace_uses_with(reshape(sizes, shapes.front()).value());
    }
    const BatchAxis result = follow(node, shapes.front());
    forget_facts(node);
    infer(node);
    for (size_t slot = 0; slot < shapes.size(); ++slot) {
      if (!node.output(slot)) continue;
      const BatchAxis own = has(node, Trait::recurrent) && slot == 0 && result.axis == 1 ? BatchAxis{2} : result;
      require(own.axis < std::ssize(shapes[slot]), mixes);
      node.output(slot)->type.shape = resized(shapes[slot], own);
      batched_[node.output(slot)] = {own, shapes[slot]};
    }
  }

  void check_output(const Value& output) const {
    const Batched* found = find(&output);
    if (found && found->where.axis == 0 && found->where.outer == 1 && found->shape.front() == from_) return;
    fail("--batch needs the batch as the first axis of each output, and {} does not have it there",
         in_quotes(output.name));
  }

 private:
  struct Batched {
    BatchAxis where;
    /// With the old batch.
    Shape shape;
  };

  [[nodiscard]] const Batched* find(const Value* value) const {
    const auto found = batched_.find(value);
    return found == batched_.end() ? nullptr : &found->second;
  }

  [[nodiscard]] Shape resized(Shape shape, const BatchAxis& where) const {
    shape[where.axis] = require(exact_div(shape[where.axis], from_), mixes) * to_;
    return shape;
  }

  /// The batch of the first operand. Only the first `count` operands may have one.
  [[nodiscard]] const Batched& of_data(const Node& node, size_t count = 1) const {
    for (size_t slot = 0; slot < node.inputs().size(); ++slot)
      require(slot == 0 ? find(node.input(0)) != nullptr : slot < count || !find(node.input(slot)),
              "its weights or settings depend on the samples");
    return *find(node.input(0));
  }

  /// Gives an operand the batch at `where`. One that has none was made for the old batch, whose samples it repeats.
  void align(Node& node, size_t slot, const BatchAxis& where, bool broadcasts) {
    if (const Batched* found = find(node.input(slot))) return require(found->where == where, mixes);
    const Expr x = b_.use(node.input(slot));
    if (!x || (broadcasts && (where.axis < 0 || x.dim(where.axis) == 1))) return;
    require(where.outer.is_static(), "the sizes that are merged with the batch must be static");
    const int64_t rest = x.size(where.axis) / where.outer.value() / from_;
    Ints sources = iota(0, where.outer.value() * to_ * rest);
    for (int64_t& i : sources) i = (((i / rest / to_ * from_) + (i / rest % to_ % from_)) * rest) + (i % rest);
    const Expr spread = x.dim(where.axis) == 1 ? expand(x, resized(x.shape(), where)) : gather(x, where.axis, sources);
    node.set_input(slot, &spread.value());
  }

  /// Aligns operands that broadcast to `rank`.
  BatchAxis align_all(Node& node, const Ints& slots, int64_t rank) {
    const auto missing = [&](int64_t slot) { return rank - b_.use(node.input(slot)).rank(); };
    const int64_t first = *std::ranges::find_if(slots, [&](int64_t slot) { return find(node.input(slot)) != nullptr; });
    BatchAxis result = find(node.input(first))->where;
    result.axis += missing(first);
    const Dim size = find(node.input(first))->shape[result.axis - missing(first)];
    require(b_.use(node.output()).dim(result.axis) == size, "it broadcasts one sample to a longer axis");
    for (const int64_t slot : slots) {
      if (!node.input(slot)) continue;
      align(node, slot, {result.axis - missing(slot), result.outer}, true);
      const Batched* own = find(node.input(slot));
      require(!own || own->shape[own->where.axis] == size, "it broadcasts one sample to a longer axis");
    }
    return result;
  }

  /// The elements keep their order, so the batch has as many before it as it had. A batch of 1 may lie in several
  /// places. An axis of its own is the likeliest, and the last axis, which holds features, the least likely.
  [[nodiscard]] BatchAxis after_view(const Node& view, const Batched& x, const Shape& shape) const {
    if (const std::optional<Ints> added = view.op == "Unsqueeze" ? known_ints(view.input(1)) : std::nullopt) {
      Ints kept = iota(0, std::ssize(shape));
      for (const int64_t axis : normal_axes(*added, std::ssize(shape))) std::erase(kept, axis);
      return {kept[x.where.axis], x.where.outer};
    }
    const Dim before = product(x.shape, 0, x.where.axis) * x.where.outer;
    std::optional<BatchAxis> best;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      const std::optional<Dim> outer = exact_div(before, product(shape, 0, axis));
      if (!outer || !exact_div(shape[axis], *outer * from_)) continue;
      if (shape[axis] == from_) return {axis, *outer};
      if (!best || axis + 1 < std::ssize(shape)) best = {axis, *outer};
    }
    return require(best, "it cuts the batch apart");
  }

  BatchAxis follow_product(Node& node, const Shape& shape) {
    const int64_t rank = std::ssize(shape);
    const Batched* left = find(node.input(0));
    const Batched* right = find(node.input(1));
    if (node.op == "Gemm") {
      require(of_data(node, 3).where.axis == node.int_attr("transA") && !right, mixes);
      if (node.input(2)) align(node, 2, {b_.use(node.input(2)).rank() - 2, left->where.outer}, true);
      return {0, left->where.outer};
    }
    const int64_t left_rank = b_.use(node.input(0)).rank();
    const int64_t right_rank = b_.use(node.input(1)).rank();
    require(!left || left->where.axis < left_rank - 1, mixes);
    if (right_rank == 1) return of_data(node).where;
    require(left_rank > 1 && (!right || right->where.axis != right_rank - 2), mixes);
    if (left && left->where.axis == left_rank - 2) return {rank - 2, of_data(node).where.outer};
    if (right && right->where.axis == right_rank - 1) {
      require(!left, mixes);
      return {rank - 1, right->where.outer};
    }
    return align_all(node, {0, 1}, rank);
  }

  /// For operators that leave some axes alone, or that work along `axes` and may drop them.
  [[nodiscard]] BatchAxis beside(const Node& node, const Ints& axes, const Shape& shape, size_t operands = 1) const {
    const Batched& x = of_data(node, operands);
    require(std::ranges::count(axes, x.where.axis) == 0, mixes);
    const int64_t dropped = std::ssize(x.shape) - std::ssize(shape);
    const int64_t earlier = std::ranges::count_if(axes, [&](int64_t axis) { return axis < x.where.axis; });
    return {x.where.axis - (axes.empty() ? 0 : dropped * earlier / std::ssize(axes)), x.where.outer};
  }

  /// The axes along which an operator moves or combines elements.
  Ints working_axes(const Node& node) {
    const int64_t rank = b_.use(node.input(0)).rank();
    Ints axes = iota(0, rank);
    if (is_reduction(node)) return require(reduced_axes(node), "its axes must be constant");
    if (node.is_any("CumSum")) return normal_axes(b_.use(node.input(1)).ints(), rank);
    if (node.is_any("LayerNormalization RMSNormalization")) return iota(normal_axis(node.int_attr("axis"), rank), rank);
    if (node.op == "Slice") {
      axes.clear();
      for (const SliceAxis& part : require(slice_axes(node), "its bounds must be constant")) {
        if (part.start != 0 || part.step != 1 || part.end < INT32_MAX) axes.push_back(part.axis);
      }
    } else if (node.op == "Pad") {
      const Ints amounts = require(pad_amounts(node), "its pads must be constant");
      std::erase_if(axes, [&](int64_t axis) { return amounts[axis] == 0 && amounts[axis + rank] == 0; });
    } else if (node.op == "Tile") {
      std::erase_if(axes, [repeats = b_.use(node.input(1)).ints()](int64_t axis) { return repeats[axis] == 1; });
    } else if (has(node, Trait::along_axis) && node.op != "ScatterElements") {
      return {normal_axis(node.int_attr("axis"), rank)};
    } else {
      // These take their samples along the first axis.
      constexpr OpSet others =
          "DepthToSpace GridSample SpaceToDepth ai.onnx.ml:Binarizer ai.onnx.ml:Imputer ai.onnx.ml:Scaler";
      const bool is_known =
          has(node, Trait::convolution | Trait::pool | Trait::estimator) || node.is_any(others) ||
          node.is_any("BatchNormalization GroupNormalization InstanceNormalization LRN ai.onnx.ml:Normalizer");
      require(is_known && node.int_attr("training_mode", 0) == 0,
              "onnxfit cannot tell that it keeps the samples apart");
      axes.erase(axes.begin());
    }
    return axes;
  }

  /// Makes the node's operands suit the new batch, and returns where its results have that. `shape` is the first's.
  BatchAxis follow(Node& node, const Shape& shape) {
    const int64_t rank = std::ssize(shape);
    require(node.bodies().empty(), "onnxfit does not follow the batch into its bodies");
    if (is_broadcasting(node)) return align_all(node, iota(0, std::ssize(node.inputs())), rank);
    if (is_unary_elementwise(node) || node.is_any("Identity Dropout")) return of_data(node).where;
    if (has(node, Trait::quantize | Trait::dequantize) && is_single(b_.use(node.input(1)))) return of_data(node).where;
    if (node.is_any("Gemm MatMul")) return follow_product(node, shape);
    if (is_view(node) || node.op == "Expand") {
      const Batched& x = of_data(node);
      const BatchAxis where = is_view(node) ? after_view(node, x, shape) : align_all(node, {0}, rank);
      const Expr data = b_.use(node.input(0));
      Value& result =
          (is_view(node) ? reshape(data, resized(shape, where)) : expand(data, resized(shape, where))).value();
      // The node keeps its name and its result's, and takes the place of the new one, if there is one.
      const Node* made = result.name.empty() ? result.producer() : nullptr;
      node.op = made ? made->op : OpId("Identity");
      node.attributes = made ? made->attributes : Attributes();
      node.set_inputs(made ? made->inputs() : std::vector{&result});
      return where;
    }
    if (node.op == "Transpose") {
      const BatchAxis where = of_data(node).where;
      return {inverse_permutation(*permutation_of(node))[where.axis], where.outer};
    }
    if (node.op == "Concat") {
      const BatchAxis where =
          find(*std::ranges::find_if(node.inputs(), [&](const Value* part) { return find(part); }))->where;
      require(where.axis != normal_axis(node.int_attr("axis"), rank), mixes);
      for (size_t slot = 0; slot < node.inputs().size(); ++slot) align(node, slot, where, false);
      return where;
    }
    if (node.op == "Gather" && !find(node.input(0))) {
      const BatchAxis where = find(node.input(1))->where;
      return {where.axis + normal_axis(node.int_attr("axis"), b_.use(node.input(0)).rank()), where.outer};
    }
    if (node.op == "Resize") {
      const BatchAxis where = of_data(node).where;
      require(require(resize_scales(node), "its scales must be known")[where.axis] == 1, mixes);
      if (!is_absent(node.input(3)) && !node.has_attr("axes"))
        node.set_input(3, &b_.shape_vector(resized(shape, where)).value());
      return where;
    }
    if (has(node, Trait::recurrent)) {
      const BatchAxis where = of_data(node, node.inputs().size()).where;
      require(where == BatchAxis{node.int_attr("layout") == 0 ? 1 : 0} && !find(node.input(1)) &&
                  !find(node.input(2)) && !find(node.input(3)),
              mixes);
      // The lengths and the initial states.
      for (size_t slot = 4; slot < std::min<size_t>(node.inputs().size(), 7); ++slot)
        align(node, slot, slot == 4 ? BatchAxis() : where, false);
      return where;
    }
    const bool has_second = node.is_any("GatherElements GridSample");
    const BatchAxis where = beside(node, working_axes(node), shape, has_second ? 2 : 1);
    if (has_second) align(node, 1, where, false);
    return where;
  }

  Builder b_;
  int64_t from_;
  int64_t to_;
  std::unordered_map<const Value*, Batched> batched_;
};

}  // namespace

void change_batch(CanonicalModel& model, int64_t from, int64_t to) {
  Graph& graph = *model.graph;
  BatchChanger changer(graph, from, to);
  std::set<std::string> changed;
  for (Value* input : graph.inputs()) {
    if (input->rank() == 0 || input->listed_as_input) continue;
    changer.change_input(*input);
    changed.insert(input->name);
  }
  for (Node* node : graph.nodes()) {
    try {
      changer.change(*node);
    } catch (const Declined& declined) {
      fail("the batch cannot be changed at {}: {}. Export the model again with a batch of {}", node->label(),
           declined.reason, to);
    }
  }
  for (const Value* output : graph.outputs()) changer.check_output(*output);
  graph.sort();
  graph.erase_dead_nodes();
  name_values(graph);
  auto declared = *model.declared_types;
  for (auto& [name, type] : declared) {
    const bool has_batch = changed.contains(name) || std::ranges::count(graph.outputs(), name, &Value::name) > 0;
    if (has_batch && type.shape && !type.shape->empty()) type.shape->front() = to;
  }
  model.declared_types = std::make_shared<decltype(declared)>(std::move(declared));
}

}  // namespace onnxfit
