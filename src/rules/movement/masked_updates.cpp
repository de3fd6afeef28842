// Exporters write `x[mask] = f(y[mask])` as NonZero, GatherND and ScatterND, whose sizes depend on the data.

#include <algorithm>
#include <map>

#include "ops/patterns/matcher.hpp"
#include "rules/helpers.hpp"

namespace onnxfit {
namespace {

/// How many operators may stand between a GatherND and the ScatterND, and make a mask that is computed twice.
constexpr int most_steps = 64;
constexpr int most_mask_steps = 4;

/// Looks back through what changes neither the shape nor which elements are 0.
Value* plain_mask(Value* mask) {
  for (const Node* node = mask->producer(); node; node = mask->producer()) {
    Value* before = node->input(0);
    const bool keeps_zeros = node->is_any("Expand Identity") ||
                             (node->op == "Cast" && before->dtype() == DType::boolean) ||
                             (node->op == "Cast" && mask->dtype() == DType::boolean);
    if (!keeps_zeros || !mask->type.shape || before->type.shape != mask->type.shape) break;
    mask = before;
  }
  return mask;
}

/// The mask whose positions `indices` lists, one in each row; null for other indices.
Value* mask_of(Value& indices) {
  static const Capture mask;
  static const Matcher pattern = unary("Transpose", unary("NonZero", mask));
  const Match m = pattern.match(&indices);
  return m && indices.producer()->ints_attr("perm", {1, 0}) == Ints{1, 0} ? plain_mask(m[mask]) : nullptr;
}

bool is_elementwise(const Node& node) { return is_unary_elementwise(node) || is_broadcasting(node); }

/// Exporters compute a mask anew wherever the source spells it out.
bool are_equal(const Value* a, const Value* b, int steps = most_mask_steps) {
  if (a == b || !a || !b) return a == b;
  if (a->known && b->known) return a->known->key() == b->known->key();
  const Node* p = a->producer();
  const Node* q = b->producer();
  return steps > 0 && p && q && is_elementwise(*p) && p->op == q->op && p->attributes.key() == q->attributes.key() &&
         std::ranges::equal(p->inputs(), q->inputs(),
                            [&](const Value* u, const Value* v) { return are_equal(u, v, steps - 1); });
}

/// Takes tensors with one row for each chosen position, and computes them for all positions.
class Unmasker {
 public:
  Unmasker(Builder& b, Value& mask, int64_t rank) : b_(&b), mask_(&mask), rank_(rank) {}

  /// The ScatterND proves that the updates have one row for each position, whatever sizes were asked for on the way.
  Expr updates(Value* value) {
    const Node* node = value->producer();
    if (node && node->op == "ConstantOfShape") {
      const Tensor* element = node->tensor_attr("value");
      return element ? b_->constant(element->reshaped({})) : b_->scalar(DType::float32, 0);
    }
    if (node && node->op == "Expand") return operand(node->input(0), 0);
    if (node && node->op == "Slice") {
      const auto holds = [&](size_t slot, double number) {
        return node->input(slot) && node->input(slot)->scalar() == number;
      };
      require(holds(1, 0) && (!node->input(3) || holds(3, 0)) && (!node->input(4) || holds(4, 1)),
              "a Slice of the updates must keep their first rows");
      return rows(node->input(0), 0);
    }
    return rows(value, 0);
  }

 private:
  bool is_same_for_all_rows(const Value& value) const {
    const std::optional<Shape>& shape = value.type.shape;
    return shape && (std::ssize(*shape) < rank_ || (std::ssize(*shape) == rank_ && shape->front() == 1));
  }

  Expr operand(Value* value, int steps) {
    return !value || is_same_for_all_rows(*value) ? b_->use(value) : rows(value, steps);
  }

  Expr rows(Value* value, int steps) {
    if (const auto found = done_.find(value); found != done_.end()) return found->second;
    const Node* node = value->producer();
    require(node && steps < most_steps && value->rank() == rank_ && !is_same_for_all_rows(*value),
            "the updates must be computed from what the mask chooses");
    return done_[value] = computed(*node, steps + 1);
  }

