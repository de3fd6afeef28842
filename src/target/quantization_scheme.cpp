#include "target/quantization_scheme.hpp"

#include <cmath>

#include "target/profile_field.hpp"

namespace onnxfit {
namespace {

std::set<OpId> read_operator_set(const Field& list) {
  std::set<OpId> ops;
  for (const std::string& name : list.ops()) ops.insert(OpId::intern(name));
  return ops;
}

void read_fixed_range(const Field& entry, QuantizationScheme& into) {
  entry.allow_keys("ops low high");
  const Range range{entry.get("low").number(), entry.get("high").positive()};
  if (!(range.low <= 0 && std::isfinite(range.low))) entry.get("low").must_be("0 or less");
  for (const OpId op : read_operator_set(entry.get("ops"))) into.fixed_ranges[op] = range;
}

}  // namespace

void read_quantization(const Field& table, QuantizationScheme& into) {
  table.allow_keys(
      "precisions activations symmetric per_channel float_bias mixes_widths operators inputs_only shared_scales "
      "fixed_ranges explicit_relu calibration_set skip");
  if (into.precisions.empty()) into.precisions = {Precision::int8};
  if (const auto list = table.find("precisions")) {
    into.precisions.clear();
    for (const Field& item : list->items())
      into.precisions.push_back(item.choice({"int8", "int16"}) == 0 ? Precision::int8 : Precision::int16);
  }
  if (const auto field = table.find("activations"))
    into.signed_activations = field->choice({"unsigned", "signed"}) == 1;
  if (const auto field = table.find("symmetric")) into.symmetric = field->boolean();
  if (const auto list = table.find("per_channel")) into.per_channel = read_operator_set(*list);
  if (const auto field = table.find("float_bias")) into.float_bias = field->boolean();
  if (const auto field = table.find("mixes_widths")) into.mixes_widths = field->boolean();
  if (const auto field = table.find("explicit_relu")) into.explicit_relu = field->boolean();
  if (const auto list = table.find("operators")) into.operators = read_operator_set(*list);
  if (const auto field = table.find("inputs_only")) into.inputs_only = field->boolean();
  if (const auto list = table.find("shared_scales")) into.shared_scales = read_operator_set(*list);
  if (const auto list = table.find("fixed_ranges")) {
    into.fixed_ranges.clear();
    for (const Field& entry : list->items()) read_fixed_range(entry, into);
  }
  if (const auto field = table.find("calibration_set"))
    into.calibration_set = static_cast<CalibrationFormat>(field->choice({"npy", "nhwc-npy", "npy-list"}));
  if (const auto list = table.find("skip")) {
    into.skipped.clear();
    for (const Field& item : list->items()) {
      into.skipped.insert(static_cast<QuantizationStep>(
          item.choice({"equalization", "ranges", "rounding", "bias-correction", "widening"})));
    }
  }
}

}  // namespace onnxfit
