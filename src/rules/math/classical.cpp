// The linear operators of ai.onnx.ml. Where the specification is silent, they follow ONNX Runtime.
#include "rules/math/classical.hpp"

#include <cmath>
#include <numbers>
#include <string>

#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

/// A Softmax in which scores of 0 take no part.
Expr softmax_without_zeros(Expr scores) {
  const Expr largest = reduce("ReduceMax", scores, {1}, true);
  const Expr counts = heaviside(abs(scores) - 1e-7);
  const Expr powers = exp(scores - largest) * counts;
  const Expr zeros = scores * (1 - counts) * exp(-relu(largest));
  return (powers + zeros) / reduce("ReduceSum", powers, {1}, true);
}

/// The normal distribution's quantile, by Winitzki's formula for the inverse of Erf, as in ONNX Runtime.
Expr probit(Expr probability) {
  constexpr double a = 0.147;
  const Expr x = (probability * 2) - 1;
  const Expr below = 1 - x;
  const Expr logarithm = log(below * (x + 1));
  const Expr middle = (logarithm * 0.5) + (2 / (std::numbers::pi * a));
  const Expr square = middle * middle;
  const Expr size = sqrt(sqrt(square - (logarithm * (1 / a))) - middle);
  return size * unary("Sign", x) * std::numbers::sqrt2;
}

/// One value for all features or one for each, ready to broadcast.
Expr per_feature(Expr x, Expr values) {
  if (values.size(0) == 1) return reshape(values, {});
  require(x.rank() == 1 || x.rank() == 2, "the rank must be 1 or 2");
  require(!provably_different(x.dim(-1), values.dim(0)), "there must be one value for each feature");
  return values;
}

Expr linear_scores(const Node& root, Builder& b, int64_t columns) {
  const Floats coefficients = root.floats_attr("coefficients");
  const Floats intercepts = root.floats_attr("intercepts");
  require(columns > 0 && std::ssize(coefficients) % columns == 0, "the coefficients must form a matrix");
  Exprs operands{samples(b), reshape(float_vector(b, coefficients), {columns, std::ssize(coefficients) / columns})};
  if (std::ssize(intercepts) == columns) operands.push_back(float_vector(b, intercepts));
  return b.op("Gemm", operands, {{"transB", 1}});
}

Outcome linear_classifier_via_gemm(const Node& root, Builder& b) {
  const int64_t columns = std::ssize(root.floats_attr("intercepts"));
  const Expr labels = class_labels(root, b);
  require(labels.size(0) == (columns == 1 ? 2 : columns), "there must be one label for each class");
  const Expr scores = linear_scores(root, b, columns);
  require(columns > 1 || root.string_attr("post_transform") == "NONE",
          "runtimes disagree on the post_transform of a single score");
  const Expr index = columns == 1 ? class_above(scores, 0) : best_class(scores);
  const Expr shown = post_transformed(root.string_attr("post_transform"), scores);
  return Exprs{label_at(labels, index), columns == 1 ? concat({1 - shown, shown}, 1) : shown};
}

Outcome normalizer_via_reduction(const Node& root, Builder& b) {
  const Expr x = cast(b.input(0), DType::float32);
  require(x.rank() == 1 || x.rank() == 2, "the rank must be 1 or 2");
  const std::string norm = root.string_attr("norm");
  require(norm == "MAX" || norm == "L1" || norm == "L2", "norm must be MAX, L1 or L2");
  return x / one_if_zero(reduce(norm == "MAX" ? "ReduceMax" : OpId::intern("Reduce" + norm), x, {x.rank() - 1}, true));
}

Outcome imputer_via_where(const Node& root, Builder& b) {
  const Expr x = b.input(0);
  if (x.dtype() == DType::int64) {
    const Expr replaced = b.constant(Tensor::from_ints(DType::int64, {}, Ints{root.int_attr("replaced_value_int64")}));
    return where(binary("Equal", x, replaced), per_feature(x, b.ints(root.ints_attr("imputed_value_int64s"))), x);
  }
  const double replaced = root.float_attr("replaced_value_float");
  accept(Types::float32, x);
  const Expr missing = std::isnan(replaced) ? unary("IsNaN", x) : binary("Equal", x, replaced);
  return where(missing, per_feature(x, float_vector(b, root.floats_attr("imputed_value_floats"))), x);
}

