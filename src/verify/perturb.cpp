#include "verify/perturb.hpp"

#include <algorithm>
#include <utility>

#include "ir/op_traits.hpp"
#include "ops/opsets/export.hpp"

namespace onnxfit::verification {
namespace {

/// Its results are the same however it is computed, so a difference there is never rounding.
bool is_exact(const Node& node) {
  return is_data_movement(node) || is_random(node) || !node.bodies().empty() ||
         node.is_any(
             "Abs Neg Relu Clip Max Min Where Sign Floor Ceil Round Mod Cast CastLike Equal Greater GreaterOrEqual "
             "Less "
             "LessOrEqual IsNaN IsInf NonZero MaxPool GlobalMaxPool ReduceMax ReduceMin Hardmax ThresholdedRelu Shape "
             "Size "
             "Dropout Trilu Compress Unique OneHot Range");
}

bool is_selection(const Node& node) { return node.is_any("ArgMax ArgMin TopK"); }

class Perturber {
 public:
  Perturber(const Reference& reference, const Noise& noise)
      : reference_(reference),
        noise_(noise),
        mirrored_(noise.variant % 2 == 1),
        seed_(static_cast<uint32_t>(noise.variant / 2) + 1) {}

  void perturb(Graph& graph) {
    const std::vector<Node*> nodes = graph.nodes();
    for (size_t i = 0; i < nodes.size(); ++i) {
      Node& node = *nodes[i];
      for (const Body& body : node.bodies()) perturb(*body.graph);
      if (is_exact(node) || !node.output() || !reference_.traits(node.output()->name).varies) continue;
      if (!noise_.per_tensor) perturb_inputs(node);
      if (!is_selection(node)) perturb_outputs(node, i + 1 < nodes.size() ? nodes[i + 1] : nullptr);
    }
  }

 private:
  /// A few roundings; 0 for a type that is not perturbed.
  static double amplitude(const Value& value) {
    if (value.dtype() == DType::float16) return 2e-3;
    return value.dtype() == DType::float32 || value.dtype() == DType::float64 ? 2e-6 : 0;
  }

  /// An operator on quantized data rounds too. It is perturbed through its first scale.
  void perturb_inputs(Node& node) {
    const bool quantized = node.input(0) && is_integer(node.input(0)->dtype());
    for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
      Value* input = node.input(slot);
      if (!input || amplitude(*input) == 0 || !(quantized || reference_.traits(input->name).varies)) continue;
      Value* noisy = &scaled(*input, node.graph(), &node);
      // Ties among zeros are ties too.
      if (is_selection(node))
        noisy = &shifted(*noisy, input->dtype() == DType::float16 ? 1e-6 : 1e-30, node.graph(), &node);
      node.set_input(slot, noisy);
      if (quantized) return;
    }
  }

  void perturb_outputs(Node& node, Node* position) {
    for (Value* output : node.outputs()) {
      if (!output || amplitude(*output) == 0) continue;
      const std::vector<Use> readers(output->uses().begin(), output->uses().end());
      Value* noisy = &scaled(*output, node.graph(), position);
      if (!noise_.relative_only && is_coarse_near_zero(node))
        noisy = &shifted(*noisy, amplitude(*output) / 4, node.graph(), position);
      for (const Use& use : readers) use.node->set_input(use.slot, noisy);
      std::swap(noisy->name, output->name);
    }
  }

  Value& scaled(Value& value, Graph& graph, Node* position) {
    Value& factor = noise(value, 1 - amplitude(value), 1 + amplitude(value), graph, position);
    return add(mirrored_ ? OpId("Div") : "Mul", {&value, &factor}, graph, position);
  }

  Value& shifted(Value& value, double most, Graph& graph, Node* position) {
    return add(mirrored_ ? OpId("Sub") : "Add", {&value, &noise(value, -most, most, graph, position)}, graph, position);
  }

  Value& noise(Value& like, double low, double high, Graph& graph, Node* position) {
    seed_ = (seed_ * 1664525U) + 1013904223U;
    if (noise_.per_tensor) {
      const double number = low + ((high - low) * (seed_ >> 8U) * 0x1p-24);
      return graph.add_constant(graph.unique_name("noise"), Tensor::scalar(like.dtype(), number));
    }
    Value& drawn = add("RandomUniformLike", {&like}, graph, position);
    drawn.type.dtype = DType::float32;
    drawn.producer()->attributes = {
        {"low", low}, {"high", high}, {"seed", static_cast<double>(seed_ >> 8U)}, {"dtype", DType::float32}};
    if (like.dtype() == DType::float32) return drawn;
    Value& cast = add("Cast", {&drawn}, graph, position);
    cast.type.dtype = like.dtype();
    cast.producer()->attributes = {{"to", like.dtype()}};
    return cast;
  }

  static Value& add(OpId op, const std::vector<Value*>& inputs, Graph& graph, Node* position) {
    Value& output = graph.add_node(op, inputs, position).add_output(graph.unique_name("noise"));
    output.type = inputs.front()->type;
    return output;
  }

  const Reference& reference_;
  Noise noise_;
  bool mirrored_;
  uint32_t seed_;
};

}  // namespace

FileModel perturbed(const Reference& reference, const Noise& noise) {
  CanonicalModel model = reference.imported().clone();
  Perturber(reference, noise).perturb(*model.graph);
  return export_model(model);
}

}  // namespace onnxfit::verification
