#include "verify/reference.hpp"

#include <algorithm>

#include "base/tolerate.hpp"
#include "ops/op_info.hpp"
#include "ops/opsets/import.hpp"
#include "ops/work.hpp"

namespace onnxfit::verification {
namespace {

/// Moving an element through memory takes about as long as this many multiply-adds.
constexpr double work_per_element = 25;
constexpr double work_per_node = 1e5;

double rounding_of(DType dtype) {
  if (dtype == DType::bfloat16) return 4e-2;
  return dtype == DType::float16 ? 5e-3 : Tolerance().relative;
}

/// No element of its result is further off than those of its operands. A function of each element does not count.
bool keeps_absolute_error(const Node& node) {
  const bool is_elementwise = has(node, Trait::unary | Trait::broadcasting) && !has(node, Trait::cast);
  return !node.bodies().empty() || (has(node, Trait::non_expansive) && !is_elementwise);
}

bool is_guard(const Node& node) {
  return has(node, Trait::predicate) || has_all(node, Trait::broadcasting | Trait::selection);
}

bool guards_floats(const Node& node) { return is_guard(node) && is_float(node.inputs().back()->dtype()); }

bool is_selection(const Node& node) {
  if (has(node, Trait::cast)) return node.input(0)->dtype() == DType::boolean;
  return is_guard(node) || has(node, Trait::view | Trait::logical);
}

}  // namespace

std::optional<Reference> Reference::of(const FileModel& written, const Pins& pins) {
  std::optional<CanonicalModel> imported = unless_error([&] { return import_model(written, pins); });
  if (!imported) return std::nullopt;
  Reference reference;
  reference.imported_ = *std::move(imported);
  reference.is_inferred_ = true;
  reference.derive_properties(*reference.imported_.graph);
  reference.measure();
  return reference;
}

const Value* Reference::find(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? nullptr : found->second;
}

ValueProperties Reference::properties(const std::string& name) const {
  const auto found = properties_.find(name);
  return found == properties_.end() ? ValueProperties{.varies = !is_inferred_} : found->second;
}

bool Reference::has_guards() const {
  return std::ranges::any_of(properties_, [](const auto& entry) { return entry.second.is_guarded; });
}

double Reference::work(size_t allocated) const {
  const double unknown_bytes = has_unknown_sizes() ? std::max(0.0, static_cast<double>(allocated) - known_bytes_) : 0;
  return work_ + (work_per_element * unknown_bytes / sizeof(float));
}

double Reference::mean_unknown_bytes(size_t allocated) const {
  return std::max(0.0, static_cast<double>(allocated) - known_bytes_) /
         std::max(1.0, static_cast<double>(unknown_sizes_));
}

void Reference::derive_properties(const Graph& graph) {
  for (const Value* input : graph.inputs()) {
    properties_[input->name] = {.varies = true, .tolerance = {.relative = rounding_of(input->dtype())}};
  }
  for (const Node* node : graph.nodes()) {
    ValueProperties common{.varies = is_random(*node), .random = is_random(*node)};
    const auto inherit = [&](const Value& operand) {
      const ValueProperties from = properties(operand.name);
      common.varies |= from.varies;
      common.random |= from.random;
      common.tolerance.relative = std::max(common.tolerance.relative, from.tolerance.relative);
      common.is_selected &= from.is_selected;
      common.is_guarded |= from.is_guarded;
      if (!keeps_absolute_error(*node)) return;
      common.tolerance.absolute = std::max(common.tolerance.absolute, from.tolerance.absolute);
      common.runtime_error = std::max(common.runtime_error, from.runtime_error);
    };
    if (!has(node, Trait::shape_only)) {
      for (const Value* operand : node->operands()) inherit(*operand);
    }
    common.is_selected &= is_selection(*node) || !common.varies;
    common.is_guarded = common.is_selected && common.varies && (common.is_guarded || guards_floats(*node));
    for (const Body& body : node->bodies()) {
      derive_properties(*body.graph);
      for (const Value* result : body.graph->outputs()) inherit(*result);
      common.is_selected = common.is_guarded = false;
    }
    for (const Value* output : node->outputs()) {
      if (!output) continue;
      ValueProperties& own = properties_[output->name] = common;
      const auto dims = output->dims();
      if (dims && std::ranges::count(*dims, 0) > 0) own.varies = false;
      own.tolerance.relative = std::max(own.tolerance.relative, rounding_of(output->dtype()));
      if (has(node, Trait::transcendental | Trait::coarse_near_zero))
        own.tolerance.absolute = own.tolerance.relative / 100;
      own.runtime_error = std::max(own.runtime_error, info_of(*node).runtime_error);
    }
  }
}

void Reference::measure() {
  const Graph& graph = *imported_.graph;
  std::unordered_map<const Value*, const Node*> last_readers;
  for (const Node* node : graph.nodes()) {
    for (const Value* operand : node->operands()) last_readers[operand] = node;
  }
  double live = 0;
  const auto add = [&](const Value& value) {
    values_.emplace(value.name, &value);
    work_ += work_per_element * element_estimate(value);
    live += byte_estimate(value);
    if (value.dims()) known_bytes_ += byte_estimate(value);
    unknown_sizes_ += value.dims() ? 0 : 1;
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
  for (const Node* node : graph.all_nodes()) {
    for (const Value* output : node->outputs()) {
      if (output) values_.emplace(output->name, output);
    }
  }
  for (const Value* constant : graph.constants()) weight_bytes_ += byte_estimate(*constant);
  work_ += weight_bytes_ + multiply_adds(graph) + (work_per_node * static_cast<double>(graph.node_count()));
}

}  // namespace onnxfit::verification