Outcome feature_vectorizer_via_concat(const Node& root, Builder& b) {
  Exprs blocks = b.inputs();
  const Ints widths = root.ints_attr("inputdimensions");
  require(widths.size() == blocks.size(), "there must be one size for each input");
  for (size_t i = 0; i < blocks.size(); ++i) {
    require(blocks[i].rank() == 2 && blocks[i].dim(1) == widths[i], "each input must be a matrix of its stated width");
    blocks[i] = cast(blocks[i], DType::float32);
  }
  return concat(blocks, 1);
}

}  // namespace

Expr float_vector(Builder& b, const Floats& values) {
  return b.constant(Tensor::from_floats({std::ssize(values)}, values));
}

Expr samples(Builder& b, DType type) {
  const Expr x = cast(b.input(0), type);
  require(x.rank() == 1 || x.rank() == 2, "the rank must be 1 or 2");
  return x.rank() == 1 ? unsqueeze(x, {0}) : x;
}

Expr post_transformed(std::string_view transform, Expr scores) {
  if (transform == "NONE") return scores;
  if (transform == "PROBIT") return probit(scores);
  require(scores.dim(1) != 1, "runtimes disagree on the post_transform of a single score");
  if (transform == "LOGISTIC") return sigmoid(scores);
  if (transform == "SOFTMAX") return unary("Softmax", scores, {{"axis", 1}});
  require(transform == "SOFTMAX_ZERO", "the post_transform must be one that ONNX defines");
  return softmax_without_zeros(scores);
}

Expr class_labels(const Node& root, Builder& b) {
  Strings names = root.strings_attr("classlabels_strings");
  if (names.empty()) return b.ints(root.ints_attr("classlabels_ints", root.ints_attr("classlabels_int64s")));
  const int64_t count = std::ssize(names);
  return b.constant(Tensor::from_strings({count}, std::move(names)));
}

Expr label_at(Expr labels, Expr index) {
  const bool are_indices = labels.dtype() == DType::int64 && labels.ints() == iota(0, labels.size(0));
  return are_indices ? index : labels.builder().op("Gather", {labels, index});
}

Expr best_class(Expr scores) { return unary("ArgMax", scores, {{"axis", 1}, {"keepdims", 0}}); }

Expr class_above(Expr score, double threshold) {
  return indicator(binary("Greater", squeeze(score, {1}), threshold), DType::int64);
}

