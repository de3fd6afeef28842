#include "io/plugin/old_opsets.hpp"

#include <onnx/shape_inference/implementation.h>

#include <map>
#include <stdexcept>
#include <string>
#include <utility>

// Its header brings in all of the converter's adapters.
namespace onnx::version_conversion {
ModelProto ConvertVersion(const ModelProto& model, int target_version);
}  // namespace onnx::version_conversion

namespace onnxfit::plugin {
namespace {

constexpr int unknown = -1;

/// Of every tensor that has a name.
std::map<std::string, int> ranks_in(const onnx::GraphProto& graph) {
  std::map<std::string, int> ranks;
  for (const onnx::NodeProto& node : graph.node()) {
    for (const std::string& name : node.input()) ranks[name] = unknown;
    for (const std::string& name : node.output()) ranks[name] = unknown;
  }
  for (const auto* values : {&graph.input(), &graph.output(), &graph.value_info()}) {
    for (const onnx::ValueInfoProto& value : *values) {
      const auto& type = value.type().tensor_type();
      ranks[value.name()] = type.has_shape() ? type.shape().dim_size() : unknown;
    }
  }
  for (const onnx::TensorProto& weights : graph.initializer()) ranks[weights.name()] = weights.dims_size();
  return ranks;
}

/// An old PRelu lays a vector of slopes along axis 1. The converter would leave it to broadcast along the last.
void align_slopes(onnx::GraphProto& graph) {
  std::map<std::string, int> ranks = ranks_in(graph);
  google::protobuf::RepeatedPtrField<onnx::NodeProto> nodes;
  nodes.Swap(graph.mutable_node());
  for (onnx::NodeProto& node : nodes) {
    if (node.op_type() == "PRelu" && node.domain().empty() && node.input_size() == 2) {
      const int rank = ranks.at(node.input(0));
      const int slope_rank = ranks.at(node.input(1));
      if (slope_rank == unknown || (slope_rank == 1 && rank == unknown)) {
        throw std::runtime_error("the PRelu that reads '" + node.input(0) + "' has an operand of unknown rank");
      }
      if (slope_rank == 1 && rank > 2) {
        std::string name = node.input(1) + "_by_channel";
        while (!ranks.emplace(name, rank - 1).second) name += '_';
        onnx::NodeProto& unsqueeze = *graph.add_node();
        unsqueeze.set_op_type("Unsqueeze");
        unsqueeze.add_input(node.input(1));
        unsqueeze.add_output(name);
        onnx::AttributeProto& axes = *unsqueeze.add_attribute();
        axes.set_name("axes");
        axes.set_type(onnx::AttributeProto::INTS);
        for (int axis = 1; axis < rank - 1; ++axis) axes.add_ints(axis);
        node.set_input(1, name);
      }
    }
    *graph.add_node() = std::move(node);
  }
}

}  // namespace

onnx::ModelProto convert_old_model(onnx::ModelProto model, int opset) {
  // The converter needs the shapes of all that broadcasts.
  onnx::shape_inference::InferShapes(model);
  align_slopes(*model.mutable_graph());
  return onnx::version_conversion::ConvertVersion(model, opset);
}

}  // namespace onnxfit::plugin
