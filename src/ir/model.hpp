#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

struct Opset {
  /// Empty for the default domain, which files also spell "ai.onnx".
  std::string domain;
  int version = 0;
};

/// A model-local function. Nodes of its body may hold `AttributeReference`s.
struct Function {
  OpId op;
  std::string overload;
  Strings attribute_names;
  Attributes attribute_defaults;
  std::vector<Opset> opsets;
  std::shared_ptr<const Graph> body;
  /// FunctionProto fields that onnxfit only passes through.
  std::string extra;
};

/// A node of the user's file, for messages and for `Origin`.
struct SourceNode {
  std::string name;
  OpId op;
  Strings outputs;

  /// The node's name, or its first output's if it has none.
  [[nodiscard]] const std::string& display_name() const;
};

/// What a `FileModel` and a `CanonicalModel` have in common.
struct Model {
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  int64_t ir_version = 0;
  std::vector<Opset> opsets;
  std::vector<Function> functions;
  /// ModelProto fields that onnxfit only passes through: producer, metadata and so on.
  std::string extra;
  /// Filled by import, in the order of `Graph::all_nodes()` on the model as written.
  std::shared_ptr<const std::vector<SourceNode>> source_nodes;
  /// Filled by import: the file's own types for its inputs and outputs, which keep their size names.
  std::shared_ptr<const std::vector<std::pair<std::string, Type>>> declared_types;

  /// The version imported for a domain, or 0.
  [[nodiscard]] int opset(std::string_view domain = {}) const;
  void set_opset(std::string_view domain, int version);

  /// A deep copy that shares the weights.
  [[nodiscard]] Model copy() const;
  /// The same with an empty graph.
  [[nodiscard]] Model copy_header() const;

  /// The names of the user's nodes that `node` stands for; its own if it stands for none.
  [[nodiscard]] Strings source_names(const Node& node) const;
};

/// A model as a file has it: each node has the signature of the model's opset. Only these can be written or run.
struct FileModel : Model {
  [[nodiscard]] FileModel clone() const { return {copy()}; }
};

/// A model after `import_model`: every standard node has its operator's newest signature, whatever `opsets` says.
struct CanonicalModel : Model {
  [[nodiscard]] CanonicalModel clone() const { return {copy()}; }
};

}  // namespace onnxfit
