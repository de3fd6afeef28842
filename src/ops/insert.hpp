#pragma once

#include <string>

#include "ir/graph.hpp"

// Nodes that passes add to a graph in place. Each goes before `position`, or last, and its output has its type.
namespace onnxfit {

inline Value& add_identity(Graph& graph, Value& x, std::string name, Node* position = nullptr) {
  Value& copy = graph.add_node("Identity", {&x}, position).add_output(std::move(name));
  copy.type = x.type;
  return copy;
}

/// A size of 0 keeps that of `x`.
inline Value& add_reshape(Graph& graph, Value& x, const Ints& dims, std::string name, Node* position = nullptr) {
  Value& sizes = graph.add_constant(name.empty() ? name : graph.unique_name(name + "_shape"), Tensor::vector(dims));
  Value& view = graph.add_node("Reshape", {&x, &sizes}, position).add_output(std::move(name));
  view.type = {.dtype = x.dtype(), .shape = to_shape(dims)};
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 0) (*view.type.shape)[axis] = x.type.shape.value().at(axis);
  }
  view.range = x.range;
  return view;
}

}  // namespace onnxfit
