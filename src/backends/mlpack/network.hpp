#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attribute.hpp"
#include "ir/dim.hpp"

namespace onnxfit::mlpack {

/// A position in `Network::layers`.
using LayerId = size_t;

/// One layer of a DAGNetwork.
struct Layer {
  /// "mlpack::Linear", or the bare name of a layer in assets/.
  std::string type;
  std::vector<LayerId> parents;
  /// Of its output, in mlpack's order: the fastest axis first.
  Ints dims;
  /// C++ expressions for its constructor.
  Strings arguments;
  std::vector<Tensor> weights;
  /// Several parents are summed, not concatenated along their first axis.
  bool sums = false;
  /// The user's name for what it computes.
  std::string source;
};

/// An input or output, with its ONNX shape for one sample.
struct Port {
  std::string name;
  Ints shape;
};

struct Network {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// In the order in which they must be added. The first is the only source, the last the only sink.
  std::vector<Layer> layers;
};

/// The text of network.hpp.
std::string header_of(const Network& network);
/// The content of weights.bin.
Bytes weights_of(const Network& network);

// Pieces of generated C++.

/// "{1, 2}", after the name of a type if there is one.
std::string list_code(std::span<const int64_t> values, std::string_view type = {});
std::string dims_code(std::span<const int64_t> dims);
std::string number_code(float value);
std::string numbers_code(std::span<const float> values);
/// A string literal of printable ASCII, which is also safe at the end of a line comment.
std::string string_code(std::string_view text);

}  // namespace onnxfit::mlpack
