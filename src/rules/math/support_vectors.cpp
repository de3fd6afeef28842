// Support vector machines. Where the specification is silent, they follow ONNX Runtime.
#include <algorithm>
#include <cmath>
#include <string>

#include "rules/math/classical.hpp"
#include "rules/math/common.hpp"

namespace onnxfit::math {
namespace {

/// |x|^2 - 2 x s + |s|^2 cancels near s, and the kernel is off by a rounding of gamma |s|^2.
constexpr double most_cancelled = 64;
/// Exp of minus this is 0 in float32.
constexpr double vanishing_exponent = 110;
constexpr int64_t most_differences = int64_t{1} << 28U;
constexpr int64_t most_classes = 256;

/// Exp(-gamma |x - s|^2) as [samples, vectors].
using RadialKernel = Expr (*)(Expr x, Expr vectors, double gamma);

Expr radial_by_product(Expr x, Expr vectors, double gamma) {
  require(gamma > 0, "gamma must be positive");
  // Distances are the same from any origin, and the vectors' mean keeps the terms small.
  const int64_t count = vectors.size(0);
  const int64_t width = vectors.size(1);
  std::vector<double> elements = vectors.doubles();
  std::vector<double> sums(width);
  for (int64_t i = 0; i < count * width; ++i) sums[i % width] += elements[i];
  Floats mean;
  for (const double sum : sums) mean.push_back(static_cast<float>(sum / static_cast<double>(count)));
  std::vector<double> squares(count);
  for (int64_t i = 0; i < count * width; ++i) {
    const double centred = elements[i] - mean[i % width];
    squares[i / width] += gamma * centred * centred;
    elements[i] = 2 * gamma * centred;
  }
  require(std::ranges::all_of(squares, [](double square) { return square <= most_cancelled; }),
          "the support vectors lie so far apart that a product would lose their distances");

  // Beyond this reach every kernel is 0, and an infinite feature would make NaN in the product.
  const double reach = (std::sqrt(std::ranges::max(squares)) + std::sqrt(vanishing_exponent)) / std::sqrt(gamma);
  Builder& b = x.builder();
  const Expr near = clip(x - float_vector(b, mean), -reach, reach);
  const Expr products = matmul(near, transposed(b.constant(DType::float32, {count, width}, elements)));
  const Expr shifted = products - b.constant(DType::float32, {count}, squares);
  return exp(shifted - (reduce("ReduceSum", near * near, {1}, true) * gamma));
}

Expr radial_by_differences(Expr x, Expr vectors, double gamma) {
  require(!x.dim(0).is_static() || x.size(0) <= most_differences / vectors.tensor().size(),
          "it would hold more than 2^28 differences");
  const Expr differences = unsqueeze(x, {1}) - vectors;
  return exp(reduce("ReduceSum", differences * differences, {2}, false) * -gamma);
}

/// An attribute as a constant with so many rows.
Expr matrix_attr(const Node& root, Builder& b, std::string_view name, int64_t rows) {
  const Floats elements = root.floats_attr(name);
  require(rows > 0 && !elements.empty() && std::ssize(elements) % rows == 0, fmt::format("{} must be a matrix", name));
  return reshape(float_vector(b, elements), {rows, std::ssize(elements) / rows});
}

Expr samples_for(Expr vectors) {
  const Expr x = samples(vectors.builder());
  require(!provably_different(x.dim(1), vectors.dim(1)), "there must be one coefficient for each feature");
  return x;
}

Expr first_rho(const Node& root, Builder& b, int64_t count) {
  Floats rho = root.floats_attr("rho");
  require(std::ssize(rho) >= count, "rho must have one value for each decision");
  rho.resize(count);
  return float_vector(b, rho);
}

/// Without support vectors, the coefficients are a row of weights for each score.
Expr linear_kernel_scores(const Node& root, Builder& b, int64_t scores) {
  const Expr weights = matrix_attr(root, b, "coefficients", scores);
  return matmul(samples_for(weights), transposed(weights)) + first_rho(root, b, 1);
}

/// The kernel of each sample and support vector, times `weights`, which is [vectors, decisions], plus rho.
Expr decisions(const Node& root, Expr weights, RadialKernel radial) {
  Builder& b = weights.builder();
  const Expr vectors = matrix_attr(root, b, "support_vectors", weights.size(0));
  const Expr x = samples_for(vectors);
  const Expr rho = first_rho(root, b, weights.size(1));
  const std::string kernel = root.string_attr("kernel_type");
  if (kernel == "LINEAR") return matmul(x, matmul(transposed(vectors), weights)) + rho;
  const Floats parameters = root.floats_attr("kernel_params");
  require(parameters.size() == 3, "kernel_params must list gamma, coef0 and the degree");
  if (kernel == "RBF") return matmul(radial(x, vectors, parameters[0]), weights) + rho;
  require(kernel == "POLY" || kernel == "SIGMOID", "the kernel must be one that ONNX defines");
  const Expr products = matmul(x, transposed(vectors) * parameters[0]) + parameters[1];
  return matmul(kernel == "POLY" ? binary("Pow", products, parameters[2]) : tanh(products), weights) + rho;
}

Outcome regression(const Node& root, Builder& b, RadialKernel radial) {
  require(root.string_attr("post_transform") == "NONE", "runtimes disagree on the post_transform of a single score");
  const int64_t count = root.int_attr("n_supports");
  const Expr weights = matrix_attr(root, b, "coefficients", std::max<int64_t>(count, 1));
  require(count <= 0 || weights.size(1) == 1, "there must be one coefficient for each support vector");
  const Expr score = count > 0 ? decisions(root, weights, radial) : linear_kernel_scores(root, b, 1);
  if (root.int_attr("one_class") == 0) return score;
  return where(binary("Greater", score, 0), scalar_like(score, 1), scalar_like(score, -1));
}

/// Each pair of classes i < j has a decision, which votes for i if it is positive and for j otherwise.
struct Pairs {
  /// [vectors, pairs]
  Expr weights;
  /// [pairs, classes]: what a positive decision changes in the votes, which start at 0, 1, 2, ...
  Expr swings;
};

Pairs pairs_of(const Node& root, Builder& b, const Ints& vectors_per_class) {
  const int64_t classes = std::ssize(vectors_per_class);
  const Expr coefficients = matrix_attr(root, b, "coefficients", classes - 1);
  const int64_t count = coefficients.size(1);
  const int64_t pairs = classes * (classes - 1) / 2;
  require(classes <= most_classes && count * pairs <= most_table_elements, "there are too many classes");
  Ints starts{0};
  for (const int64_t own : vectors_per_class) starts.push_back(starts.back() + std::clamp<int64_t>(own, -1, count + 1));
  require(std::ranges::is_sorted(starts) && starts.back() == count, "each support vector must have its coefficients");

  // A vector has one coefficient against each other class, in their order.
  const std::vector<double> given = coefficients.doubles();
  std::vector<double> weights(count * pairs);
  std::vector<double> swings(pairs * classes);
  for (int64_t i = 0, pair = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j, ++pair) {
      for (int64_t v = starts[i]; v < starts[i + 1]; ++v) weights[(v * pairs) + pair] = given[((j - 1) * count) + v];
      for (int64_t v = starts[j]; v < starts[j + 1]; ++v) weights[(v * pairs) + pair] = given[(i * count) + v];
      swings[(pair * classes) + i] = 1;
      swings[(pair * classes) + j] = -1;
    }
  }
  return {b.constant(DType::float32, {count, pairs}, weights), b.constant(DType::float32, {pairs, classes}, swings)};
}

Outcome classification(const Node& root, Builder& b, RadialKernel radial) {
  const Expr labels = class_labels(root, b);
  const int64_t classes = labels.size(0);
  const std::string transform = root.string_attr("post_transform");
  const Ints vectors_per_class = root.ints_attr("vectors_per_class");
  if (all_equal(vectors_per_class, 0)) {
    require(classes > 2, "runtimes disagree on two classes without support vectors");
    const Expr scores = linear_kernel_scores(root, b, classes);
    return Exprs{label_at(labels, best_class(scores)), post_transformed(transform, scores)};
  }
  require(std::ssize(vectors_per_class) == classes, "there must be one label for each class");
  require(root.floats_attr("prob_a").empty() || !root.is_output_used(1),
          "its probabilities come from an iteration whose length depends on the data");
  const Pairs pairs = pairs_of(root, b, vectors_per_class);
  const Expr scores = decisions(root, pairs.weights, radial);
  const Expr wins = indicator(binary("Greater", scores, 0), DType::float32);
  const Expr votes = matmul(wins, pairs.swings) + positions(b, DType::float32, classes);
  const Expr label = label_at(labels, best_class(votes));
  if (!root.is_output_used(1)) return label;
  require(classes > 2 || transform == "NONE", "runtimes disagree on the post_transform of a single score");
  return Exprs{label, classes > 2 ? post_transformed(transform, scores) : concat({-scores, scores}, 1)};
}

Outcome machine_with(const Node& root, Builder& b, RadialKernel radial) {
  return root.op.name().ends_with("Classifier") ? classification(root, b, radial) : regression(root, b, radial);
}

}  // namespace

