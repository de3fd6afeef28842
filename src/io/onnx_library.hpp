#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/model.hpp"

/// The rare services that need libonnx itself. It is loaded on first use, through a small plugin.
namespace onnxfit::libonnx {

/// Parses ONNX's text format into a model as written. Throws `Error`.
FileModel parse_text(std::string_view text);

/// ONNX's own inference for one node in canonical form, from its operands' types and small known
/// values: one type per output slot. Sizes that it cannot derive are `Dim::unknown()`, and
/// symbolic sizes that it copies come back unchanged. Throws `Error` if the node is invalid.
std::vector<Type> infer_types(const Node& node);

/// The standard's definition of a canonical node, specialised to its attributes and input types.
/// Absent if it has none.
std::optional<Function> function_body(const Node& node);

/// ONNX's checker with full shape inference, for a model as written. Throws `Error`.
void check(const FileModel& model);

/// ONNX's version converter, for models older than `oldest_opset`. Throws `Error`.
FileModel convert_version(const FileModel& model, int opset);

}  // namespace onnxfit::libonnx
