#include "support/models.hpp"

#include <cctype>
#include <random>
#include <stdexcept>

#include "base/text.hpp"
#include "io/onnx_library.hpp"
#include "ops/opsets/import.hpp"

namespace onnxfit::test {
namespace {

Tensor seeded_weights(const Value& input, std::mt19937& random) {
  const Ints dims = input.dims().value_or(Ints{});
  std::vector<double> values(static_cast<size_t>(element_count(dims)));
  std::normal_distribution<double> normal(0, 0.5);
  for (double& element : values) {
    element = is_float(input.dtype()) ? normal(random) : static_cast<double>(random() % 2);
  }
  return Tensor::from_doubles(input.dtype(), dims, values);
}

}  // namespace

FileModel written(std::string_view text) {
  std::string full(text.substr(text.find_first_not_of(" \n")));
  if (full.front() != '<') {
    full.insert(0, R"(<opset_import: ["" : 21, "ai.onnx.ml" : 3, "com.microsoft" : 1]>)");
  }
  if (full.find("ir_version") == std::string::npos) full.insert(1, "ir_version: 10, ");
  full.insert(full.find('>') + 1, " example ");
  FileModel model = libonnx::parse_text(full);

  std::mt19937 random(1);
  for (Value* input : std::vector(model.graph->inputs())) {
    if (std::isupper(static_cast<unsigned char>(input->name.front())) != 0) {
      model.graph->bind_input(*input, seeded_weights(*input, random));
    }
  }
  return model;
}

CanonicalModel imported(std::string_view text) { return import_model(written(text)); }

std::string ops(const Model& model) {
  Strings names;
  for (const Node* node : model.graph->nodes()) names.push_back(node->op.name());
  return join(names, " ");
}

Value& value(const Model& model, std::string_view name) {
  for (const Node* node : model.graph->nodes()) {
    for (const auto* values : {&node->inputs(), &node->outputs()}) {
      for (Value* candidate : *values) {
        if (candidate && candidate->name == name) return *candidate;
      }
    }
  }
  for (Value* output : model.graph->outputs()) {
    if (output->name == name) return *output;
  }
  throw std::out_of_range("no value named " + std::string(name));
}

}  // namespace onnxfit::test
