#include "report/json.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "report/text.hpp"
#include "report/text_parts.hpp"

namespace onnxfit {
// Inline, so that the library finds these functions beside their types.
inline namespace {

using Json = nlohmann::ordered_json;

/// A model's names need not be UTF-8. Infinities and NaN become null.
std::string dump(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

/// The library finds the `to_json` overloads for the items of a list, but not for an optional.
template <typename Item>
Json or_null(const Item& item) {
  return item;
}
template <typename Item>
Json or_null(const std::optional<Item>& item) {
  return item ? Json(*item) : Json();
}
Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

void to_json(Json& json, const Dim& dim) {
  if (!dim.is_anonymous()) json = dim.is_static() ? Json(dim.value()) : Json(dim.text());
}

void to_json(Json& json, const Port& port) {
  json = {{"name", port.name}, {"type", dtype_name(port.type.dtype)}, {"shape", or_null(port.type.shape)}};
}

void to_json(Json& json, const ModelSummary& model) {
  json = {{"path", or_null(model.path)},
          {"nodes", model.nodes},
          {"opset", model.opset},
          {"inputs", model.inputs},
          {"outputs", model.outputs}};
}

void to_json(Json& json, const TargetSummary& target) {
  json = {{"name", target.name},
          {"version", or_null(target.version)},
          {"standing", standing_name(target.standing)},
          {"caveats", target.caveats},
          {"host_fallback", target.host_fallback}};
}

void to_json(Json& json, const Blocker::Instance& node) {
  json = {{"name", node.name}, {"op", node.op}, {"found", node.found}};
}

void to_json(Json& json, const Blocker* blocker) {
  json = {{"cause", cause_name(blocker->cause)},
          {"need", blocker->need},
          {"ops", blocker->ops},
          {"partitions", blocker->partitions},
          {"remedy", remedy_name(blocker->remedy)},
          {"host_nodes", blocker->host_nodes},
          {"nodes", blocker->nodes}};
}

void to_json(Json& json, DataSizes sizes) {
  if (sizes != DataSizes::none) json = sizes == DataSizes::measured ? "measured" : "unknown";
}

void to_json(Json& json, const Coverage& coverage) {
  json = {{"fits", fit_name(coverage.fit)},
          {"partitions", coverage.partitions},
          {"nodes", coverage.nodes},
          {"device_nodes", coverage.device_nodes},
          {"multiply_adds", coverage.multiply_adds},
          {"device_multiply_adds", coverage.device_multiply_adds}};
}

void to_json(Json& json, const Float16Result::Point& point) {
  json = {{"tensor", point.tensor}, {"error", point.error}, {"peak", point.peak}, {"peak_tensor", point.peak_tensor}};
}

void to_json(Json& json, const Float16Result& result) {
  json = {{"error", result.error ? Json(*result.error) : Json()},
          {"measured_on", result.error ? Json(result.on_samples ? "samples" : "seeded") : Json()},
          {"converted_nodes", result.converted_nodes},
          {"casts", result.casts},
          {"along_graph", result.along_graph}};
}

void to_json(Json& json, const QuantizationLoss& loss) {
  json = {{"summary", dequantized_summary(loss)},
          {"nodes", loss.nodes},
          {"float_weights", loss.float_weights},
          {"bytes_before", loss.bytes_before},
          {"bytes_after", loss.bytes_after}};
}

void to_json(Json& json, const OutputError& output) {
  json = {{"name", output.name},
          {"error", or_null(output.error)},
          {"judged", output.judged},
          {"fault", or_null(output.fault)}};
}

void to_json(Json& json, const LayerCost& layer) {
  json = {{"name", layer.name}, {"op", layer.op}, {"cause", layer.cause}, {"share", layer.share}};
}

void to_json(Json& json, const Quantization& summary) {
  json = {{"precision", summary.precision},
          {"forecast", summary.forecast},
          {"calibration_samples", summary.calibration_samples},
          {"test_samples", summary.test_samples},
          {"max_error", summary.max_error},
          {"quantizers", summary.quantizers},
          {"wide_quantizers", summary.wide_quantizers},
          {"outputs", summary.outputs},
          {"layers", summary.layers},
          {"calibration_sets", summary.calibration_sets}};
}

void to_json(Json& json, const Obstacle::Route& tried) {
  json = {{"rule", tried.rule}, {"blocked_by", tried.blocked_by}};
}

void to_json(Json& json, const Obstacle& obstacle) {
  json = {{"op", obstacle.op},
          {"nodes", obstacle.nodes},
          {"need", obstacle.need},
          {"found", obstacle.found},
          {"routes", obstacle.routes}};
}

void to_json(Json& json, const StageSummary& stage) {
  json = {{"file", stage.plan.file},
          {"place", place_name(stage.plan.place)},
          {"nodes", stage.nodes},
          {"multiply_adds", stage.multiply_adds},
          {"data_sizes", stage.data_sizes},
          {"start_nodes", stage.plan.start_nodes},
          {"end_nodes", stage.plan.end_nodes},
          {"compile_command", or_null(stage.compile_command)}};
}

void to_json(Json& json, const Boundary& boundary) {
  const auto& measured = boundary.measured;
  const Range& range = measured ? measured->range : boundary.proven_range;
  json = Port{boundary.tensor, boundary.type};
  json["stage"] = boundary.stage;
  json["leaves_device"] = boundary.leaves_device;
  json["bytes"] = boundary.bytes;
  json["range"] = Json::array({range.low, range.high});
  json["int8_error"] = measured ? Json(measured->int8_error) : Json();
  json["worst_channel_int8_error"] = measured ? Json(measured->worst_channel_error) : Json();
  json["reason"] = boundary.reason;
}

void to_json(Json& json, Report::Data data) {
  if (data != Report::Data::none) json = data == Report::Data::samples ? "samples" : "seeded";
}

void to_json(Json& json, const LatencyEstimate& latency) {
  json = {{"stages_ms", latency.stages},
          {"total_ms", latency.total},
          {"host_alone_ms", latency.host_alone},
          {"pays", latency.pays()}};
}

void to_json(Json& json, const std::vector<ReportTable>& tables) {
  json = Json::object();
  for (const ReportTable& table : tables) {
    Json& rows = json[table.key] = Json::array();
    for (const Strings& cells : table.rows) {
      Json& row = rows.emplace_back(Json::object());
      for (size_t i = 0; i < std::min(cells.size(), table.columns.size()); ++i) row[table.columns[i]] = cells[i];
    }
  }
}

void to_json(Json& json, const Verification::Output& compared) {
  json = {{"name", compared.name}, {"error", compared.error}, {"matches", compared.matches}};
}

void to_json(Json& json, const Verification::Blame& first) {
  json = {{"tensor", first.tensor}, {"nodes", first.nodes}, {"rules", first.rules}};
}

void to_json(Json& json, const Verification& verification) {
  json = {{"status", status_name(verification.status)},
          {"summary", verification.summary},
          {"samples", verification.samples},
          {"inner_tensors", verification.inner_tensors},
          {"outputs", verification.outputs},
          {"blame", or_null(verification.blame)},
          {"notes", verification.notes}};
}

void to_json(Json& json, const Confirmation::Finding& found) {
  json = {{"form", or_null(found.form)}, {"outcome", found.outcome},       {"message", found.message},
          {"nodes", found.nodes},        {"reproducer", found.reproducer}, {"real_weights", found.real_weights}};
}

void to_json(Json& json, const Confirmation& confirmation) {
  json = {{"accepted", confirmation.accepted},
          {"outputs_match", confirmation.outputs_match},
          {"summary", confirmation.summary},
          {"rounds", confirmation.rounds},
          {"runs", confirmation.runs},
          {"findings", confirmation.findings},
          {"profile", or_null(confirmation.profile)}};
}

void to_json(Json& json, const Report& report) {
  report.for_each_field(
      [&](const char* name, const auto& value, const std::string& /*note*/ = {}) { json[name] = or_null(value); });
}

void to_json(Json& json, const Target& target) {
  const Profile& profile = target.profile();
  Json operators = Json::object();
  for (const OperatorSummary& entry : profile.operators()) operators[entry.op] = entry.requirements;
  json = {{"name", profile.name},
          {"description", profile.description},
          {"version", or_null(profile.version)},
          {"versions", profile.versions},
          {"standing", standing_name(profile.standing)},
          {"sources", profile.sources},
          {"caveats", profile.caveats},
          {"host_fallback", target.host_fallback()},
          {"quantizes", profile.quantizes},
          {"opsets", Json::array({target.min_opset(), target.max_opset()})},
          {"limits", profile.limits()},
          {"operators", operators},
          {"allows_unlisted", profile.allows_unlisted()},
          {"denied", profile.denied_operators()}};
}

void to_json(Json& json, const Rule& rule) {
  json = {{"name", rule.name},
          {"ops", split_text(rule.roots.text(), " ")},
          {"kind", kind_name(rule.kind)},
          {"accuracy", accuracy_name(rule.accuracy)},
          {"identity", rule.identity}};
}

void to_json(Json& json, const RunReport::Stage& timed) {
  json = {{"file", timed.file}, {"place", timed.place}, {"mean_ms", timed.mean_ms}, {"fastest_ms", timed.fastest_ms}};
}

void make_printable(Json& json) {
  if (json.is_string()) json = printable(json.get_ref<const std::string&>());
  if (!json.is_structured()) return;
  for (Json& member : json) make_printable(member);
}

}  // namespace

std::string report_json(const Report& report) { return dump(report); }

std::string printable_report_json(const Report& report) {
  Json json = report;
  make_printable(json);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string checks_json(std::span<const Report> reports) {
  const bool fits = !reports.empty() && std::ranges::all_of(reports, &Report::succeeded);
  return dump({{"fits", fits}, {"reports", reports}});
}

std::string verification_json(const Verification& verification) { return dump(verification); }

std::string run_json(const RunReport& run) {
  return dump({{"runs", run.runs},
               {"stages", run.stages},
               {"total_ms", run.total_ms},
               {"outputs", run.outputs},
               {"saved", or_null(run.saved)},
               {"verification", {{"status", run.verification.status}, {"summary", run.verification.summary}}}});
}

std::string probe_json(const ProbeReport& probe) {
  return dump({{"profile", probe.profile},
               {"opsets", Json::array({probe.min_opset, probe.max_opset})},
               {"supported", probe.supported},
               {"limited", probe.limited},
               {"missing", probe.missing},
               {"differing", probe.differing},
               {"compared", probe.compared},
               {"runs", probe.runs},
               {"resumed", probe.resumed}});
}

std::string targets_json(std::span<const Target> targets) { return dump({{"targets", targets}}); }

std::string rules_json(const Rules& rules) { return dump({{"rules", rules}}); }

}  // namespace onnxfit
