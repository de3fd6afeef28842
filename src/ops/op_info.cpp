#include "ops/op_info.hpp"

#include <stdexcept>

#include "ops/families/family.hpp"

namespace onnxfit {

void OpTable::add(const OpInfo& shared, std::initializer_list<OpInfo> entries) {
  for (OpInfo info : entries) {
    const auto inherit = [&](auto... field) { ((info.*field = info.*field ? info.*field : shared.*field), ...); };
    inherit(&OpInfo::limit, &OpInfo::type, &OpInfo::range, &OpInfo::special_values, &OpInfo::evaluate,
            &OpInfo::contents, &OpInfo::multiply_adds);
    info.traits = info.traits | shared.traits;
    if (info.roles == OpInfo().roles) info.roles = shared.roles;
    if (shared.history.restate && !info.history.restate) info.history = shared.history;
    for (const OpId op : info.ops.ops()) add(op, info);
  }
}

void OpTable::add(OpId op, const OpInfo& info) {
  if (std::exchange(present_.at(op.index()), true)) throw std::logic_error(op.name() + " has two records");
  records_[op.index()] = info;
  if (info.float_op) records_[info.float_op.index()].quantized_op = op;
}

const OpTable& op_table() {
  static const OpTable table = [] {
    using namespace families;  // NOLINT(google-build-using-namespace)
    OpTable ops;
    for (const auto add : {add_elementwise, add_reductions, add_views, add_movement, add_indexing, add_generators,
                           add_windows, add_products, add_normalizations, add_resampling, add_quantizers,
                           add_control_flow, add_classical, add_contrib, add_qonnx})
      add(ops);
    return ops;
  }();
  return table;
}

}  // namespace onnxfit