void add_support_vector_rules(Rules& rules) {
  constexpr OpSet machines = "ai.onnx.ml:SVMClassifier ai.onnx.ml:SVMRegressor";
  constexpr std::string_view radial_classifier = R"((float[N,2] x) => (c, y) { c, y = ai.onnx.ml.SVMClassifier<
      kernel_type = "RBF", kernel_params = [0.4, 0.0, 3.0], vectors_per_class = [1, 2, 1], rho = [0.1, -0.2, 0.05],
      support_vectors = [0.5, 0.1, -1.0, 0.0, 0.7, 1.3, -0.8, -1.2], classlabels_ints = [4, 2, 9],
      coefficients = [1.0, -0.6, -0.4, -0.9, 0.9, 0.3, 0.5, -0.8]>(x) })";
  constexpr std::string_view far_apart = R"((float[N,2] x) => (y) { y = ai.onnx.ml.SVMRegressor<
      kernel_type = "RBF", kernel_params = [0.3, 0.0, 3.0], n_supports = 2, rho = [0.2], coefficients = [1.0, -0.6],
      support_vectors = [0.5, 0.1, 9000.0, 0.0]>(x) })";
  constexpr std::string_view linear = R"((int64[N,2] nx) => (c, y) { c, y = ai.onnx.ml.SVMClassifier<
      kernel_type = "LINEAR", kernel_params = [0.0, 0.0, 0.0], vectors_per_class = [1, 1], rho = [0.13],
      support_vectors = [0.5, 0.1, -1.0, 0.7], coefficients = [0.6, -0.6], classlabels_strings = ["a", "b"]>(nx) })";
  rules.push_back({
      .name = "svm-via-matmul",
      .roots = machines,
      .identity = "The kernels come from one product with the support vectors, as |x - s|^2 = |x|^2 - 2 x s + |s|^2, "
                  "and the decisions from another",
      .fires = {radial_classifier, linear,
                R"((float[N,2] x) => (y) { y = ai.onnx.ml.SVMRegressor<kernel_type = "SIGMOID", one_class = 1,
                   kernel_params = [0.3, 0.1, 3.0], n_supports = 2, rho = [0.2], coefficients = [1.0, -0.6],
                   support_vectors = [0.5, 0.1, -1.0, 0.4]>(x) })"},
      .declines = {far_apart},
      .build = [](const Node& n, Builder& b) { return machine_with(n, b, radial_by_product); },
  });
  rules.push_back({
      .name = "svm-via-differences",
      .roots = machines,
      .identity = "A radial kernel sums the squares of each sample's differences from each support vector",
      .fires = {radial_classifier, far_apart},
      .declines = {linear},
      .build = [](const Node& n, Builder& b) -> Outcome {
        require(n.string_attr("kernel_type") == "RBF", "the kernel must be radial");
        return machine_with(n, b, radial_by_differences);
      },
  });
}

}  // namespace onnxfit::math
