#pragma once

#include <string_view>
#include <vector>

#include "io/tensor_reader.hpp"
#include "ir/model.hpp"

namespace onnxfit {

/// Builds a model's main graph and functions from their messages.
void read_graphs(std::string_view graph, const std::vector<std::string_view>& functions, TensorReader& tensors,
                 Model& model);

/// Adds an OperatorSetIdProto. Of repeated imports the last counts, as in ONNX Runtime.
void add_opset(std::string_view message, std::vector<Opset>& opsets);

}  // namespace onnxfit
