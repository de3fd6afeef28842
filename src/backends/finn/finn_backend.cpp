// fold parameters → describe tensors as integer streams → tidy the streams → write them as a graph
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "backends/backend.hpp"
#include "backends/finn/design.hpp"
#include "backends/finn/verify.hpp"
#include "base/embedded.hpp"
#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/onnx_file.hpp"
#include "ops/opsets/export.hpp"
#include "ops/qonnx.hpp"
#include "target/profile.hpp"

namespace onnxfit {
namespace finn {
namespace {

/// The opset that FINN's own transformations write.
constexpr int usual_opset = 11;

JoinBudget budget_of(const Target& target, bool approximate) {
  const int64_t widest = JoinBudget().bits;
  const int64_t bits = target.profile().integer_parameter("join_bits").value_or(widest);
  if (bits < 2 || bits > widest) fail("join_bits is {}; it must be from 2 to {}", bits, widest);
  return {static_cast<int>(bits), approximate};
}

Abilities abilities_of(const Target& target) {
  const auto has = [&](std::string_view key) { return target.profile().integer_parameter(key).value_or(0) != 0; };
  return {has("mixed_datatypes"), has("stream_products"), has("oblong_resampling")};
}

/// FINN streams one sample after another, so an open batch size is 1. Other sizes are the user's to pin.
void pin_batch(Graph& graph, Conversion& conversion) {
  for (Value* input : graph.inputs()) {
    std::optional<Shape>& shape = input->type.shape;
    if (shape && shape->size() > 1 && !shape->front().is_static()) {
      shape->front() = 1;
      conversion.notes.push_back(fmt::format("The batch size of {} is now 1.", in_quotes(input->name)));
    }
    if (input->dims() && element_count(*input->dims()) > 0) continue;
    conversion.obstacles.push_back(
        {"input", {input->name}, "all sizes must be static and above zero; pin them with --shape", input->type.text()});
  }
}

std::string interval_text(Range range) {
  return width_of(range) == 0 ? fmt::format("{}", range.low) : fmt::format("{} to {}", range.low, range.high);
}

void report_joins(const std::vector<Stream*>& streams, Conversion& conversion) {
  ReportTable table{"joins", "Joins", {"node", "lanes", "multipliers", "bits", "accuracy"}};
  for (const Stream* stream : streams) {
    if (!stream->join) continue;
    const Join& sum = *stream->join;
    Strings multipliers;
    for (const Range& range : sum.multipliers) multipliers.push_back(interval_text(range));
    Strings bits;
    for (const int width : sum.lane_bits) bits.push_back(std::to_string(width));
    const std::string accuracy = sum.error == 0 ? "exact"
                                                : fmt::format("{}, within {:.2g} steps",
                                                              sum.approximate ? "approximate" : "rounding", sum.error);
    table.rows.push_back({sum.node, join(sum.lanes, ", "), join(multipliers, ", "),
                          fmt::format("{} -> {}", join(bits, ", "), datatype_bits(hull(stream->ranges))), accuracy});
    conversion.approximate = conversion.approximate || sum.approximate;
  }
  if (!table.rows.empty()) conversion.tables.push_back(std::move(table));
}

void add_notes(const std::vector<Stream*>& streams, Strings& notes) {
  if (const int64_t samples = samples_per_pixel(streams); samples > 1) {
    notes.push_back(
        fmt::format("FINN's windows take one image at a time, so the batch of {} lies side by side in the "
                    "channels, with a copy of the weights for each. A batch of 1 needs less hardware.",
                    samples));
  }
  const auto is_wide = [](const Stream* stream) {
    return !stream->on_host && magnitude(hull(stream->ranges)) > 0x1p24;
  };
  if (const auto wide = std::ranges::find_if(streams, is_wide); wide != streams.end()) {
    notes.push_back(
        fmt::format("The sums of {} can pass 2^24. Hardware holds them, but a float32 simulation rounds them.",
                    in_quotes((*wide)->name)));
  }
}

void set_opsets(CanonicalModel& model) {
  const std::vector<Node*> nodes = model.graph->all_nodes();
  std::erase_if(model.opsets, [&](const Opset& opset) {
    return std::ranges::none_of(nodes, [&](const Node* node) { return node->op.domain() == opset.domain; }) &&
           !opset.domain.empty();
  });
  const auto is_new_trunc = [](const Node* node) { return qonnx_op(*node) == "Trunc" && node->inputs().size() == 6; };
  model.set_opset(qonnx_domain, std::ranges::any_of(nodes, is_new_trunc) ? 2 : 1);
  model.set_opset("", writable_opset(*model.graph, std::clamp(model.opset(), usual_opset, 13)));
}

Conversion convert(CanonicalModel& model, const Target& target, bool approximate) {
  Conversion conversion;
  const JoinBudget budget = budget_of(target, approximate);
  const CanonicalModel folded = model.clone();
  pin_batch(*folded.graph, conversion);
  if (!conversion.obstacles.empty()) return conversion;
  report_progress("streamlining");
  fold_parameters(*folded.graph);
  Design design = streamline(folded, budget, abilities_of(target));
  if (!design.obstacles.empty()) return {.obstacles = std::move(design.obstacles)};

  const std::vector<Stream*> streams = tidy(design);
  if (std::ranges::all_of(streams, &Stream::on_host)) {
    const std::vector<Node*> nodes = folded.graph->nodes();
    return {.obstacles = {{nodes.empty() ? "graph" : nodes.front()->op.name(),
                           nodes.empty() ? Strings() : folded.source_names(*nodes.front()),
                           "FINN needs integer work after a quantizer", "this model has none"}}};
  }
  conversion.notes.insert(conversion.notes.end(), design.notes.begin(), design.notes.end());
  add_notes(streams, conversion.notes);
  report_joins(streams, conversion);
  model.graph = write_graph(*folded.graph, design, streams);
  set_opsets(model);
  return conversion;
}

/// FINN's container sees one folder, so that holds the model too.
std::map<std::string, Bytes> build_files(const CanonicalModel& stage) {
  std::map<std::string, Bytes> files{{"device.onnx", as_bytes(serialize_model(export_model(stage)))}};
  for (const char* name : {"build.py", "config.json", "onnxfit_steps.py"}) {
    files.emplace(name, as_bytes(std::string(embedded_text(fmt::format("src/backends/finn/assets/{}", name)))));
  }
  return files;
}

}  // namespace
}  // namespace finn

Backend finn_backend() {
  return {.convert = finn::convert,
          .verify = finn::verify_streamlined,
          .generate = finn::build_files,
          .takes_optional_inputs = false};
}

}  // namespace onnxfit
