#include "runtime/ranges.hpp"

#include <algorithm>
#include <cmath>

#include "base/progress.hpp"
#include "numerics/compare.hpp"
#include "numerics/instrument.hpp"
#include "ops/opsets/export.hpp"
#include "ops/quantizer.hpp"
#include "partition/tail.hpp"
#include "runtime/isolated_session.hpp"

namespace onnxfit {
namespace {

/// Each named float tensor, once for every feed.
std::map<std::string, std::vector<Tensor>> record(const CanonicalModel& model, const Strings& names,
                                                  std::span<const NamedTensors> feeds) {
  if (names.empty() || feeds.empty()) return {};
  const auto probe = model.clone();
  instrument(*probe.graph, {.watched = names, .nothing_else = true});
  std::vector<Value*> outputs = probe.graph->outputs();
  std::erase_if(outputs, [](const Value* value) { return !is_float(value->dtype()) || !value->producer(); });
  if (outputs.empty()) return {};
  probe.graph->set_outputs(std::move(outputs));

  report_progress("measuring ranges");
  const IsolatedSession session(export_model(probe), 0);
  std::map<std::string, std::vector<Tensor>> recorded;
  for (const NamedTensors& feed : feeds) {
    checkpoint();
    for (auto& [name, tensor] : session.run(feed)) recorded[name].push_back(std::move(tensor));
  }
  return recorded;
}

/// Of the finite elements; [0,0] if there are none.
Range range_of(const std::vector<Tensor>& tensors) {
  Range range{.low = HUGE_VAL, .high = -HUGE_VAL};
  for (const Tensor& tensor : tensors) {
    for (const double element : tensor.doubles()) {
      if (!std::isfinite(element)) continue;
      range.low = std::min(range.low, element);
      range.high = std::max(range.high, element);
    }
  }
  return range.low <= range.high ? range : Range{.low = 0, .high = 0};
}

/// What QuantizeLinear and DequantizeLinear would leave, with the usual scale and zero point for a range.
std::vector<double> through_int8(std::vector<double> elements, const Range& range) {
  const Encoding encoding = Encoding::covering(range, DType::uint8);
  for (double& element : elements) {
    if (std::isfinite(element)) element = encoding.real(encoding.code(element));
  }
  return elements;
}

}  // namespace

Measurements measure_tensors(const CanonicalModel& model, const Strings& names, std::span<const NamedTensors> feeds) {
  Measurements measurements;
  for (const auto& [name, tensors] : record(model, names, feeds)) {
    Measurement& measurement = measurements[name] = {range_of(tensors)};
    for (const Tensor& tensor : tensors) {
      const std::vector<double> rounded = through_int8(tensor.doubles(), measurement.range);
      const Deviation lost = deviation(tensor, Tensor::from_doubles(DType::float64, tensor.dims(), rounded));
      measurement.int8_error = std::max(measurement.int8_error, lost.whole);
      measurement.worst_channel_error = std::max(measurement.worst_channel_error, lost.worst_channel);
    }
  }
  return measurements;
}

std::map<std::string, Range> observe_ranges(const CanonicalModel& model, std::span<const NamedTensors> feeds) {
  std::map<std::string, Range> ranges;
  for (const auto& [name, tensors] : record(model, merged_tensors(NodeTable(*model.graph)), feeds)) {
    ranges[name] = range_of(tensors);
  }
  return ranges;
}

}  // namespace onnxfit