  Expr computed(const Node& node, int steps) {
    if (node.op == "GatherND") {
      require(node.int_attr("batch_dims") == 0 && are_equal(mask_of(*node.input(1)), mask_),
              "it must read and write through one mask");
      const Expr source = b_->use(node.input(0));
      const Shape& shape = b_->use(mask_).shape();
      require(source.rank() >= std::ssize(shape) && std::equal(shape.begin(), shape.end(), source.shape().begin()),
              "the mask must have the shape of what it chooses from");
      return source;
    }
    if (node.op == "Identity" || (node.op == "Reshape" && rank_ == 1)) return rows(node.input(0), steps);
    require(is_elementwise(node), "the updates must be computed element by element");
    require(!node.is_any("Div Mod") || is_float(node.output()->dtype()) || node.input(1)->known,
            "an integer that the mask leaves out may be a divisor of 0");
    Exprs operands;
    for (Value* input : node.inputs()) operands.push_back(operand(input, steps));
    return b_->like(node, operands);
  }

  Builder* b_;
  Value* mask_;
  int64_t rank_;
  std::map<const Value*, Expr> done_;
};

Outcome masked_update_as_where(const Node& n, Builder& b) {
  Value* source = mask_of(*n.input(1));
  if (!source) return decline("the indices must be those of a NonZero");
  const Expr x = b.input(0);
  const Expr mask = cast(b.use(source), DType::boolean);
  require(mask.rank() > 0 && mask.rank() <= x.rank() &&
              std::equal(mask.shape().begin(), mask.shape().end(), x.shape().begin()),
          "the mask must have the shape of the data's first axes");
  Expr updates = Unmasker(b, *source, x.rank() - mask.rank() + 1).updates(n.input(2));
  if (const std::string reduction = n.string_attr("reduction"); reduction != "none") {
    require(reduction == "add" || reduction == "mul", "it must overwrite, add or multiply");
    updates = binary(reduction == "add" ? OpId("Add") : "Mul", x, updates);
  }
  return where(mask.rank() == x.rank() ? mask : unsqueeze(mask, iota(mask.rank(), x.rank())), updates, x);
}

}  // namespace

void add_masked_update_rules(Rules& rules) {
  rules.push_back(
      {.name = "masked-update-as-where",
       .roots = "ScatterND",
       .kind = Rule::Kind::fusion,
       .accuracy = Accuracy::exact,
       .identity = "x[mask] = f(y[mask]) is Where(mask, f(y), x), if f works element by element.",
       .fires = {R"((float[N,4] x) => (y) <float z = {0}, float k = {0.1}, int64[1] flat = {-1}, int64[1] a = {0}> {
                    m = Less(x, z) n = NonZero(m) i = Transpose(n) v = GatherND(x, i) u = Mul(v, k)
                    m2 = Less(x, z) n2 = NonZero(m2) j = Transpose<perm = [1, 0]>(n2) count = Shape<end = 1>(j)
                    r = Reshape(u, flat) s = Slice(r, a, count, a) y = ScatterND(x, j, s) })",
                 R"((float[4,3,2] x, float[4,3,2] w, bool[4,3] m, float[2] B) => (y) { n = NonZero(m) i = Transpose(n)
                    v = GatherND(w, i) u = Sub(v, B) y = ScatterND<reduction = "add">(x, i, u) })",
                 R"((float[3,4] x, bool[3,4] m, float k) => (y) { n = NonZero(m) i = Transpose(n)
                    count = Shape<end = 1>(i) u = Expand(k, count) y = ScatterND(x, i, u) })"},
       .declines = {R"((float[4] x, bool[4] m, bool[4] other) => (y) { n = NonZero(m) i = Transpose(n)
                       n2 = NonZero(other) j = Transpose(n2) v = GatherND(x, j) y = ScatterND(x, i, v) })",
                    R"((float[4] x, bool[4] m) => (y) { n = NonZero(m) i = Transpose(n) v = GatherND(x, i)
                       u = Softmax(v) y = ScatterND(x, i, u) })",
                    R"((int32[4] x, bool[4] m) => (y) { n = NonZero(m) i = Transpose(n) v = GatherND(x, i)
                       u = Div(v, v) y = ScatterND(x, i, u) })"},
       .build = masked_update_as_where});
}

}  // namespace onnxfit
