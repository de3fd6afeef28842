#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "backends/mlpack/network.hpp"
#include "ir/graph.hpp"
#include "ops/strided.hpp"

namespace onnxfit::mlpack {

/// An ONNX shape in mlpack's order, without a leading axis of size 1. The bytes are the same.
Ints layout(const Ints& shape);
/// As `Backend::output_fault`.
std::string output_fault(const Graph& graph, const Value& output);

/// Owns the layers and their connections, and knows which layer holds each ONNX value. That layer's
/// dimensions may be any with the right number of elements, so a view costs nothing until a layer
/// that cares reads it.
class NetworkBuilder {
 public:
  /// Starts with the one source layer, which holds all the graph's inputs.
  explicit NetworkBuilder(const Graph& graph);

  /// The value's ONNX shape for one sample: the batch axis is there, with size 1.
  [[nodiscard]] Ints shape(const Value& value) const;
  [[nodiscard]] Ints dims(LayerId id) const { return network_.layers[id].dims; }

  /// The layer that holds a value. A constant becomes a layer of trainable weights.
  LayerId read(const Value& value);
  /// The same, with exactly these dimensions.
  LayerId read(const Value& value, const Ints& dims) { return reshape(read(value), dims); }
  void bind(const Value& value, LayerId id) { holders_[&value] = id; }
  /// Names the layers that are added from now on.
  void set_source(std::string name) { source_ = std::move(name); }

  LayerId add(Layer layer);
  /// A layer from assets/, whose first argument is always its dimensions.
  LayerId add_own(std::string type, std::vector<LayerId> parents, const Ints& dims, Strings arguments = {},
                  std::vector<Tensor> weights = {});
  LayerId reshape(LayerId id, const Ints& dims);
  /// All elements of one layer after those of another. A layer that reads its input in the backward
  /// pass must come after such a join, not be one: in DAGNetwork 4.7 the inputs of joins overlap.
  LayerId chain(std::vector<LayerId> parts);
  /// Of layers with equally many elements.
  LayerId sum(std::vector<LayerId> terms);
  /// Multiplies an array of an ONNX shape by fixed factors along one axis.
  LayerId scale(LayerId id, const Ints& shape, int64_t axis, const Floats& factors);
  /// The elements of `id` that `from` addresses, in the ONNX shape `result`.
  LayerId strided(LayerId id, const Ints& result, const Strides& from);
  /// Shifts an array of ONNX shape `from` by `before` within one of shape `result`.
  LayerId pad(LayerId id, const Ints& from, const Ints& result, const Ints& before, float fill);

  /// Ends with the one sink layer, which holds all the graph's outputs, and drops unused layers.
  Network finish(const Graph& graph) &&;

 private:
  void split_inputs(const std::vector<const Value*>& inputs);

  Network network_;
  /// The size of axis 0 that all inputs share, if it is static; else 1.
  int64_t batch_ = 1;
  std::string source_;
  std::unordered_map<const Value*, LayerId> holders_;
  std::map<std::pair<LayerId, Ints>, LayerId> reshaped_;
};

}  // namespace onnxfit::mlpack
