// Runs every rule's own examples on NaN, infinities and empty tensors. docs/numerics.md says what must hold.

#include <fmt/ranges.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <functional>
#include <limits>
#include <optional>
#include <random>

#include "base/text.hpp"
#include "ops/opsets/import.hpp"
#include "ops/special_values.hpp"
#include "rules/examples.hpp"
#include "runtime/session.hpp"
#include "support/compare.hpp"
#include "support/models.hpp"

namespace onnxfit::test {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();

/// ONNX gives these no result for NaN, and ONNX Runtime's depends on where in the tensor it lies.
constexpr OpSet undefined_for_nan = "GlobalMaxPool Hardmax MaxPool QuantizeLinear ReduceMax ReduceMin TopK";
/// Weighted sums. Their operands are assumed finite, since rules add and drop weights of 0.
constexpr OpSet layers =
    "Attention Col2Im Conv ConvTranspose DFT GridSample GRU LSTM Resize RNN RoiAlign STFT "
    "com.microsoft:MultiHeadAttention";

/// Rules whose examples may differ.
struct Exceptions {
  /// ONNX Runtime's kernel for the original departs from the specification, or takes what that forbids.
  std::string_view of_the_runtime;
  /// docs/numerics.md lists what these do not keep.
  std::string_view documented;
};

constexpr Exceptions on_special_values{
    // Erf is 1 for NaN, LRN keeps a running sum, PRelu multiplies the other side by 0, and MaxPool gives the lowest
    // float for -inf, with an index outside the window.
    .of_the_runtime =
        "erf-via-tanh log-sum-exp-via-max lrn-via-pool lrn-via-slices max-pool-indices-by-comparison "
        "normalizer-via-reduction pool-as-slices pool-pads-as-pad prelu-via-leaky-relu sloped-relu-via-relu "
        "window-spelt-out",
    .documented = "pow-via-exp pow-via-products root-via-pow safe-softmax scatter-nd-as-gather",
};
constexpr Exceptions when_empty{
    // Reductions misread some axes and neutral elements. Products of nothing, and an LSTM's cell after no step, are not
    // set to 0. QLinearSoftmax gives no result at all.
    .of_the_runtime =
        "compress-as-gather conv-bias-as-add gemm-as-matmul gemm-bias-as-add gemm-plain imputer-via-where "
        "linear-classifier-via-gemm linear-regressor-via-gemm matmul-as-sum-of-products matmul-batch-into-rows "
        "matmul-expand-batches matmul-vectors-as-matrices qlinear-softmax-as-softmax recurrent-as-scan "
        "reduction-as-global-pool "
        "reduction-mirrored reduction-of-nothing reduction-with-other-keepdims unfuse-matmul",
};

bool is_listed(const Rule& rule, std::string_view names) {
  return std::ranges::count(split_text(names, " "), rule.name) > 0;
}

bool holds_any(const Model& model, const OpSet& ops) {
  return std::ranges::any_of(model.graph->all_nodes(), [&](const Node* node) { return node->is_any(ops); });
}

/// ONNX leaves open what integer NaN or an infinity becomes.
bool makes_integers_of_floats(const Node* node) {
  return node->is_any("Cast DynamicQuantizeLinear") && is_float(node->input(0)->dtype()) &&
         is_integer(node->output()->dtype());
}

/// Nothing if ONNX Runtime has no kernel for the original, or refuses the inputs.
std::optional<NamedTensors> reference(const Model& model, const NamedTensors& inputs) {
  try {
    return Session(model, {.threads = 1}).run(inputs);
  } catch (const Error&) {
    return std::nullopt;
  }
}

testing::AssertionResult reproduces(const Rule& rule, const Model& rewritten, const NamedTensors& inputs,
                                    const NamedTensors& expected) {
  try {
    const NamedTensors actual = Session(rewritten, {.threads = 1}).run(inputs);
    return agree(expected, actual, rule.accuracy == Accuracy::exact ? 0 : 2e-5, 0.05);
  } catch (const Error& error) {
    return testing::AssertionFailure() << error.what();
  }
}

/// Seeded inputs in which about one float in `period` is one of `values`.
NamedTensors sprinkled(const Model& model, const std::vector<double>& values, unsigned period) {
  NamedTensors inputs = seeded_inputs(model, 1, 5);
  std::mt19937 random(period);
  for (auto& [name, tensor] : inputs) {
    if (!is_float(tensor.dtype())) continue;
    std::vector<double> elements = tensor.doubles();
    for (double& element : elements) element = random() % period == 0 ? values[random() % values.size()] : element;
    tensor = Tensor::from_doubles(tensor.dtype(), tensor.dims(), elements);
  }
  return inputs;
}

Strings faults_on_special_values(const Rule& rule, std::string_view example) {
  const CanonicalModel original = imported(example);
  const Node& root = last_root(rule, original);
  const auto is_behind_layer = [](const Value* input) {
    return input && !input->known && special_values_of(*input).nan == Presence::assumed_absent;
  };
  if (root.is_any(layers) || std::ranges::any_of(root.inputs(), is_behind_layer)) return {};
  if (std::ranges::any_of(original.graph->nodes(), makes_integers_of_floats)) return {};
  const CanonicalModel rewritten = imported(example);
  apply(rule, rewritten);
  struct Case {
    std::vector<double> values;
    unsigned period;
  };
  Strings faults;
  for (const auto& [values, period] : {Case{{nan}, 9}, {{-infinity}, 2}, {{infinity}, 7}, {{-infinity, infinity}, 3}}) {
    if (std::isnan(values.front()) && holds_any(original, undefined_for_nan)) continue;
    const NamedTensors inputs = sprinkled(written(example), values, period);
    const std::optional<NamedTensors> expected = reference(original, inputs);
    if (!expected) continue;
    const testing::AssertionResult result = reproduces(rule, rewritten, inputs, *expected);
    if (!result)
      faults.push_back(fmt::format("{}\n  with {}: {}", example, fmt::join(values, " and "), result.message()));
  }
  return faults;
}

/// The example with another size in place of one of its inputs'.
Model resized(std::string_view example, const Dim& size, const Dim& other) {
  FileModel model = written(example);
  for (Value* input : model.graph->inputs()) {
    if (input->type.shape) std::ranges::replace(*input->type.shape, size, other);
  }
  return model;
}

std::optional<Model> if_valid(const Model& model) {
  try {
    return import_model(model);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// What `work` writes before it ends or crashes, as ONNX Runtime does on many empty tensors.
std::string in_own_process(const std::function<void(std::FILE*)>& work) {
  // Children share the runtime that their parent has loaded.
  static const Session loaded(written("(float[1] x) => (float[1] y) { y = Relu(x) }"), {.threads = 1});
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) throw std::runtime_error("cannot make a pipe");
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("cannot fork");
  if (child == 0) {
    std::FILE* out = fdopen(ends[1], "w");
    std::setvbuf(out, nullptr, _IONBF, 0);
    try {
      work(out);
    } catch (const std::exception& error) {
      std::fputs(error.what(), out);
    }
    _exit(0);
  }
  close(ends[1]);
  std::string text;
  std::array<char, 1024> piece{};
  for (ssize_t count = 0; (count = read(ends[0], piece.data(), piece.size())) > 0;) text.append(piece.data(), count);
  close(ends[0]);
  waitpid(child, nullptr, 0);
  return text;
}

constexpr std::string_view all_agree = "all agree";

/// Writes nothing unless the original runs. Then it names each case before it tries it.
void compare_when_empty(const Rule& rule, std::string_view example, const Dim& size, std::FILE* out) {
  const std::optional<Model> empty = if_valid(resized(example, size, 0));
  if (!empty) return;
  const NamedTensors inputs = seeded_inputs(resized(example, size, 0), 1, 3);
  const std::optional<NamedTensors> expected = reference(*empty, inputs);
  if (!expected) return;
  for (const Dim& other : {Dim(0), Dim::named("empty")}) {
    fmt::print(out, "  with {} as {}: ", shape_text(Shape{size}), shape_text(Shape{other}));
    const std::optional<Model> rewritten = if_valid(resized(example, size, other));
    if (!rewritten || !apply(rule, *rewritten).patch) continue;
    const testing::AssertionResult result = reproduces(rule, *rewritten, inputs, *expected);
    if (!result) return fmt::print(out, "{}", result.message());
  }
  fmt::print(out, "{}", all_agree);
}

/// Makes each size 0 in turn: in the model's text, and only when it runs.
Strings faults_when_empty(const Rule& rule, std::string_view example) {
  const FileModel model = written(example);
  Shape sizes;
  for (const Value* input : model.graph->inputs()) {
    for (const Dim& size : input->type.shape.value_or(Shape())) {
      if (std::ranges::count(sizes, size) == 0) sizes.push_back(size);
    }
  }
  Strings faults;
  for (const Dim& size : sizes) {
    const std::string told = in_own_process([&](std::FILE* pipe) { compare_when_empty(rule, example, size, pipe); });
    if (!told.empty() && !told.ends_with(all_agree)) faults.push_back(fmt::format("{}\n{}", example, told));
  }
  return faults;
}

void expect_no_faults(const Rule& rule, Strings (*find)(const Rule&, std::string_view), const Exceptions& exceptions) {
  Strings faults;
  for (const std::string_view example : rule.fires) std::ranges::move(find(rule, example), std::back_inserter(faults));
  if (faults.empty() || is_listed(rule, exceptions.of_the_runtime) || is_listed(rule, exceptions.documented)) return;
  ADD_FAILURE() << join(faults, "\n");
}

class EdgeCases : public testing::TestWithParam<const Rule*> {};

TEST_P(EdgeCases, KeepSpecialValues) { expect_no_faults(*GetParam(), faults_on_special_values, on_special_values); }
TEST_P(EdgeCases, HoldForEmptyTensors) { expect_no_faults(*GetParam(), faults_when_empty, when_empty); }

std::vector<const Rule*> default_rules() {
  std::vector<const Rule*> rules = every_rule();
  std::erase_if(rules, [](const Rule* rule) { return rule->accuracy == Accuracy::approximate; });
  return rules;
}

INSTANTIATE_TEST_SUITE_P(All, EdgeCases, testing::ValuesIn(default_rules()), test_name);

}  // namespace
}  // namespace onnxfit::test
