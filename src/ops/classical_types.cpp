// The operators of ai.onnx.ml whose shapes libonnx does not infer.
#include "ops/classical_types.hpp"

#include <algorithm>

namespace onnxfit {
namespace {

/// A vector of features is one sample.
Dim sample_count(const Node& node) {
  const std::optional<Shape>& shape = node.input(0)->type.shape;
  if (!shape || shape->empty()) return Dim::unknown();
  return shape->size() == 1 ? Dim(1) : shape->front();
}

void infer_scores(Node& node, const Dim& columns) {
  set_output(node, 0, DType::float32, Shape{sample_count(node), columns});
}

void infer_classifier(Node& node, const Dim& columns) {
  const DType label = node.strings_attr("classlabels_strings").empty() ? DType::int64 : DType::string;
  const Dim samples = sample_count(node);
  set_output(node, 0, label, Shape{samples});
  set_output(node, 1, DType::float32, Shape{samples, columns});
}

void infer_linear_classifier(Node& node) {
  const int64_t rows = std::ssize(node.floats_attr("intercepts"));
  const size_t labels =
      std::max(node.ints_attr("classlabels_ints").size(), node.strings_attr("classlabels_strings").size());
  // One row of coefficients can score two classes.
  infer_classifier(node, rows == 0 ? Dim::unknown() : Dim(rows == 1 && labels == 2 ? 2 : rows));
}

/// Without probabilities, support vectors give one score for each pair of classes, and its opposite if there is one
/// pair.
void infer_svm_classifier(Node& node) {
  const int64_t classes =
      std::max(std::ssize(node.ints_attr("classlabels_ints")), std::ssize(node.strings_attr("classlabels_strings")));
  const bool has_vectors = std::ranges::any_of(node.ints_attr("vectors_per_class"), [](int64_t n) { return n > 0; });
  const bool scores_pairs = has_vectors && node.floats_attr("prob_a").empty();
  infer_classifier(node, scores_pairs ? std::max<int64_t>(classes * (classes - 1) / 2, 2) : classes);
}

void infer_feature_extractor(Node& node) {
  std::optional<Shape> shape = node.input(0)->type.shape;
  if (!shape || shape->empty()) return set_output(node, std::nullopt);
  const std::optional<Shape>& indices = node.input(1)->type.shape;
  shape->back() = indices ? product(*indices) : Dim::unknown();
  if (shape->size() == 1) shape->insert(shape->begin(), 1);
  set_output(node, std::move(shape));
}

void infer_feature_vectorizer(Node& node) {
  Dim width = 0;
  for (const int64_t part : node.ints_attr("inputdimensions")) width = width + part;
  infer_scores(node, width);
}

}  // namespace

void add_classical_types(TypeRules& rules) {
  rules.add("ai.onnx.ml:Scaler ai.onnx.ml:Normalizer",
            [](Node& node) { set_output(node, 0, DType::float32, node.input(0)->type.shape); });
  rules.add("ai.onnx.ml:Imputer ai.onnx.ml:Binarizer", [](Node& node) { set_output(node, node.input(0)->type.shape); });
  rules.add("ai.onnx.ml:LinearRegressor", [](Node& node) { infer_scores(node, node.int_attr("targets")); });
  rules.add("ai.onnx.ml:SVMRegressor", [](Node& node) { infer_scores(node, 1); });
  rules.add("ai.onnx.ml:LinearClassifier", infer_linear_classifier);
  rules.add("ai.onnx.ml:SVMClassifier", infer_svm_classifier);
  rules.add("ai.onnx.ml:ArrayFeatureExtractor", infer_feature_extractor);
  rules.add("ai.onnx.ml:FeatureVectorizer", infer_feature_vectorizer);
}

}  // namespace onnxfit
