#include "calibration/insert.hpp"

#include <fmt/format.h>

#include <map>

#include "base/progress.hpp"
#include "calibration/encodings.hpp"
#include "ops/infer.hpp"
#include "quant/encoding.hpp"

namespace onnxfit::calibration {
namespace {

Origin origin_at(const Node* node) { return {node ? node->origin.nodes : std::vector<uint32_t>(), {quantize_rule}}; }

/// An operand that is to replace a float one. They are all set at the end, since `Sites` reads the float graph.
struct Change {
  Use use;
  Value* operand;
};

class Writer {
 public:
  Writer(Graph& graph, const Sites& sites) : graph_(&graph), sites_(&sites) {}

  void run() {
    for (Node* node : sites_->operators) {
      checkpoint();
      sites_->layers.contains(node) ? write_layer(*node) : write_constants(*node);
    }
    for (const Activation& activation : sites_->activations) {
      for (Value* value : activation.values) write_activation(*value);
    }
    for (const auto& [use, operand] : changes_) {
      if (use.slot == use.node->inputs().size())
        use.node->set_inputs({use.node->input(0), use.node->input(1), nullptr});
      use.node->set_input(use.slot, operand);
    }
    graph_->sort();
    graph_->erase_dead_nodes();
  }

 private:
  void write_activation(Value& value) {
    const std::vector<Use> readers(value.uses().begin(), value.uses().end());
    const Node* source = sites_->group_giving(value);
    std::map<DType, Value*> by_type;
    const auto rounded = [&](Value& reals, const Node* user) {
      const Encoding& encoding = sites_->encoding(value, user);
      const Origin origin = origin_at(source ? value.producer() : user);
      Value*& made = by_type[encoding.type];
      if (made) return made;
      Value& codes = add_quantize(reals, encoding, origin);
      codes.name = graph_->unique_name(fmt::format("{}_{}", value.name, dtype_name(encoding.type)));
      return made = &add_dequantize(codes, encoding, origin);
    };
    Value* given =
        source ? rounded(sites_->absorbed.contains(value.producer()) ? *source->output() : value, source) : &value;
    for (const Use& use : readers)
      changes_.push_back({use, sites_->is_quantized_operand(use) ? rounded(*given, use.node) : given});
    if (!source) return;
    given->name = std::exchange(value.name, graph_->unique_name(value.name + "_float"));
    given->extra = std::exchange(value.extra, {});
  }

  Value* dequantized(const QuantizedConstant& constant, const std::string& name, const Node& reader) {
    const DType type = constant.codes.dtype();
    const auto add = [&](std::string_view suffix, Tensor elements) {
      return &graph_->add_constant(graph_->unique_name(fmt::format("{}_{}", name, suffix)), std::move(elements));
    };
    Value& reals = add_dequantize(*add(dtype_name(type), constant.codes),
                                  {constant.scales[0], constant.zero_point, type}, origin_at(&reader));
    if (const auto count = std::ssize(constant.scales); count > 1) {
      Node& node = *reals.producer();
      node.set_input(1, add("scale", Tensor::from_floats({count}, constant.scales)));
      node.set_input(2, add("zero_point", Tensor::from_ints(type, {count}, Ints(count))));
      node.attributes.set({"axis", constant.axis});
      infer(node);
    }
    return &reals;
  }

  /// Readers of one constant share its codes where they would be the same.
  void write_operand(const Use& use, const QuantizedConstant& constant) {
    const Value* original = use.node->input(use.slot);
    Value*& made = shared_[{original, constant.codes.dtype(), constant.scales, constant.zero_point, constant.axis}];
    if (!made) made = dequantized(constant, original->name, *use.node);
    changes_.push_back({use, made});
  }

  void write_bias(Node& node, const Tensor& bias, std::vector<float> scales) {
    const std::string name = node.input(2) ? node.input(2)->name : node.output()->name + "_bias";
    if (sites_->scheme->float_bias)
      return changes_.push_back({{&node, 2}, &graph_->add_constant(graph_->unique_name(name), bias)});
    for (float& scale : scales) scale *= static_cast<float>(sites_->encoding(*node.input(0), &node).scale);
    std::vector<double> codes = bias.doubles();
    for (size_t i = 0; i < codes.size(); ++i)
      codes[i] = Encoding{scales[i % scales.size()], 0, DType::int32}.code(codes[i]);
    changes_.push_back(
        {{&node, 2}, dequantized({Tensor::from_doubles(DType::int32, bias.dims(), codes), scales}, name, node)});
  }

  void write_layer(Node& node) {
    const auto& [weights, bias] = sites_->layers.at(&node);
    write_operand({&node, 1}, weights);
    if (!bias.empty()) write_bias(node, Tensor::from_floats({std::ssize(bias)}, bias), weights.scales);
  }

  void write_constants(Node& node) {
    for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
      const Tensor* constant = node.constant_input(slot);
      if (!constant || !sites_->is_quantized_operand({&node, slot})) continue;
      if (slot == 2 && has_bias_slot(node) && !node.constant_input(0)) {
        const Encoding factor =
            node.constant_input(1) ? constant_encoding(*sites_, {&node, 1}) : sites_->encoding(*node.input(1), &node);
        write_bias(node, *constant, {static_cast<float>(factor.scale)});
        continue;
      }
      const Encoding encoding = constant_encoding(*sites_, {&node, slot});
      std::vector<double> codes = constant->doubles();
      for (double& code : codes) code = encoding.code(code);
      write_operand({&node, slot}, {Tensor::from_doubles(encoding.type, constant->dims(), codes),
                                    {static_cast<float>(encoding.scale)},
                                    encoding.zero_point});
    }
  }

  Graph* graph_;
  const Sites* sites_;
  std::vector<Change> changes_;
  std::map<std::tuple<const Value*, DType, std::vector<float>, double, int64_t>, Value*> shared_;
};

}  // namespace

void insert_quantizers(Graph& graph, const Sites& sites) { Writer(graph, sites).run(); }

}  // namespace onnxfit::calibration
