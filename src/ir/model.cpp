#include "ir/model.hpp"

#include <algorithm>

#include "ir/copy.hpp"

namespace onnxfit {

const std::string& SourceNode::display_name() const {
  if (!name.empty()) return name;
  const auto output = std::ranges::find_if(outputs, [](const std::string& text) { return !text.empty(); });
  return output == outputs.end() ? op.name() : *output;
}

int Model::opset(std::string_view domain) const {
  const auto found = std::ranges::find(opsets, domain, &Opset::domain);
  return found == opsets.end() ? 0 : found->version;
}

void Model::set_opset(std::string_view domain, int version) {
  if (std::ranges::find(opsets, domain, &Opset::domain) == opsets.end()) opsets.push_back({std::string(domain)});
  for (Opset& import : opsets) {
    if (import.domain == domain) import.version = version;
  }
}

Model Model::copy() const {
  Model whole = copy_header();
  Copier(*whole.graph).copy_graph(*graph);
  return whole;
}

Model Model::copy_header() const {
  Model header{.ir_version = ir_version,
               .opsets = opsets,
               .functions = functions,
               .extra = extra,
               .source_nodes = source_nodes,
               .declared_types = declared_types};
  header.graph->name = graph->name;
  header.graph->extra = graph->extra;
  return header;
}

Strings Model::source_names(const Node& node) const {
  Strings names;
  if (source_nodes) {
    for (const uint32_t index : node.origin.nodes) names.push_back(source_nodes->at(index).display_name());
  }
  if (names.empty()) names.push_back(node.name.empty() && node.output() ? node.output()->name : node.name);
  return names;
}

}  // namespace onnxfit
