#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "rewrite/patch.hpp"

namespace onnxfit {

class Builder;

/// Why a rule does not apply. Rules return it; helpers deep inside a rule throw it.
struct Declined {
  std::string reason;
};

template <typename... Args>
Declined decline(fmt::format_string<Args...> reason, Args&&... args) {
  return {fmt::format(reason, std::forward<Args>(args)...)};
}

/// Declines the running rule unless `condition` holds.
void require(bool condition, std::string_view need);

/// The content of `maybe`, or declines the running rule.
template <typename T>
T require(std::optional<T> maybe, std::string_view need) {
  require(maybe.has_value(), need);
  return *std::move(maybe);  // NOLINT(bugprone-unchecked-optional-access)
}

/// A value under construction, or an omitted operand. Asking for a fact that is not known
/// (a rank, a static size, a constant's elements) declines the running rule.
class Expr {
 public:
  Expr() = default;
  Expr(Builder& builder, Value& value) : builder_(&builder), value_(&value) {}

  explicit operator bool() const { return value_ != nullptr; }
  [[nodiscard]] Builder& builder() const;
  [[nodiscard]] Value& value() const;

  [[nodiscard]] DType dtype() const;
  [[nodiscard]] const Shape& shape() const;
  [[nodiscard]] int64_t rank() const;
  /// Axes may be negative everywhere in the builder.
  [[nodiscard]] Dim dim(int64_t axis) const;
  /// One static size, and all of them.
  [[nodiscard]] int64_t size(int64_t axis) const;
  [[nodiscard]] Ints dims() const;
  [[nodiscard]] const Range& range() const;

  /// False for an omitted operand.
  [[nodiscard]] bool is_constant() const;
  [[nodiscard]] const Tensor& tensor() const;
  [[nodiscard]] Ints ints() const;
  [[nodiscard]] std::vector<double> doubles() const;
  /// The element of a one-element constant.
  [[nodiscard]] double scalar() const;

 private:
  Builder* builder_ = nullptr;
  Value* value_ = nullptr;
};

using Exprs = std::vector<Expr>;

/// Writes canonical nodes. Each is inferred at once, and a node of constants folds to a lazy
/// constant, so weights are prepared with the same expressions as activations, at no cost until
/// they are written. See rewrite/expressions.hpp for the shorthand.
class Builder {
 public:
  /// Builds a replacement for `root` in `patch`.
  Builder(Patch& patch, const Node& root);
  /// Appends to a graph of one's own. `name_values` names what is new.
  explicit Builder(Graph& graph);

  /// The root's operand; omitted if it has none there.
  Expr input(size_t slot);
  Exprs inputs();
  /// Any value that exists before the root runs.
  Expr use(Value* value);
  /// The inferred shape of the root's output. Declines if the rank is unknown.
  [[nodiscard]] const Shape& output_shape(size_t slot = 0) const;

  Expr op(OpId op, const Exprs& inputs, Attributes attributes = {});
  Exprs op_with_outputs(OpId op, const Exprs& inputs, size_t output_count, Attributes attributes = {});
  /// The operator and attributes of `node` on other inputs, with `changes` laid over them.
  Expr like(const Node& node, const Exprs& inputs, const Attributes& changes = {});
  /// Copies a canonical graph in, such as a body, and returns its outputs.
  Exprs inline_graph(const Graph& graph, const Exprs& arguments);

  Expr constant(Tensor tensor);
  Expr constant(DType dtype, Ints dims, const std::vector<double>& values);
  Expr scalar(DType dtype, double value);
  /// An int64 vector.
  Expr ints(const Ints& values);
  /// A tensor of one repeated value.
  Expr fill(DType dtype, const Shape& shape, double value);
  /// An int64 vector of these sizes. Dynamic ones are read from the shapes of values in use.
  Expr shape_vector(const Shape& shape);

 private:
  Exprs finish(Node& node);
  Expr size_of_symbol(const Dim& size);

  Graph* graph_;
  Patch* patch_ = nullptr;
  const Node* root_ = nullptr;
  std::unordered_map<const Value*, Value*> stand_ins_;
};

/// Gives a unique name to every node and value that has none.
void name_values(Graph& graph);

}  // namespace onnxfit
