// One pass in graph order gives each tensor an exponent k, and the graph then holds it divided by 2^k. Powers of two
// change no bit of a float32 significand. The exponents pass through the operators that are homogeneous.
#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "ir/graph.hpp"
#include "ops/infer.hpp"
#include "ops/ranges.hpp"
#include "ops/traits.hpp"
#include "rewrite/expressions.hpp"
#include "rules/float16/repairs.hpp"

namespace onnxfit::float16 {
namespace {

/// 2^14 and 2^-14 are normal numbers.
constexpr int longest_step = 14;
/// A value that needs more is no scaled quantity, but stands for infinity.
constexpr int largest_exponent = 40;

/// How an operator's result scales with its data.
enum class Scaling : uint8_t { none, linear, product, quotient, power, invariant };

Scaling scaling_of(const Node& node) {
  const Value* result = node.output();
  if (!computes_in_float16(node) || !result || result->dtype() != DType::float32) return Scaling::none;
  if (node.op != "Split" && (node.is_output_used(1) || node.is_output_used(2))) return Scaling::none;
  if (node.op != "Where" && !is_rounded_operand(node, 0)) return Scaling::none;
  if (has(node, Trait::homogeneous)) return Scaling::linear;
  if (const std::optional<double> degree = degree_of(node)) {
    return std::ranges::count(std::array{-1.0, -0.5, 0.5, 2.0, 3.0}, *degree) > 0 ? Scaling::power : Scaling::none;
  }
  if (has(node, Trait::bilinear) && (node.op != "Einsum" || node.inputs().size() == 2)) return Scaling::product;
  if (node.op == "Div") return Scaling::quotient;
  const bool is_norm = node.is_any(
      "BatchNormalization GroupNormalization InstanceNormalization LayerNormalization LpNormalization "
      "RMSNormalization");
  return is_norm ? Scaling::invariant : Scaling::none;
}

/// Whether this operand may come scaled.
bool is_data(const Node& node, size_t slot) {
  const Scaling scaling = scaling_of(node);
  if (scaling == Scaling::none || !node.input(slot) || node.input(slot)->dtype() != DType::float32) return false;
  return slot == 0 || (scaling != Scaling::invariant && !node.is_any("Pow PRelu Resize"));
}

/// The least exponent that brings a magnitude within range; negative if there is room.
int exponent_for(double size) {
  return size > 0 && std::isfinite(size) ? static_cast<int>(std::ceil(std::log2(size * headroom / largest))) : 0;
}

/// A bound on a product of whole numbers, such as bytes. Their ranges are proved, and can well be reached.
std::optional<double> integer_product_bound(const Node& node) {
  if (!node.is_any("MatMul Conv")) return std::nullopt;
  const Range a = range_of(*node.input(0));
  const Range w = range_of(*node.input(1));
  const std::optional<Ints> dims = node.input(1)->dims();
  if (!a.whole || !w.whole || !dims || dims->empty() || std::max(magnitude(a), magnitude(w)) > largest_whole) {
    return std::nullopt;
  }
  const int64_t terms =
      node.op == "Conv" ? element_count(std::span(*dims).subspan(1)) : (*dims)[std::max<size_t>(dims->size(), 2) - 2];
  return magnitude(a) * magnitude(w) * static_cast<double>(terms);
}

class Rescaler {
 public:
  Rescaler(Graph& graph, const Ranges& ranges) : graph_(graph), ranges_(ranges) {}

  Strings run() {
    find_needs();
    for (Node* node : graph_.nodes()) visit(*node);
    std::vector<Value*> outputs = graph_.outputs();
    for (Value*& output : outputs) output = &at_exponent(*output, 0, nullptr);
    graph_.set_outputs(std::move(outputs));
    return std::move(large_);
  }

 private:
  /// The largest true magnitude, or 0 if that is not known.
  double size_of(const Value& value) const {
    if (value.known) return value.known->size() > 0 ? magnitude(range_of_elements(*value.known)) : 0;
    const auto found = sizes_.find(&value);
    return found == sizes_.end() ? 0 : found->second;
  }

  int exponent(const Value& value) const { return exponents_.contains(&value) ? exponents_.at(&value) : 0; }
  int need(const Value& value) const { return needs_.contains(&value) ? needs_.at(&value) : 0; }

