#pragma once

#include <array>
#include <initializer_list>
#include <optional>
#include <vector>

#include "ops/opsets/history.hpp"
#include "ops/traits.hpp"

namespace onnxfit {

/// Computes one element. A unary operator ignores its second argument, and a reduction folds its elements with it.
/// Floats are computed in double and rounded once, which gives float32's own result for + - * / and sqrt.
struct Kernels {
  double (*real)(double, double) = nullptr;
  int64_t (*integer)(int64_t, int64_t) = nullptr;
};

/// The elements of a short integer tensor, as expressions in dynamic sizes.
using Contents = std::optional<std::vector<Dim>>;
/// The elements of every output.
using Results = std::optional<std::vector<Tensor>>;

/// All that onnxfit knows about an operator. Each function takes a canonical node, and may be null.
struct OpInfo {
  /// The operators that share this entry.
  OpSet ops;
  Trait traits = Trait::none;
  /// By input. The rest are data.
  std::array<Role, 9> roles{};
  /// See `operand_limit`.
  std::optional<int64_t> (*limit)(const Node&, size_t slot) = nullptr;
  /// Sets the outputs' types, which start out unknown. A standard operator's required operands are present, and
  /// without this it is left to libonnx.
  void (*type)(Node&) = nullptr;
  /// Bounds on the first output, in real arithmetic. For a selection, on every output.
  Range (*range)(const Node&) = nullptr;
  /// Of every output. The first input is present.
  SpecialValues (*special_values)(const Node&) = nullptr;
  Kernels kernels;
  /// All inputs are known, and all outputs have static types.
  Results (*evaluate)(const Node&) = nullptr;
  /// Follows dynamic sizes into an output that is a short integer tensor.
  Contents (*contents)(const Node&) = nullptr;
  double (*multiply_adds)(const Node&) = nullptr;
  /// What writing one element costs, relative to Add.
  double effort = 1;
  /// The absolute error of ONNX Runtime's result, where that is a probability or its logarithm.
  double runtime_error = 0;
  /// See `degree_of`.
  double degree = 0;
  /// See `float_op_of`.
  OpId float_op;
  History history;
  /// The table derives it from the `float_op` of another record.
  OpId quantized_op;
};

class OpTable {
 public:
  /// Each entry also has the traits of `shared`, and its roles and functions where it states none.
  /// It has the history of `shared` unless it has a `restate` of its own.
  void add(const OpInfo& shared, std::initializer_list<OpInfo> entries);
  /// Throws `std::logic_error` if the operator has a record already.
  void add(OpId op, const OpInfo& info);

  [[nodiscard]] bool contains(OpId op) const { return op.index() < OpId::known_count && present_[op.index()]; }
  /// An empty record for a custom operator.
  [[nodiscard]] const OpInfo& operator[](OpId op) const { return records_[contains(op) ? op.index() : 0]; }

 private:
  std::vector<OpInfo> records_{OpId::known_count};
  std::array<bool, OpId::known_count> present_{};
};

/// The records of ops/families/.
const OpTable& op_table();
inline const OpInfo& info_of(const Node& node) { return op_table()[node.op]; }

}  // namespace onnxfit
