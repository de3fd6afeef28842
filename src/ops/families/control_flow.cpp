// Operators with bodies, and the sequences and optionals that they carry.
#include "ops/families/family.hpp"
#include "ops/infer.hpp"
#include "ops/trip_count.hpp"

namespace onnxfit::families {
namespace {

/// Each round widens a carried type; after these the sizes are given up.
constexpr int widening_rounds = 2;

Graph& required_body(const Node& node, std::string_view name, size_t inputs, size_t outputs) {
  Graph* body = node.body(name);
  if (!body) fail("{} is missing", name);
  if (body->inputs().size() != inputs || body->outputs().size() != outputs) {
    fail("{} must have {} and {}", name, count_of(inputs, "input"), count_of(outputs, "output"));
  }
  return *body;
}

/// A body may never run, so a size that cannot work in it is no error: its results are just unknown.
void infer_tolerantly(Graph& body) {
  for (Node* node : body.nodes()) {
    try {
      infer(*node);
    } catch (const LimitError&) {
      throw;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
  }
}

/// What holds for a value that is either `a` or `b`.
Type either(Type a, const Type& b) {
  if (a.dtype == DType::undefined && a.opaque.empty()) return {.dtype = b.dtype, .opaque = b.opaque};
  if (!a.shape || !b.shape || a.shape->size() != b.shape->size()) return {.dtype = a.dtype, .opaque = a.opaque};
  for (size_t axis = 0; axis < a.shape->size(); ++axis) {
    if ((*a.shape)[axis] != (*b.shape)[axis]) (*a.shape)[axis] = Dim::unknown();
  }
  return a;
}

void if_type(Node& node) {
  Graph& then_branch = required_body(node, "then_branch", 0, node.outputs().size());
  Graph& else_branch = required_body(node, "else_branch", 0, node.outputs().size());
  const std::optional<Ints> condition = known_ints(node.input(0));
  const Graph* taken = nullptr;
  if (condition && condition->size() == 1) taken = condition->front() != 0 ? &then_branch : &else_branch;
  for (Graph* body : {&then_branch, &else_branch}) body == taken ? infer(*body) : infer_tolerantly(*body);

  for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
    Value* output = node.output(slot);
    if (output && taken) static_cast<Facts&>(*output) = *taken->outputs()[slot];
    if (output && !taken) output->type = either(then_branch.outputs()[slot]->type, else_branch.outputs()[slot]->type);
  }
}

/// Where a loop's carried values stand among its operands and its body's inputs and outputs.
struct Carried {
  size_t count;
  size_t first_input;
  size_t first_body_output;
};

/// Whether a value of type `next` can stand where `assumed` was inferred.
bool covers(const Type& assumed, const Type& next, const Type& initial) {
  if (!assumed.shape) return true;
  if (!next.shape || next.shape->size() != assumed.shape->size()) return false;
  for (size_t axis = 0; axis < next.shape->size(); ++axis) {
    const Dim& size = (*assumed.shape)[axis];
    const bool widened = size != (*initial.shape)[axis];
    if (!widened && size != (*next.shape)[axis]) return false;
  }
  return true;
}

/// Assumes that the carried values keep their first shapes, and widens until that holds.
void infer_iterations(const Node& node, Graph& body, const Carried& carried) {
  const auto initial = [&](size_t i) -> const Type& { return node.input(carried.first_input + i)->type; };
  const auto assumed = [&](size_t i) -> Type& { return body.inputs()[carried.first_input + i]->type; };
  for (size_t i = 0; i < carried.count; ++i) assumed(i) = initial(i);

  // Retrying at every level of nested loops would take exponential time.
  const bool deeply_nested = node.graph().owner() && node.graph().owner()->graph().owner();
  for (int round = deeply_nested ? widening_rounds : 0;; ++round) {
    forget_facts(body);
    infer_tolerantly(body);
    if (round > widening_rounds) return;
    bool stable = true;
    for (size_t i = 0; i < carried.count; ++i) {
      const Type& next = body.outputs()[carried.first_body_output + i]->type;
      if (covers(assumed(i), next, initial(i))) continue;
      assumed(i) = either(assumed(i), next);
      stable = false;
    }
    if (stable) return;
    for (size_t i = 0; round == widening_rounds && i < carried.count; ++i) assumed(i).shape.reset();
  }
}

/// Anonymous sizes inside a body may change from one iteration to the next.
Type seen_from_outside(Type type) {
  for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
    if ((*type.shape)[axis].is_anonymous()) (*type.shape)[axis] = Dim::unknown();
  }
  return type;
}

void set_loop_outputs(Node& node, const Graph& body, const Carried& carried, const Dim& steps, const Ints& axes) {
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
    if (!node.output(slot)) continue;
    Type& type = node.output(slot)->type;
    if (slot < carried.count) {
      type = either(node.input(carried.first_input + slot)->type, body.inputs()[carried.first_input + slot]->type);
      continue;
    }
    type = seen_from_outside(body.outputs()[carried.first_body_output + slot]->type);
    if (!type.shape) continue;
    const int64_t axis = slot - carried.count < axes.size() ? axes[slot - carried.count] : 0;
    type.shape->insert(type.shape->begin() + normal_axis(axis, std::ssize(*type.shape) + 1), steps);
  }
}

