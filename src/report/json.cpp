#include "report/json.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "report/catalog.hpp"
#include "report/dequantized.hpp"

namespace onnxfit {
namespace {

using Json = nlohmann::ordered_json;

/// A model's names need not be UTF-8. Infinities and NaN become null.
std::string dump(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

template <typename Items, typename Convert>
Json list(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

template <typename Item, typename Convert>
Json maybe(const std::optional<Item>& item, Convert convert) {
  return item ? convert(*item) : Json();
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json dim_json(const Dim& dim) {
  if (dim.is_static()) return dim.value();
  return dim.is_anonymous() ? Json() : Json(dim.text());
}

Json tensor_json(const std::string& name, const Type& type) {
  return {{"name", name},
          {"type", dtype_name(type.dtype)},
          {"shape", maybe(type.shape, [](const Shape& shape) { return list(shape, dim_json); })}};
}

Json port_json(const Port& port) { return tensor_json(port.name, port.type); }

Json model_json(const ModelSummary& model) {
  return {{"path", text_or_null(model.path)},
          {"nodes", model.nodes},
          {"opset", model.opset},
          {"inputs", list(model.inputs, port_json)},
          {"outputs", list(model.outputs, port_json)}};
}

Json target_json(const TargetSummary& target) {
  return {{"name", target.name},
          {"version", text_or_null(target.version)},
          {"standing", standing_name(target.standing)},
          {"caveats", target.caveats},
          {"host_fallback", target.host_fallback}};
}

Json blocker_json(const Blocker* blocker) {
  const auto instance = [](const Blocker::Instance& node) {
    return Json{{"name", node.name}, {"op", node.op}, {"found", node.found}};
  };
  return {{"cause", cause_name(blocker->cause)},
          {"need", blocker->need},
          {"ops", blocker->ops},
          {"partitions", blocker->partitions},
          {"remedy", remedy_name(blocker->remedy)},
          {"nodes", list(blocker->nodes, instance)}};
}

Json coverage_json(const Coverage& coverage) {
  return {{"fits", fit_name(coverage.fit)},
          {"partitions", coverage.partitions},
          {"nodes", coverage.nodes},
          {"device_nodes", coverage.device_nodes},
          {"multiply_adds", coverage.multiply_adds},
          {"device_multiply_adds", coverage.device_multiply_adds}};
}

Json dequantized_json(const QuantizationLoss& loss) {
  return {{"summary", dequantized_summary(loss)},
          {"nodes", loss.nodes},
          {"float_weights", loss.float_weights},
          {"bytes_before", loss.bytes_before},
          {"bytes_after", loss.bytes_after}};
}

Json obstacle_json(const Obstacle& obstacle) {
  const auto route = [](const Obstacle::Route& tried) {
    return Json{{"rule", tried.rule}, {"blocked_by", tried.blocked_by}};
  };
  return {{"op", obstacle.op},
          {"nodes", obstacle.nodes},
          {"need", obstacle.need},
          {"found", obstacle.found},
          {"routes", list(obstacle.routes, route)}};
}

Json stage_json(const StageSummary& stage) {
  return {{"file", stage.plan.file},
          {"place", place_name(stage.plan.place)},
          {"nodes", stage.nodes},
          {"multiply_adds", stage.multiply_adds},
          {"start_nodes", stage.plan.start_nodes},
          {"end_nodes", stage.plan.end_nodes},
          {"compile_command", text_or_null(stage.compile_command)}};
}

Json boundary_json(const Boundary& boundary) {
  const auto& measured = boundary.measured;
  const Range& range = measured ? measured->range : boundary.proven_range;
  Json json = tensor_json(boundary.tensor, boundary.type);
  json["stage"] = boundary.stage;
  json["leaves_device"] = boundary.leaves_device;
  json["bytes"] = boundary.bytes;
  json["range"] = Json::array({range.low, range.high});
  json["int8_error"] = measured ? Json(measured->int8_error) : Json();
  json["worst_channel_int8_error"] = measured ? Json(measured->worst_channel_error) : Json();
  json["reason"] = boundary.reason;
  return json;
}

Json data_json(Report::Data data) {
  if (data == Report::Data::none) return {};
  return data == Report::Data::samples ? "samples" : "seeded";
}

Json latency_json(const LatencyEstimate& latency) {
  return {{"stages_ms", latency.stages},
          {"total_ms", latency.total},
          {"host_alone_ms", latency.host_alone},
          {"pays", latency.pays()}};
}

Json tables_json(const std::vector<ReportTable>& tables) {
  Json json = Json::object();
  for (const ReportTable& table : tables) {
    json[table.key] = list(table.rows, [&](const Strings& cells) {
      Json row = Json::object();
      for (size_t i = 0; i < std::min(cells.size(), table.columns.size()); ++i) row[table.columns[i]] = cells[i];
      return row;
    });
  }
  return json;
}

Json verification_object(const Verification& verification) {
  const auto output = [](const Verification::Output& compared) {
    return Json{{"name", compared.name}, {"error", compared.error}, {"matches", compared.matches}};
  };
  const auto blame = [](const Verification::Blame& first) {
    return Json{{"tensor", first.tensor}, {"nodes", first.nodes}, {"rules", first.rules}};
  };
  return {{"status", status_name(verification.status)},
          {"summary", verification.summary},
          {"samples", verification.samples},
          {"inner_tensors", verification.inner_tensors},
          {"outputs", list(verification.outputs, output)},
          {"blame", maybe(verification.blame, blame)},
          {"notes", verification.notes}};
}

Json confirmation_json(const Confirmation& confirmation) {
  const auto finding = [](const Confirmation::Finding& found) {
    return Json{{"form", text_or_null(found.form)}, {"outcome", found.outcome},
                {"message", found.message},         {"nodes", found.nodes},
                {"reproducer", found.reproducer},   {"real_weights", found.real_weights}};
  };
  return {{"accepted", confirmation.accepted},
          {"outputs_match", confirmation.outputs_match},
          {"summary", confirmation.summary},
          {"rounds", confirmation.rounds},
          {"runs", confirmation.runs},
          {"findings", list(confirmation.findings, finding)},
          {"profile", text_or_null(confirmation.profile)}};
}

Json report_object(const Report& report) {
  return {{"ok", report.succeeded()},
          {"model", model_json(report.model)},
          {"target", target_json(report.target)},
          {"as_is", maybe(report.as_is, coverage_json)},
          {"pinned", maybe(report.pinned, coverage_json)},
          {"after_fit", maybe(report.after, coverage_json)},
          {"dequantized", maybe(report.dequantized, dequantized_json)},
          {"needs_shapes", list(report.needs_shapes, port_json)},
          {"assumed_shapes", report.assumed_shapes},
          {"blockers", list(report.blockers(), blocker_json)},
          {"obstacles", list(report.obstacles, obstacle_json)},
          {"rules", report.applied_rules},
          {"approximate", report.approximate},
          {"stages", list(report.stages, stage_json)},
          {"boundaries", list(report.boundaries, boundary_json)},
          {"measured_on", data_json(report.measured_on)},
          {"latency_estimate", maybe(report.latency, latency_json)},
          {"tables", tables_json(report.tables)},
          {"notes", report.notes},
          {"verification", maybe(report.verification, verification_object)},
          {"confirmation", maybe(report.confirmation, confirmation_json)},
          {"folder", text_or_null(report.folder)},
          {"generated_files", report.generated_files},
          {"next", text_or_null(report.next)}};
}

Json profile_json(const Target& target) {
  const Profile& profile = target.profile();
  Json operators = Json::object();
  for (const OperatorSummary& entry : profile.operators()) operators[entry.op] = entry.requirements;
  return {{"name", profile.name},
          {"description", profile.description},
          {"version", text_or_null(profile.version)},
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

Json rule_json(const Rule& rule) {
  return {{"name", rule.name},
          {"ops", split_text(rule.roots.text(), " ")},
          {"kind", kind_name(rule.kind)},
          {"accuracy", accuracy_name(rule.accuracy)},
          {"identity", rule.identity}};
}

void make_printable(Json& json) {
  if (json.is_string()) json = printable(json.get_ref<const std::string&>());
  if (!json.is_structured()) return;
  for (Json& member : json) make_printable(member);
}

}  // namespace

std::string report_json(const Report& report) { return dump(report_object(report)); }

std::string printable_report_json(const Report& report) {
  Json json = report_object(report);
  make_printable(json);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string checks_json(std::span<const Report> reports) {
  const bool fits = !reports.empty() && std::ranges::all_of(reports, &Report::succeeded);
  return dump({{"fits", fits}, {"reports", list(reports, report_object)}});
}

std::string verification_json(const Verification& verification) { return dump(verification_object(verification)); }

std::string run_json(const RunReport& run) {
  const auto stage = [](const RunReport::Stage& timed) {
    return Json{
        {"file", timed.file}, {"place", timed.place}, {"mean_ms", timed.mean_ms}, {"fastest_ms", timed.fastest_ms}};
  };
  return dump({{"runs", run.runs},
               {"stages", list(run.stages, stage)},
               {"total_ms", run.total_ms},
               {"outputs", list(run.outputs, port_json)},
               {"saved", text_or_null(run.saved)},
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

std::string targets_json(std::span<const Target> targets) { return dump({{"targets", list(targets, profile_json)}}); }

std::string rules_json(const Rules& rules) { return dump({{"rules", list(rules, rule_json)}}); }

}  // namespace onnxfit
