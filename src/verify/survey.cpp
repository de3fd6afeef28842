#include "verify/survey.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "graph/op_traits.hpp"
#include "opsets/lift.hpp"
#include "shapes/work.hpp"

namespace onnxfit::verification {
namespace {

/// Moving an element through memory takes about as long as this many multiply-adds.
constexpr double work_per_element = 25;
constexpr double work_per_node = 1e5;

double rounding_of(DType dtype) {
  if (dtype == DType::bfloat16) return 4e-2;
  return dtype == DType::float16 ? 5e-3 : Tolerance().relative;
}

}  // namespace

bool is_saturating(const Node& node) {
  return node.is_any(
      "Sigmoid HardSigmoid Tanh Erf Gelu Elu Selu Celu Softplus Mish Log LogSoftmax Sin Cos Tan Sinh Asin Acos Atan "
      "Asinh Acosh Atanh LSTM GRU RNN BlackmanWindow HammingWindow HannWindow");
}

std::optional<Survey> Survey::of(const Model& written, const Pins& pins) {
  Survey survey;
  try {
    survey.lifted_ = lift(written, pins);
  } catch (const LimitError&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
  survey.derive_traits(*survey.lifted_.graph);
  survey.measure();
  return survey;
}

const Value* Survey::find(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? nullptr : found->second;
}

Traits Survey::traits(const std::string& name) const {
  const auto found = traits_.find(name);
  return found == traits_.end() ? Traits{.varies = !lifted_.canonical} : found->second;
}

void Survey::derive_traits(const Graph& graph) {
  for (const Value* input : graph.inputs()) {
    traits_[input->name] = {.varies = true, .tolerance = {.relative = rounding_of(input->dtype())}};
  }
  for (const Node* node : graph.nodes()) {
    Traits common{.varies = is_random(*node), .random = is_random(*node)};
    const auto inherit = [&](const Value& operand) {
      const Traits from = traits(operand.name);
      common.varies |= from.varies;
      common.random |= from.random;
      common.tolerance.relative = std::max(common.tolerance.relative, from.tolerance.relative);
      if (is_data_movement(*node))
        common.tolerance.absolute = std::max(common.tolerance.absolute, from.tolerance.absolute);
    };
    if (!node->is_any("Shape Size EyeLike")) {
      for (const Value* operand : node->operands()) inherit(*operand);
    }
    for (const Body& body : node->bodies()) {
      derive_traits(*body.graph);
      for (const Value* result : body.graph->outputs()) inherit(*result);
    }
    for (const Value* output : node->outputs()) {
      if (!output) continue;
      Traits& own = traits_[output->name] = common;
      const auto dims = output->dims();
      if (dims && std::ranges::count(*dims, 0) > 0) own.varies = false;
      own.tolerance.relative = std::max(own.tolerance.relative, rounding_of(output->dtype()));
      if (is_saturating(*node)) own.tolerance.absolute = own.tolerance.relative / 100;
    }
  }
}

void Survey::measure() {
  const Graph& graph = *lifted_.graph;
  std::unordered_map<const Value*, const Node*> last_readers;
  for (const Node* node : graph.nodes()) {
    for (const Value* operand : node->operands()) last_readers[operand] = node;
  }
  double live = 0;
  const auto add = [&](const Value& value) {
    values_.emplace(value.name, &value);
    work_ += work_per_element * element_estimate(value);
    live += byte_estimate(value);
    peak_bytes_ = std::max(peak_bytes_, live);
  };
  for (const Value* input : graph.inputs()) add(*input);
  for (const Node* node : graph.nodes()) {
    for (const Value* output : node->outputs()) {
      if (output) add(*output);
    }
    for (const Value* operand : node->operands()) {
      const Node*& last = last_readers[operand];
      if (last != node || !operand->producer() || operand->is_output()) continue;
      live -= byte_estimate(*operand);
      last = nullptr;
    }
  }
  for (const Value* constant : graph.constants()) work_ += byte_estimate(*constant);
  work_ += multiply_adds(graph) + (work_per_node * static_cast<double>(graph.node_count()));
}

}  // namespace onnxfit::verification
