#include "partition/units.hpp"

#include <algorithm>
#include <unordered_map>

#include "ops/traits.hpp"
#include "quant/group.hpp"

namespace onnxfit {
namespace {

// Each price outweighs many of the one before, and millions of them fit in a flow.
constexpr int64_t largest_size = int64_t{1} << 34U;
constexpr int64_t unknown_rank_price = int64_t{1} << 37U;
constexpr int64_t sealed_price = int64_t{1} << 39U;

class UnitMaker {
 public:
  UnitMaker(const NodeTable& table, std::vector<bool> runnable, const PartitionRules& rules)
      : table_(table),
        rules_(rules),
        runnable_(std::move(runnable)),
        copied_(table.size()),
        unit_of_(table.size(), no_index) {}

  UnitGraph make() {
    refuse_broken_groups();
    choose_copies();
    for (int i = 0; i < table_.size(); ++i) {
      if (table_.is_live(i) && !copied_[i]) place(i);
    }
    for (const Value* output : table_.graph().outputs()) {
      if (output->producer()) link_of(*output);
    }
    return std::move(graph_);
  }

 private:
  /// A QuantizeLinear or DequantizeLinear with constant parameters.
  [[nodiscard]] bool is_converter(int index, Trait kind) const {
    const auto& operands = table_.operands(index);
    return has(table_.node(index), kind) && !operands.empty() && table_.node(index).output() &&
           std::all_of(operands.begin() + 1, operands.end(), [](const Value* v) { return v->constant() != nullptr; });
  }
  [[nodiscard]] bool is_dequantizer(int index) const { return is_converter(index, Trait::dequantize); }

  /// The node whose result this one quantizes, if it does.
  [[nodiscard]] int quantized_node(int index) const {
    if (!is_converter(index, Trait::quantize)) return no_index;
    const int source = table_.producer_of(*table_.operands(index).front());
    return source == no_index || is_dequantizer(source) ? no_index : source;
  }

  /// An operator follows its converters to the host if it is in a QDQ group. One side alone may
  /// be a float model's integer input or output, so that counts only if the profile says so.
  void refuse_broken_groups() {
    std::vector<bool> broken(table_.size());
    for (int i = 0; i < table_.size(); ++i) {
      for (const int source : table_.sources(i)) {
        if (is_dequantizer(source) && !table_.gives_output(source) && !runnable_[source]) broken[i] = true;
      }
      if (const int source = quantized_node(i); source != no_index && !runnable_[i]) broken[source] = true;
    }
    for (int i = 0; i < table_.size(); ++i) {
      if (!broken[i] || !runnable_[i] || !(rules_.keep_qdq_groups || is_quantized(table_.node(i)))) continue;
      runnable_[i] = false;
      graph_.kept_with_converters.push_back(i);
    }
  }

  /// A node is copied if every stage that may need it can run it.
  void choose_copies() {
    const auto could_be_copied = [&](int i) {
      if (table_.gives_output(i)) return false;
      return table_.is_fixed(i) || (is_dequantizer(i) && rules_.may_cross(table_.operands(i).front()->dtype()));
    };
    std::vector<bool> wanted_by_device(table_.size());
    for (int i = table_.size() - 1; i >= 0; --i) {
      if (could_be_copied(i) && !wanted_by_device[i]) runnable_[i] = false;
      if (!runnable_[i] || !table_.is_live(i)) continue;
      for (const int source : table_.sources(i)) wanted_by_device[source] = true;
    }
    for (int i = 0; i < table_.size(); ++i) {
      const bool complete = std::ranges::all_of(table_.sources(i), [&](int source) { return copied_[source]; });
      copied_[i] = could_be_copied(i) && (runnable_[i] || !wanted_by_device[i]) && (complete || !table_.is_fixed(i));
    }
  }

  /// The unit that a QuantizeLinear belongs to, if any.
  [[nodiscard]] int unit_to_join(int index) const {
    const int source = quantized_node(index);
    if (source == no_index || unit_of_[source] == no_index || !rules_.may_cross(table_.node(index).output()->dtype()))
      return no_index;
    return runnable_[index] || !graph_.units[unit_of_[source]].runnable ? unit_of_[source] : no_index;
  }

  void place(int index) {
    int unit = unit_to_join(index);
    if (unit == no_index) {
      unit = static_cast<int>(graph_.units.size());
      graph_.units.push_back({.runnable = runnable_[index], .heavy = is_heavy(table_.node(index))});
    }
    unit_of_[index] = unit;
    graph_.units[unit].nodes.push_back(index);
    for (const Value* operand : table_.operands(index)) read(unit, *operand);
  }

  void read(int unit, const Value& operand) {
    const Value* value = &operand;
    int producer = table_.producer_of(*value);
    while (producer != no_index && copied_[producer]) {
      if (table_.is_fixed(producer)) return;
      value = table_.operands(producer).front();
      producer = table_.producer_of(*value);
    }
    if (producer == no_index ? !value->is_input() : unit_of_[producer] == unit) return;
    link_of(*value).readers.push_back(unit);
    if (producer != no_index) graph_.units[unit].sources.push_back(unit_of_[producer]);
  }

  Link& link_of(const Value& value) {
    const auto [entry, is_new] = links_.try_emplace(&value, static_cast<int>(graph_.links.size()));
    if (!is_new) return graph_.links[entry->second];

    Link link{.value = &value};
    if (const int producer = table_.producer_of(value); producer != no_index) {
      link.producer = unit_of_[producer];
      graph_.units[link.producer].results.push_back(entry->second);
    }
    // The model's own interface is the user's to declare, so only the profile can object to it.
    const bool typed = is_typed_tensor(value.type);
    link.sealed = typed ? !rules_.may_cross(value.dtype()) : !value.is_input() && !value.is_output();
    link.penalised = link.sealed || !value.type.shape;
    if (link.penalised) {
      link.price = link.sealed ? sealed_price : unknown_rank_price;
    } else {
      link.price = static_cast<int64_t>(std::min(typical_bytes(value), static_cast<double>(largest_size)));
    }
    return graph_.links.emplace_back(std::move(link));
  }

  const NodeTable& table_;
  const PartitionRules& rules_;
  std::vector<bool> runnable_;
  std::vector<bool> copied_;
  std::vector<int> unit_of_;
  std::unordered_map<const Value*, int> links_;
  UnitGraph graph_;
};

}  // namespace

double typical_bytes(const Value& value) { return typical_elements(value) * std::max(bit_width(value.dtype()), 8) / 8; }

double device_seconds(const Costs& costs, double work, double bytes) {
  return costs.seconds_per_stage + (bytes / costs.transfer_bytes_per_second) +
         (work / costs.device_multiply_adds_per_second);
}

bool is_typed_tensor(const Type& type) { return type.opaque.empty() && type.dtype != DType::undefined; }

UnitGraph make_units(const NodeTable& table, std::vector<bool> runnable, const PartitionRules& rules) {
  return UnitMaker(table, std::move(runnable), rules).make();
}

}  // namespace onnxfit