  void record_size(const Value& value) {
    const Node* node = value.producer();
    if (const std::optional<Range> range = measured(ranges_, value)) {
      sizes_[&value] = magnitude(*range);
    } else if (const std::optional<double> bound = node ? integer_product_bound(*node) : std::nullopt) {
      sizes_[&value] = *bound;
    } else if (node && (is_view(*node) || node->op == "Transpose") && !node->input(0)->known) {
      sizes_[&value] = size_of(*node->input(0));
    } else if (magnitude(range_of(value)) <= largest_whole) {
      sizes_[&value] = magnitude(range_of(value));
    }
  }

  /// A scale helps only if some reader takes it in. The scores before a Softmax must get their true size back.
  void find_needs() {
    const std::vector<Node*> nodes = graph_.nodes();
    for (const Value* input : graph_.inputs()) record_size(*input);
    for (const Node* node : nodes) {
      for (const Value* output : node->outputs()) {
        if (output && output->dtype() == DType::float32) record_size(*output);
      }
    }
    const auto takes_scale = [&](const Use& use) {
      if (&use.node->graph() != &graph_ || !is_data(*use.node, use.slot)) return false;
      const Value& next = *use.node->output();
      return needs_.contains(&next) || exponent_for(size_of(next)) <= 0;
    };
    for (const Node* node : nodes | std::views::reverse) {
      if (scaling_of(*node) == Scaling::none) continue;
      const Value& result = *node->output();
      const int wanted = result.known ? 0 : exponent_for(size_of(result));
      if (wanted <= 0 || wanted > largest_exponent || std::ranges::none_of(result.uses(), takes_scale)) continue;
      needs_[&result] = wanted;
    }
  }

  Value& times_power_of_two(Value& value, int power, Node* reader) {
    Node& node = graph_.add_node("Mul", {}, reader);
    node.name = graph_.unique_name(value.name + "__rescale");
    Value& factor = graph_.add_constant(graph_.unique_name(node.name + "_factor"),
                                        Tensor::scalar(DType::float32, std::ldexp(1.0, power)));
    node.set_inputs({&value, &factor});
    const Node* source = exponent(value) == 0 ? reader : value.producer();
    if (source) node.origin = source->origin;
    node.origin.merge({.rules = {rescaling_name}});
    Value& result = node.add_output(graph_.unique_name(node.name + "_out"));
    infer(node);
    return result;
  }

  /// The true value divided by 2^wanted, ready before `reader`.
  Value& at_exponent(Value& value, int wanted, Node* reader) {
    if (exponent(value) == wanted) return value;
    Value*& copy = copies_[{&value, wanted}];
    if (copy) return *copy;
    if (value.known) {
      Graph scratch;
      Builder b(scratch);
      const Tensor scaled = (b.constant(*value.known) * std::ldexp(1.0, -wanted)).tensor();
      return *(copy = &graph_.add_constant(graph_.unique_name(value.name + "_scaled"), scaled));
    }
    copy = &value;
    for (int rest = exponent(value) - wanted; rest != 0;) {
      const int step = std::clamp(rest, -longest_step, longest_step);
      copy = &times_power_of_two(*copy, step, reader);
      rest -= step;
    }
    if (wanted == 0) copy->name = true_names_.at(&value);
    return *copy;
  }

  /// Shares an exponent of at least `wanted` between two factors. The one that is held larger gives way.
  void balance_factors(const Node& node, int wanted, std::vector<int>& k) const {
    const std::array sizes = {size_of(*node.input(0)), size_of(*node.input(1))};
    const auto held = [&](size_t slot) { return std::ldexp(sizes.at(slot), -k[slot]); };
    while (k[0] + k[1] < wanted) ++k[held(0) >= held(1) ? 0 : 1];
    // A small factor takes the scale back.
    for (const size_t slot : {0, 1}) {
      const bool may_grow = sizes.at(slot) > 0 && node.input(slot)->constant();
      while (may_grow && k[0] + k[1] > wanted && held(slot) < 1) --k[slot];
    }
  }

