// The operators of ai.onnx.ml, with the shapes that ONNX Runtime gives them, and those for text.
#include "ops/families/family.hpp"

namespace onnxfit::families {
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

/// libonnx refuses a dynamic number of rows.
void infer_string_normalizer(Node& node) {
  const Shape* shape = shape_of_rank(node.input(0), 1, 2);
  if (!shape) return set_output(node, std::nullopt);
  set_output(node, shape->size() == 1 ? unknown_shape(1) : Shape{1, Dim::unknown()});
}

/// For each sample, one for each coefficient, element of a support vector and node of a tree.
double estimator_work(const Node& node) {
  const size_t count = node.floats_attr("coefficients").size() + node.floats_attr("support_vectors").size() +
                       node.ints_attr("nodes_featureids").size();
  return elements(node.input(0)) / size_at(node.input(0), -1) * static_cast<double>(count);
}

}  // namespace

void add_classical(OpTable& ops) {
  using enum Trait;
  // clang-format off
  ops.add({.traits = estimator, .multiply_adds = estimator_work}, {
    {.ops = "ai.onnx.ml:LinearClassifier", .type = infer_linear_classifier, .special_values = of_layer},
    {.ops = "ai.onnx.ml:LinearRegressor", .type = [](Node& n) { infer_scores(n, n.int_attr("targets")); },
     .special_values = of_layer},
    {.ops = "ai.onnx.ml:SVMClassifier", .type = infer_svm_classifier},
    {.ops = "ai.onnx.ml:SVMRegressor", .type = [](Node& n) { infer_scores(n, 1); }},
    {.ops = "ai.onnx.ml:TreeEnsemble ai.onnx.ml:TreeEnsembleClassifier ai.onnx.ml:TreeEnsembleRegressor"},
  });
  ops.add({.special_values = defined_everywhere}, {
    {.ops = "ai.onnx.ml:Normalizer ai.onnx.ml:Scaler",
     .type = [](Node& n) { set_output(n, 0, DType::float32, n.input(0)->type.shape); }},
    {.ops = "ai.onnx.ml:Binarizer ai.onnx.ml:Imputer", .type = same_type},
    {.ops = "ai.onnx.ml:ArrayFeatureExtractor", .type = infer_feature_extractor},
    {.ops = "ai.onnx.ml:FeatureVectorizer", .type = infer_feature_vectorizer},
    {.ops = "ai.onnx.ml:OneHotEncoder"},
  });
  ops.add({}, {
    {.ops = "ai.onnx.ml:CastMap ai.onnx.ml:CategoryMapper ai.onnx.ml:DictVectorizer ai.onnx.ml:LabelEncoder "
            "ai.onnx.ml:ZipMap StringSplit TfIdfVectorizer"},
    {.ops = "StringNormalizer", .type = infer_string_normalizer},
  });
  // clang-format on
}

}  // namespace onnxfit::families
