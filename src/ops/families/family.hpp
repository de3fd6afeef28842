#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ir/range.hpp"
#include "ir/symbols.hpp"
#include "ops/geometry.hpp"
#include "ops/op_info.hpp"
#include "ops/operands.hpp"
#include "ops/ranges.hpp"

// The families of operators, and the parts that their records share.
namespace onnxfit::families {

void add_elementwise(OpTable& ops);
void add_reductions(OpTable& ops);
void add_views(OpTable& ops);
void add_movement(OpTable& ops);
void add_indexing(OpTable& ops);
void add_generators(OpTable& ops);
void add_windows(OpTable& ops);
void add_products(OpTable& ops);
void add_normalizations(OpTable& ops);
void add_resampling(OpTable& ops);
void add_quantizers(OpTable& ops);
void add_control_flow(OpTable& ops);
void add_classical(OpTable& ops);
void add_contrib(OpTable& ops);
void add_qonnx(OpTable& ops);

using Moved = MovedAttribute::Kind;
using Limit = std::optional<int64_t>;

inline constexpr double infinity = std::numeric_limits<double>::infinity();
/// What follows from `Trait::movement`.
inline constexpr Trait moves_data =
    Trait::movement | Trait::selection | Trait::exact | Trait::non_expansive | Trait::homogeneous;

/// Of QLinearConv and QLinearMatMul.
inline constexpr std::array qlinear_roles{Role::data,    Role::setting, Role::setting, Role::weights, Role::setting,
                                          Role::setting, Role::setting, Role::setting, Role::data};

// Types.

/// Does nothing for an omitted output.
void set_output(Node& node, size_t slot, DType dtype, std::optional<Shape> shape);
/// Output 0, with the element type of input 0.
void set_output(Node& node, std::optional<Shape> shape);
void same_type(Node& node);
/// The same, for a node whose `axis` must be in range.
void same_type_with_axis(Node& node);
/// The more precise of two sizes that must be equal. Throws `Error`, naming `what`, if they cannot be.
Dim same_size(const Dim& a, const Dim& b, std::string_view what);
/// Null if the rank is unknown. Throws `Error` if it is out of range.
const Shape* shape_of_rank(const Value* value, size_t least, size_t most = SIZE_MAX);
/// The sizes that a shape operand lists, as far as they are known.
std::optional<Shape> listed_shape(const Value* list);
/// The size of an axis, if it is there and static.
std::optional<int64_t> length_of(const Value* value, int64_t axis);
/// The slot of `Role::weights`.
size_t weights_slot(const Node& node);
/// The element type that a convolution or a matrix product gives.
DType product_dtype(const Node& node);
inline Limit batch_size(const Node& node, size_t /*slot*/) { return length_of(node.input(0), 0).value_or(1); }

// Ranges.

Range operand_range(const Node& node, size_t slot, Range if_omitted = {});
inline Range first_range(const Node& node) { return operand_range(node, 0); }
/// Combines the operands from slot `first` on.
template <Range (*combine)(const Range&, const Range&), size_t first = 0>
Range fold_ranges(const Node& node) {
  Range range = operand_range(node, first);
  for (size_t slot = first + 1; slot < node.inputs().size(); ++slot) range = combine(range, operand_range(node, slot));
  return range;
}
template <int low, int high>
Range between(const Node& /*node*/) {
  return {low, high};
}
inline Range nonnegative(const Node& /*node*/) { return {0, infinity}; }
/// The size of an axis of the first operand, or infinity.
double size_along(const Node& node, int64_t axis);
/// Also bounds every partial sum. Rounding errors pile up, so only exact sums keep finite bounds.
Range sum_of(const Range& term, double count, DType type);

// Special values.

inline Presence possible_if(bool condition) { return condition ? Presence::possible : Presence::never; }
SpecialValues operator|(SpecialValues a, SpecialValues b);
/// NaN or an infinity only where an operand holds the same.
SpecialValues preserved(const Node& node);
/// For an operator that is defined for all finite operands.
SpecialValues defined_everywhere(const Node& node);
inline SpecialValues defined_with_epsilon(const Node& node) {
  return node.float_attr("epsilon", 1) > 0 ? defined_everywhere(node) : SpecialValues{};
}
/// For an operator with weights, which are not read.
SpecialValues of_layer(const Node& node);
SpecialValues special_values_in(const Tensor& tensor);
/// Reads the elements of a constant that is no weight.
Range exact_range_of(const Value& value);

// Evaluation.

/// From a function of one or two doubles, of one or two integers, or of either.
template <typename Number, typename Function>
Number kernel(Number a, Number b) {
  if constexpr (std::is_invocable_v<Function, Number>) {
    return static_cast<Number>(Function()(a));
  } else {
    return static_cast<Number>(Function()(a, b));
  }
}
template <typename Real, typename Integer = Real>
Kernels kernels(Real /*on_reals*/, Integer /*on_integers*/ = {}) {
  return {kernel<double, Real>, kernel<int64_t, Integer>};
}
template <typename Real>
Kernels on_reals(Real /*function*/) {
  return {.real = kernel<double, Real>};
}
template <typename Integer>
Kernels on_integers(Integer /*function*/) {
  return {.integer = kernel<int64_t, Integer>};
}

/// Applies kernels to operands that broadcast.
Results evaluate_with(const Node& node, Kernels kernels);
inline Results evaluate_elementwise(const Node& node) { return evaluate_with(node, info_of(node).kernels); }
Results evaluate_product(const Node& node);
Results evaluate_choice(const Node& node);
Results evaluate_reduction(const Node& node, Kernels step, bool takes_mean = false);
inline const Tensor& known_operand(const Node& node, size_t slot) { return *node.input(slot)->known; }
inline size_t width_of(const Tensor& tensor) { return static_cast<size_t>(bit_width(tensor.dtype()) / 8); }
/// For an operator with one output, whose elements take whole bytes.
template <std::optional<Tensor> (*compute)(const Node&, const Ints& dims)>
Results moved_bytes(const Node& node) {
  std::optional<Tensor> result =
      bit_width(node.output()->dtype()) < 8 ? std::nullopt : compute(node, *node.output()->dims());
  return result ? Results(std::vector{*std::move(result)}) : std::nullopt;
}

// Contents.

Contents contents_of(const Value* value);
/// Those of the first operand, if it is a vector.
Contents listed_contents(const Node& node);
Contents pick(const std::vector<Dim>& from, const Ints& indices);
Contents pick(const std::vector<Dim>& from, const SliceAxis& slice);

// Work. A dynamic size counts as 1.

double elements(const Value* value);
double size_at(const Value* value, int64_t axis);
double convolution_work(const Node& node);
double product_work(const Node& node);
double attention_work(const Node& node);

}  // namespace onnxfit::families