  /// Chooses the operands' exponents, and returns the result's.
  int choose(Node& node, std::vector<int>& k) const {
    const int wanted = need(*node.output());
    switch (scaling_of(node)) {
      case Scaling::linear: {
        const int common = std::max(wanted, std::ranges::max(k));
        for (size_t slot = 0; slot < k.size(); ++slot) k[slot] = is_data(node, slot) ? common : 0;
        return common;
      }
      case Scaling::product:
        balance_factors(node, wanted, k);
        if (k.size() > 2 && node.input(2)) k[2] = k[0] + k[1];
        return k[0] + k[1];
      case Scaling::quotient:
        // The two sides of a norm share one scaled tensor, so that it keeps the form that compilers fuse.
        k[0] = node.input(0)->known ? k[1] + wanted : std::max(k[0], k[1] + wanted);
        return k[0] - k[1];
      case Scaling::power:
        if (*degree_of(node) > 0) k[0] = std::max(k[0], static_cast<int>(std::ceil(wanted / *degree_of(node))));
        if (std::abs(*degree_of(node)) < 1 && k[0] % 2 != 0) ++k[0];
        if (node.op == "Mul") k[1] = k[0];
        return static_cast<int>(k[0] * *degree_of(node));
      case Scaling::invariant:
        if (node.op == "BatchNormalization") {
          k[1] = -k[0];
          k[3] = k[0];
        } else if (node.op != "LpNormalization" && k[0] != 0) {
          node.attributes.set({"epsilon", std::ldexp(node.float_attr("epsilon"), -2 * k[0])});
        }
        return 0;
      default:
        return 0;
    }
  }

  /// The exponent with which a reader would take this operand: its own, unless that only costs precision by now.
  int offered(const Node& node, size_t slot) const {
    if (!is_data(node, slot)) return 0;
    const Value& operand = *node.input(slot);
    const int k = exponent(operand);
    const double size = k == 0 ? 0 : size_of(operand);
    return k > 0 && exponent_for(size) <= 0 && std::ldexp(size, -k) < 1 ? 0 : k;
  }

  /// A factor that the user wrote, and that is subnormal or vanishes, is applied in two steps. So is a huge divisor.
  static int exponent_of_factor(const Node& node, size_t slot) {
    if (!node.origin.rules.empty() || !node.is_any("Mul Div") || !is_data(node, slot)) return 0;
    const double size = std::abs(node.input(slot)->scalar().value_or(1));
    if (node.op == "Div") return slot == 1 && size > largest && size < 0x1p28 ? longest_step : 0;
    return size < smallest_normal / 8 && size > 0x1p-28 ? -longest_step : 0;
  }

  void visit(Node& node) {
    std::vector<int> k(node.inputs().size());
    for (size_t slot = 0; slot < k.size(); ++slot) k[slot] = offered(node, slot);
    const auto is_scaled = [](int each) { return each != 0; };
    int result = 0;
    if (std::ranges::any_of(k, is_scaled) || need_of(node) > 0) {
      result = choose(node, k);
    } else {
      for (size_t slot = 0; slot < k.size(); ++slot) result -= std::abs(k[slot] = exponent_of_factor(node, slot));
    }
    for (size_t slot = 0; slot < k.size(); ++slot) {
      if (node.input(slot)) node.set_input(slot, &at_exponent(*node.input(slot), k[slot], &node));
    }
    for (Value* captured : node.captures()) restore_captured(*captured, node);
    if (std::ranges::none_of(k, is_scaled)) return;

    node.origin.merge({.rules = {rescaling_name}});
    if (need_of(node) > 0 || result < 0) large_.push_back(node.output()->name);
    for (Value* output : node.outputs()) {
      if (!output || result == 0) continue;
      exponents_[output] = result;
      // Verification compares tensors of the same name.
      true_names_[output] = std::exchange(output->name, graph_.unique_name(output->name + "_scaled"));
      output->range = {};
    }
  }

  int need_of(const Node& node) const { return node.output() ? need(*node.output()) : 0; }

  void restore_captured(Value& value, Node& owner) {
    Value& restored = at_exponent(value, 0, &owner);
    for (const Use& use : std::vector(value.uses().begin(), value.uses().end())) {
      if (use.node != &owner && enclosing_node(*use.node, graph_) == &owner) use.node->set_input(use.slot, &restored);
    }
  }

  Graph& graph_;
  const Ranges& ranges_;
  std::unordered_map<const Value*, double> sizes_;
  std::unordered_map<const Value*, int> needs_;
  std::unordered_map<const Value*, int> exponents_;
  std::unordered_map<const Value*, std::string> true_names_;
  std::map<std::pair<const Value*, int>, Value*> copies_;
  Strings large_;
};

}  // namespace

Strings rescale(Graph& graph, const Ranges& ranges) { return Rescaler(graph, ranges).run(); }

}  // namespace onnxfit::float16
