#include "ops/infer.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "io/onnx_library.hpp"
#include "ir/schema.hpp"
#include "ops/evaluate.hpp"
#include "ops/op_info.hpp"
#include "ops/ranges.hpp"
#include "ops/work.hpp"

namespace onnxfit {
namespace {

/// Already names its node, so the nodes around its body pass it on.
class NodeError : public Error {
 public:
  using Error::Error;
};

/// A tiny file can describe a huge tensor. Such a result is not followed.
constexpr double largest_expansion = 16 << 20U;
/// From 4-bit integers to float32.
constexpr double widest_conversion = 8;

bool is_typed(const Value* value) {
  return !value || value->dtype() != DType::undefined || !value->type.opaque.empty();
}

void derive_types(Node& node) {
  const Schema* schema = newest_schema(node.op);
  if (schema) check_operands(node, *schema);
  if (const auto rule = info_of(node).type) return rule(node);
  if (schema) ask_libonnx(node);
}

void check_sizes(const Type& type) {
  if (!type.shape) return;
  if (type.shape->size() > limits::rank) {
    throw LimitError(fmt::format("rank {} passes the limit of {}", type.shape->size(), limits::rank));
  }
  for (const Dim& size : *type.shape) {
    if (size.is_static() && size.value() < 0) fail("its output would have the shape {}", shape_text(*type.shape));
  }
}

/// Adds what was known before to what was just derived.
void keep_earlier(Type& type, Type earlier) {
  if (type.dtype == DType::undefined && type.opaque.empty()) {
    type.dtype = earlier.dtype;
    type.opaque = std::move(earlier.opaque);
  }
  if (!type.shape) {
    type.shape = std::move(earlier.shape);
  } else if (earlier.shape && earlier.shape->size() == type.shape->size()) {
    for (size_t axis = 0; axis < type.shape->size(); ++axis) {
      Dim& size = (*type.shape)[axis];
      const Dim& before = (*earlier.shape)[axis];
      if (!size.is_static() && (before.is_static() || (size.is_anonymous() && !before.is_anonymous()))) size = before;
    }
  }
}

void derive_elements(Node& node) {
  double input_bytes = 0;
  for (const Value* input : node.inputs()) {
    if (input && !input->known) return infer_contents(node);
    if (input) input_bytes += byte_estimate(*input);
  }
  for (const Value* output : node.outputs()) {
    if (!output || !output->dims()) return;
    if (byte_estimate(*output) > std::max(largest_expansion, widest_conversion * input_bytes)) return;
  }
  std::optional<std::vector<Tensor>> results = evaluate_builtin(node);
  if (!results) return infer_contents(node);
  for (size_t slot = 0; slot < results->size(); ++slot) node.output(slot)->known = std::move((*results)[slot]);
}

std::string describe_failure(const Node& node, const char* cause) {
  Strings operands;
  for (const Value* input : node.inputs()) {
    if (input && operands.size() < 3) operands.push_back(input->type.text());
  }
  return fmt::format("{} cannot work{}{}: {}", node.label(), operands.empty() ? "" : " on ", join(operands, ", "),
                     cause);
}

}  // namespace

bool ask_libonnx(Node& node) {
  if (!node.bodies().empty() || !std::ranges::all_of(node.inputs(), is_typed)) return false;
  try {
    const std::vector<Type> types = libonnx::infer_types(node);
    for (size_t slot = 0; slot < types.size(); ++slot) {
      if (node.output(slot)) node.output(slot)->type = types[slot];
    }
    return true;
  } catch (const Error&) {
    // Only the default domain is imported, so the newest schema may not suit an older ai.onnx.ml node.
    if (node.op.domain().empty()) throw;
    return false;
  }
}

void infer(Node& node) {
  std::vector<Type> earlier(node.outputs().size());
  for (size_t slot = 0; slot < earlier.size(); ++slot) {
    if (Value* output = node.output(slot)) earlier[slot] = std::exchange<Facts>(*output, {}).type;
  }
  const auto restore = [&] {
    for (size_t slot = 0; slot < earlier.size(); ++slot) {
      if (Value* output = node.output(slot)) keep_earlier(output->type, std::exchange(earlier[slot], {}));
    }
  };
  try {
    derive_types(node);
    for (const Value* output : node.outputs()) {
      if (output) check_sizes(output->type);
    }
    restore();
    if (node.bodies().empty() && newest_schema(node.op)) derive_elements(node);
  } catch (const LimitError&) {
    throw;
  } catch (const NodeError&) {
    restore();
    throw;
  } catch (const Error& error) {
    for (Value* output : node.outputs()) {
      if (output) output->type.shape.reset();
    }
    restore();
    throw NodeError(describe_failure(node, error.what()));
  }
  infer_range(node);
}

void infer(Graph& graph) {
  for (Node* node : graph.nodes()) {
    checkpoint();
    infer(*node);
  }
}

void forget_facts(Node& node) {
  const bool keeps_shape = !newest_schema(node.op) || !node.op.domain().empty();
  for (Value* output : node.outputs()) {
    if (!output) continue;
    Type type = std::exchange<Facts>(*output, {}).type;
    if (!keeps_shape) type.shape.reset();
    output->type = std::move(type);
  }
  // Nothing could derive again what the body of a custom operator declares.
  if (!newest_schema(node.op)) return;
  for (const Body& body : node.bodies()) forget_facts(*body.graph);
}

void forget_facts(Graph& graph) {
  for (Node* node : graph.nodes()) forget_facts(*node);
}

}  // namespace onnxfit