void loop_type(Node& node) {
  const size_t inputs = std::max<size_t>(node.inputs().size(), 2);
  const Carried carried{.count = inputs - 2, .first_input = 2, .first_body_output = 1};
  Graph& body = required_body(node, "body", inputs, node.outputs().size() + 1);
  if (node.outputs().size() < carried.count) fail("it has fewer outputs than carried values");
  for (const auto& [slot, dtype] : {std::pair(0, DType::int64), std::pair(1, DType::boolean)}) {
    Type& type = body.inputs()[slot]->type;
    type = {.dtype = dtype, .shape = type.shape.value_or(Shape())};
  }
  infer_iterations(node, body, carried);
  set_loop_outputs(node, body, carried, trip_count(node).value_or(Dim::unknown()), {});
}

void scan_type(Node& node) {
  Graph& body = required_body(node, "body", node.inputs().size(), node.outputs().size());
  const int64_t scanned = node.int_attr("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(node.inputs())) fail("num_scan_inputs is {}", scanned);
  const Carried carried{.count = node.inputs().size() - scanned, .first_input = 0, .first_body_output = 0};
  if (node.outputs().size() < carried.count) fail("it has fewer outputs than carried values");
  const Ints axes = node.ints_attr("scan_input_axes");
  Dim steps = Dim::unknown();
  for (size_t i = 0; i < static_cast<size_t>(scanned); ++i) {
    Type& type = body.inputs()[carried.count + i]->type = node.input(carried.count + i)->type;
    if (!type.shape) continue;
    const auto position = type.shape->begin() + normal_axis(i < axes.size() ? axes[i] : 0, std::ssize(*type.shape));
    steps = same_size(*position, steps, "the scanned lengths");
    type.shape->erase(position);
  }
  infer_iterations(node, body, carried);
  set_loop_outputs(node, body, carried, steps, node.ints_attr("scan_output_axes"));
}

/// Before opset 11, a size that one branch gives is taken for the other's too.
void restate_if(Speller& s) {
  if (s.node.bodies().size() != 2) return;
  const std::vector<Value*>& firsts = s.node.bodies()[0].graph->outputs();
  const std::vector<Value*>& seconds = s.node.bodies()[1].graph->outputs();
  for (size_t slot = 0; slot < std::min(firsts.size(), seconds.size()); ++slot) {
    const Shape* first = shape_of(firsts[slot]);
    const Shape* second = shape_of(seconds[slot]);
    const auto agree = [](const Dim& a, const Dim& b) { return a == b || (!a.is_static() && !b.is_static()); };
    if (first && second && !std::ranges::equal(*first, *second, agree))
      s.needs(11, "If with branches of different shapes");
  }
}

void restate_scan(Speller& s) { s.needs(9, "Scan without a batch axis"); }

}  // namespace

void add_control_flow(OpTable& ops) {
  using enum Trait;
  // clang-format off
  ops.add({}, {
    {.ops = "If", .traits = branch, .roles = {Role::condition}, .type = if_type,
     .history = {.restate = restate_if, .restate_before = 11}},
    {.ops = "Loop", .traits = loop, .roles = {Role::count, Role::condition}, .type = loop_type},
    {.ops = "Scan", .traits = loop, .type = scan_type, .history = {.restate = restate_scan, .restate_before = 9}},
    {.ops = "ConcatFromSequence SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength "
            "SequenceMap SplitToSequence Optional OptionalGetElement OptionalHasElement"},
    {.ops = "ai.onnx.preview.training:Adagrad ai.onnx.preview.training:Adam ai.onnx.preview.training:Gradient "
            "ai.onnx.preview.training:Momentum"},
  });
  // clang-format on
}

}  // namespace onnxfit::families
