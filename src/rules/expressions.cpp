// The half of the builder that knows operators: how each step of a rule is written as nodes.
#include "rewrite/expressions.hpp"

#include <algorithm>
#include <cmath>

#include "ir/symbols.hpp"
#include "ops/geometry.hpp"
#include "ops/operands.hpp"
#include "ops/traits.hpp"
#include "rewrite/reshapes.hpp"

namespace onnxfit {
namespace {

/// A one-element vector of `size`, if the sizes of the node's operands broadcast to it.
Expr broadcast_of_operands(Builder& b, const Node& node, const Dim& size) {
  Dim reached;
  Expr result;
  for (const Value* input : node.inputs()) {
    for (const Dim& own : input ? input->type.shape.value_or(Shape()) : Shape()) {
      if (own.is_static() || broadcast_size(size, own) != size) continue;
      if (result && broadcast_size(reached, own) == reached) continue;
      const Expr read = b.shape_vector({own});
      reached = result ? broadcast_size(reached, own) : own;
      result = result ? where(binary("Equal", read, 1), result, read) : read;
    }
  }
  if (reached != size) return {};
  result.value().contents = Shape{size};
  return result;
}

}  // namespace

Expr Builder::fill(DType dtype, const Shape& shape, double value) {
  return op("ConstantOfShape", {shape_vector(shape)}, {{"value", scalar(dtype, value).tensor().reshaped({1})}});
}

Expr Builder::shape_vector(const Shape& shape) {
  if (const std::optional<Ints> dims = static_dims(shape)) return ints(*dims);
  Exprs parts;
  for (const Dim& size : shape) {
    Expr whole = size.is_static() ? ints({size.value()}) : size_of_symbol(size);
    for (const Dim::Term& term : whole ? std::vector<Dim::Term>() : size.terms()) {
      Expr part = term.coefficient == 1 && !term.symbols.empty() ? Expr() : ints({term.coefficient});
      for (const std::string& symbol : term.symbols) {
        const Expr factor = size_of_symbol(Dim::named(symbol));
        require(static_cast<bool>(factor), "a dynamic size is not at hand; pin the shapes");
        part = part ? part * factor : factor;
      }
      whole = whole ? whole + part : part;
    }
    parts.push_back(whole);
  }
  return concat(parts, 0);
}

/// A one-element vector that reads `size` from a value that has it; omitted if none has.
Expr Builder::size_of_symbol(const Dim& size) {
  const auto has_it = [&](const Value* value) {
    return value && value->type.shape && std::ranges::count(*value->type.shape, size) > 0;
  };
  const auto first_of = [&](const std::vector<Value*>& values) {
    const auto found = std::ranges::find_if(values, has_it);
    return found == values.end() ? nullptr : *found;
  };
  Value* value = first_of(graph_->inputs());
  if (!value && root_) value = first_of(root_->inputs());
  for (const Node* node : value ? std::vector<Node*>() : graph_->nodes()) {
    if (!value) value = first_of(node->outputs());
  }
  if (!value) return root_ && is_broadcast_size(size) ? broadcast_of_operands(*this, *root_, size) : Expr();
  const Shape& shape = *value->type.shape;
  return gather(op("Shape", {use(value)}), 0, {std::ranges::find(shape, size) - shape.begin()});
}

Expr operator+(Expr a, Expr b) { return binary("Add", a, b); }
Expr operator-(Expr a, Expr b) { return binary("Sub", a, b); }
Expr operator*(Expr a, Expr b) { return binary("Mul", a, b); }
Expr operator/(Expr a, Expr b) { return binary("Div", a, b); }
Expr operator+(Expr a, double b) { return b == 0 ? a : a + scalar_like(a, b); }
Expr operator-(Expr a, double b) { return b == 0 ? a : a - scalar_like(a, b); }
Expr operator*(Expr a, double b) { return b == 1 ? a : a * scalar_like(a, b); }
Expr operator/(Expr a, double b) { return b == 1 ? a : a / scalar_like(a, b); }
Expr operator+(double a, Expr b) { return b + a; }
Expr operator-(double a, Expr b) { return scalar_like(b, a) - b; }
Expr operator*(double a, Expr b) { return b * a; }
Expr operator/(double a, Expr b) { return scalar_like(b, a) / b; }
Expr operator-(Expr x) { return unary("Neg", x); }

Expr scalar_like(Expr x, double value) {
  require(is_float(x.dtype()) || value == std::floor(value), "a fraction needs a float type");
  return x.builder().scalar(x.dtype(), value);
}

Expr unary(OpId op, Expr x, Attributes attributes) { return x.builder().op(op, {x}, std::move(attributes)); }
Expr binary(OpId op, Expr a, Expr b) { return a.builder().op(op, {a, b}); }
Expr binary(OpId op, Expr a, double b) { return binary(op, a, scalar_like(a, b)); }

Expr clip(Expr x, double low, double high) {
  const auto bound = [&](double value) { return std::isinf(value) ? Expr() : scalar_like(x, value); };
  return x.builder().op("Clip", {x, bound(low), bound(high)});
}

Expr where(Expr condition, Expr if_true, Expr if_false) {
  return condition.builder().op("Where", {condition, if_true, if_false});
}

Expr cast(Expr x, DType to) { return x.dtype() == to ? x : unary("Cast", x, {{"to", to}}); }
Expr matmul(Expr a, Expr b) { return binary("MatMul", a, b); }

Expr reduce(OpId op, Expr x, const Ints& axes, bool keep_dims) {
  if (axes.empty()) return x;
  // ONNX Runtime ignores a negative axis when the tensor is empty.
  const bool may_be_empty = x.value().rank() && !provably_positive(product(x.shape()));
  const Expr listed = x.builder().ints(may_be_empty ? normal_axes(axes, x.rank()) : axes);
  return x.builder().op(op, {x, listed}, {{"keepdims", keep_dims}});
}

Expr reshape(Expr x, const Shape& shape) {
  Builder& b = x.builder();
  const std::optional<Ints> dims = static_dims(shape);
  while (dims && x.value().producer() && is_view(*x.value().producer())) x = b.use(x.value().producer()->input(0));
  if (x.value().type.shape == shape) return x;

  const std::optional<Ints> pattern = constant_shape_operand(x.value(), shape);
  Attributes attributes;
  if (!pattern && needs_allowzero(x.value(), shape)) attributes.set({"allowzero", 1});
  const Expr result = b.op("Reshape", {x, pattern ? b.ints(*pattern) : b.shape_vector(shape)}, attributes);
  // The caller may know more about a -1 than inference can derive.
  if (!result.value().dims()) result.value().type.shape = shape;
  return result;
}

Expr reshape_to_dims(Expr x, const Ints& dims) { return reshape(x, to_shape(dims)); }

Expr unsqueeze(Expr x, const Ints& axes) {
  if (axes.empty()) return x;
  const Expr result = x.builder().op("Unsqueeze", {x, x.builder().ints(axes)});
  // Reshape is the view that every target has.
  return result.value().dims() ? reshape(x, result.shape()) : result;
}

Expr squeeze(Expr x, const Ints& axes) {
  if (axes.empty()) return x;
  const Expr result = x.builder().op("Squeeze", {x, x.builder().ints(axes)});
  return result.value().dims() ? reshape(x, result.shape()) : result;
}

Expr transpose(Expr x, const Ints& perm) {
  const Ints axes = normal_axes(perm, std::ssize(perm));
  return std::ranges::is_sorted(axes) ? x : unary("Transpose", x, {{"perm", axes}});
}

Expr move_axis(Expr x, int64_t from, int64_t to) {
  Ints perm = iota(0, x.rank());
  perm.erase(perm.begin() + normal_axis(from, x.rank()));
  perm.insert(perm.begin() + normal_axis(to, x.rank()), normal_axis(from, x.rank()));
  return transpose(x, perm);
}

Expr expand(Expr x, const Shape& shape) {
  if (broadcast_shapes(x.shape(), shape) == x.shape()) return x;
  Shape wanted = shape;
  for (int64_t axis = -1; axis >= -std::min(x.rank(), std::ssize(shape)); --axis) {
    Dim& size = wanted.end()[axis];
    if (!size.is_static() && size == x.dim(axis)) size = 1;
  }
  return x.builder().op("Expand", {x, x.builder().shape_vector(wanted)});
}

Expr slice(Expr x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  Builder& b = x.builder();
  if (x.value().rank()) axis = normal_axis(axis, x.rank());
  const Dim size = x.value().rank() ? x.dim(axis) : Dim::unknown();
  if (start == 0 && step == 1 && end >= (size.is_static() ? size.value() : INT32_MAX)) return x;
  return b.op("Slice", {x, b.ints({start}), b.ints({end}), b.ints({axis}), step == 1 ? Expr() : b.ints({step})});
}

Expr concat(const Exprs& parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to concatenate");
  Exprs filled;
  std::ranges::copy_if(parts, std::back_inserter(filled),
                       [&](Expr part) { return !part.value().rank() || part.dim(axis) != 0; });
  if (filled.size() <= 1) return filled.empty() ? parts[0] : filled[0];
  return parts[0].builder().op("Concat", filled,
                               {{"axis", parts[0].value().rank() ? normal_axis(axis, parts[0].rank()) : axis}});
}

Exprs split(Expr x, int64_t axis, const Ints& sizes) {
  if (sizes.size() == 1) return {x};
  if (x.value().rank()) axis = normal_axis(axis, x.rank());
  return x.builder().op_with_outputs("Split", {x, x.builder().ints(sizes)}, sizes.size(), {{"axis", axis}});
}

Expr gather(Expr x, int64_t axis, const Ints& indices) {
  if (x.value().rank()) axis = normal_axis(axis, x.rank());
  if (x.value().rank() && x.dim(axis) == std::ssize(indices) && indices == iota(0, std::ssize(indices))) return x;
  return x.builder().op("Gather", {x, x.builder().ints(indices)}, {{"axis", axis}});
}

Expr pad(Expr x, const Ints& amounts, double value) {
  if (std::ranges::count(amounts, 0) == std::ssize(amounts)) return x;
  return x.builder().op("Pad", {x, x.builder().ints(amounts), value == 0 ? Expr() : scalar_like(x, value)});
}

}  // namespace onnxfit
