#include <algorithm>
#include <limits>

#include "backends/mlpack/converters.hpp"

namespace onnxfit::mlpack {
namespace {

/// One of mlpack's own layers that keeps its input's dimensions.
LayerId activation(NetworkBuilder& net, const Value& x, const std::string& type, Strings arguments = {}) {
  const LayerId parent = net.read(x);
  return net.add({"mlpack::" + type, {parent}, net.dims(parent), std::move(arguments)});
}

LayerId convert_activation(const Node& node, NetworkBuilder& net) {
  const std::map<OpId, std::string> types = {{OpId("Relu"), "ReLU"},
                                             {OpId("Sigmoid"), "Sigmoid"},
                                             {OpId("Tanh"), "TanH"},
                                             {OpId("Softplus"), "SoftPlus"},
                                             {OpId("HardSwish"), "HardSwish"},
                                             {OpId("LeakyRelu"), "LeakyReLU"},
                                             {OpId("Elu"), "ELU"}};
  Strings arguments;
  if (node.is_any("LeakyRelu Elu")) arguments.push_back(number_code(static_cast<float>(node.float_attr("alpha"))));
  return activation(net, *node.input(0), types.at(node.op), arguments);
}

LayerId convert_clip(const Node& node, NetworkBuilder& net) {
  const auto bound = [&](size_t slot, float absent) {
    return node.input(slot) != nullptr ? node.constant_input(slot)->floats().at(0) : absent;
  };
  const float high = bound(2, std::numeric_limits<float>::max());
  const float low = std::min(bound(1, std::numeric_limits<float>::lowest()), high);
  return activation(net, *node.input(0), "HardTanH", {number_code(high), number_code(low)});
}

LayerId convert_function(const Node& node, NetworkBuilder& net) {
  const LayerId parent = net.read(*node.input(0));
  return net.add_own("Pointwise", {parent}, net.dims(parent), {"Function::" + node.op.name()});
}

LayerId convert_gelu(const Node& node, NetworkBuilder& net) {
  if (node.string_attr("approximate") == "tanh") return activation(net, *node.input(0), "GELU");
  return convert_function(node, net);
}

LayerId convert_softmax(const Node& node, NetworkBuilder& net) {
  const Value& x = *node.input(0);
  const Ints shape = net.shape(x);
  const int64_t axis = normal_axis(node.int_attr("axis"), std::ssize(shape));
  const bool logarithm = node.op == "LogSoftmax";
  if (!logarithm && shape[axis] == element_count(shape)) return activation(net, x, "Softmax");
  return net.add_own(
      "AxisSoftmax", {net.read(x)}, layout(shape),
      {std::to_string(shape[axis]), std::to_string(row_major(shape).strides[axis]), logarithm ? "true" : "false"});
}

/// A single number is taken for part of a formula, and any other constant for weights to train.
LayerId convert_arithmetic(const Node& node, NetworkBuilder& net) {
  std::vector<LayerId> parents;
  std::vector<Tensor> weights;
  const auto operand = [&](const Value& value) {
    const std::string dims = list_code(layout(net.shape(value)));
    const Tensor* constant = value.constant();
    if (constant == nullptr) {
      parents.push_back(net.read(value));
      return "Input(" + dims + ")";
    }
    if (constant->size() == 1) return "Fixed({1}, " + numbers_code(constant->floats()) + ")";
    weights.push_back(*constant);
    return "Weights(" + dims + ")";
  };
  const Strings arguments{operand(*node.input(0)), "Op::" + node.op.name(), operand(*node.input(1))};
  return net.add_own("Elementwise", {net.chain(parents)}, layout(net.shape(*node.output())), arguments, weights);
}

LayerId convert_add(const Node& node, NetworkBuilder& net) {
  const Value& a = *node.input(0);
  const Value& b = *node.input(1);
  if (a.constant() || b.constant() || net.shape(a) != net.shape(b)) return convert_arithmetic(node, net);
  return net.sum({net.read(a), net.read(b)});
}

/// x * Sigmoid(x) is one layer, and a general product takes seven times its memory.
LayerId convert_mul(const Node& node, NetworkBuilder& net) {
  for (const size_t side : {0, 1}) {
    const Node* gate = node.input(1 - side)->produced_by("Sigmoid");
    if (gate && gate->input(0) == node.input(side)) return activation(net, *node.input(side), "Swish");
  }
  return convert_arithmetic(node, net);
}

}  // namespace

void add_math_converters(Converters& converters) {
  converters.insert(converters.end(), {{"Relu Sigmoid Tanh Softplus HardSwish LeakyRelu Elu", convert_activation},
                                       {"Clip", convert_clip},
                                       {"Abs Cos Erf Exp Log Sin Sqrt", convert_function},
                                       {"Gelu", convert_gelu},
                                       {"Softmax LogSoftmax", convert_softmax},
                                       {"Add", convert_add},
                                       {"Mul", convert_mul},
                                       {"Sub Div Pow Max Min PRelu", convert_arithmetic}});
}

}  // namespace onnxfit::mlpack