void add_classical_rules(Rules& rules) {
  rules.push_back({
      .name = "linear-classifier-via-gemm",
      .roots = "ai.onnx.ml:LinearClassifier",
      .identity = "The scores are a Gemm, and the label is the class at their ArgMax",
      .fires = {R"((float[N,2] x) => (c, y) { c, y = ai.onnx.ml.LinearClassifier<
                   coefficients = [1.0, -2.0, 0.5, 0.3, -1.0, 1.5], intercepts = [0.1, 0.2, -0.3],
                   classlabels_ints = [7, 3, 5], post_transform = "SOFTMAX">(x) })",
                R"((float[N,2] x) => (c, y) { c, y = ai.onnx.ml.LinearClassifier<
                   coefficients = [1.0, -2.0, -1.0, 2.0], intercepts = [0.1, -0.1],
                   classlabels_strings = ["no", "yes"], post_transform = "LOGISTIC">(x) })",
                R"((float[N,2] x) => (c, y) { c, y = ai.onnx.ml.LinearClassifier<
                   coefficients = [1.0, -2.0], intercepts = [0.1], classlabels_ints = [0, 1]>(x) })"},
      .build = linear_classifier_via_gemm,
  });
  rules.push_back({
      .name = "linear-regressor-via-gemm",
      .roots = "ai.onnx.ml:LinearRegressor",
      .identity = "LinearRegressor is a Gemm",
      .fires = {R"((float[N,2] x) => (y) { y = ai.onnx.ml.LinearRegressor<
                   coefficients = [1.0, -2.0, 0.5, 0.3], intercepts = [0.1, 0.2], targets = 2>(x) })"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        return post_transformed(n.string_attr("post_transform"), linear_scores(n, b, n.int_attr("targets")));
      },
  });
  rules.push_back({
      .name = "scaler-via-arithmetic",
      .roots = "ai.onnx.ml:Scaler",
      .identity = "Scaler(x) = (x - offset) scale",
      .fires = {R"((float[N,2] x) => (y) { y = ai.onnx.ml.Scaler<offset = [0.5, -1.0], scale = [2.0, 3.0]>(x) })",
                R"((int64[N,2] x) => (y) { y = ai.onnx.ml.Scaler<offset = [0.5], scale = [2.0]>(x) })"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Expr x = is_float(b.input(0).dtype()) ? b.input(0) : cast(b.input(0), DType::float32);
        const auto values = [&](std::string_view key) {
          require(n.has_attr(key), "it must have an offset and a scale");
          return per_feature(x, cast(float_vector(b, n.floats_attr(key)), x.dtype()));
        };
        const Expr centred = x - values("offset");
        return cast(centred * values("scale"), DType::float32);
      },
  });
  rules.push_back({
      .name = "normalizer-via-reduction",
      .roots = "ai.onnx.ml:Normalizer",
      .identity = "Normalizer(x) = x over each row's maximum or norm, unless that is 0",
      .fires = {R"((float[N,4] x) => (y) { y = ai.onnx.ml.Normalizer<norm = "MAX">(x) })",
                R"((float[N,4] x) => (y) { y = ai.onnx.ml.Normalizer<norm = "L1">(x) })",
                R"((int64[4] x) => (y) { y = ai.onnx.ml.Normalizer<norm = "L2">(x) })"},
      .build = normalizer_via_reduction,
  });
  rules.push_back({
      .name = "binarizer-via-comparison",
      .roots = "ai.onnx.ml:Binarizer",
      .accuracy = Accuracy::exact,
      .identity = "Binarizer(x) = [x > threshold]",
      .fires = {R"((float[N,4] x) => (y) { y = ai.onnx.ml.Binarizer<threshold = 0.3>(x) })"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        const Expr x = accept(Types::floats, b.input(0));
        return indicator(binary("Greater", x, n.float_attr("threshold")), x.dtype());
      },
  });
  rules.push_back({
      .name = "imputer-via-where",
      .roots = "ai.onnx.ml:Imputer",
      .accuracy = Accuracy::exact,
      .identity = "Imputer(x) = Where(x is the replaced value, imputed values, x)",
      .fires = {R"((float[N,2] x) => (y) { r = Sqrt(x)
                   y = ai.onnx.ml.Imputer<imputed_value_floats = [4.0, 5.0], replaced_value_float = nan>(r) })",
                R"((int64[N,2] x) => (y) {
                   y = ai.onnx.ml.Imputer<imputed_value_int64s = [9], replaced_value_int64 = 1>(x) })"},
      .build = imputer_via_where,
  });
  rules.push_back({
      .name = "feature-extractor-via-gather",
      .roots = "ai.onnx.ml:ArrayFeatureExtractor",
      .accuracy = Accuracy::exact,
      .identity = "ArrayFeatureExtractor(x, i) = Gather on the last axis",
      .fires = {R"((float[N,4] x) => (y) <int64[2] i = {3, 0}> { y = ai.onnx.ml.ArrayFeatureExtractor(x, i) })",
                R"((float[4] x) => (y) <int64[2,1] i = {3, 0}> { y = ai.onnx.ml.ArrayFeatureExtractor(x, i) })"},
      .build = [](const Node&, Builder& b) -> Outcome {
        const Expr x = b.input(0).rank() == 1 ? unsqueeze(b.input(0), {0}) : b.input(0);
        return b.op("Gather", {x, reshape(b.input(1), {product(b.input(1).shape())})}, {{"axis", x.rank() - 1}});
      },
  });
  rules.push_back({
      .name = "one-hot-encoder-via-equal",
      .roots = "ai.onnx.ml:OneHotEncoder",
      .accuracy = Accuracy::exact,
      .identity = "OneHotEncoder(x) = [x = category], for numbers, with zeros for an unknown category",
      .fires = {R"((int64[N,2] x) => (y) { y = ai.onnx.ml.OneHotEncoder<cats_int64s = [1, 0, 4]>(x) })"},
      .declines = {R"((int64[2] x) => (y) { y = ai.onnx.ml.OneHotEncoder<cats_int64s = [1, 0], zeros = 0>(x) })"},
      .build = [](const Node& n, Builder& b) -> Outcome {
        require(n.int_attr("zeros") != 0, "an unknown category must give zeros");
        const Expr x = cast(accept(Types::numbers, b.input(0)), DType::int64);
        return indicator(binary("Equal", unsqueeze(x, {x.rank()}), b.ints(n.ints_attr("cats_int64s"))), DType::float32);
      },
  });
  rules.push_back({
      .name = "feature-vectorizer-via-concat",
      .roots = "ai.onnx.ml:FeatureVectorizer",
      .accuracy = Accuracy::exact,
      .identity = "FeatureVectorizer is a Concat of its matrices as float32",
      .fires = {R"((float[N,2] a, float[N,3] b) => (y) {
                   y = ai.onnx.ml.FeatureVectorizer<inputdimensions = [2, 3]>(a, b) })"},
      .build = feature_vectorizer_via_concat,
  });
}

}  // namespace onnxfit::math
