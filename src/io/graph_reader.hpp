#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "io/tensor_reader.hpp"
#include "ir/model.hpp"

namespace onnxfit {

/// Builds the graphs and functions of one file from their messages.
class GraphReader {
 public:
  explicit GraphReader(TensorReader& tensors) : tensors_(tensors) {}

  void read_main_graph(std::string_view message, Graph& graph);
  Function read_function(std::string_view message);

 private:
  using Messages = std::vector<std::string_view>;

  /// The names of one graph. They point into the file.
  struct Scope {
    struct Definition {
      Value* value;
      /// The producer's place in the file, from 1; 0 for inputs and constants.
      size_t position;
    };

    Graph& graph;
    Scope* outer = nullptr;
    int depth = 0;
    /// The place of the node whose operands are being looked up.
    size_t position = 0;
    std::unordered_map<std::string_view, Definition> values;

    void define(std::string_view name, Value& value, size_t at);
    [[nodiscard]] Value* own(std::string_view name) const;
  };

  void read_graph(std::string_view message, Scope& scope);
  void add_constant(TensorReader::Initializer initializer, Scope& scope);
  void read_nodes(const Messages& messages, Scope& scope);
  Node& declare_node(std::string_view message, Scope& scope, size_t position);
  void connect_node(std::string_view message, Node& node, Scope& scope);
  void add_attribute(std::string_view message, Node& node, Scope& scope);
  AttributeValue attribute_value(std::string_view message);
  void add_output(std::string_view name, Scope& scope);
  Value* look_up(std::string_view name, const Scope& scope);

  TensorReader& tensors_;
  size_t node_count_ = 0;
  bool unsorted_ = false;
};

/// Adds an OperatorSetIdProto. Of repeated imports the last counts, as in ONNX Runtime.
void add_opset(std::string_view message, std::vector<Opset>& opsets);

}  // namespace onnxfit
