#include "driver/describe.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "base/text.hpp"
#include "driver/coverage.hpp"
#include "driver/parse_arguments.hpp"
#include "io/files.hpp"
#include "ops/traits.hpp"
#include "ops/work.hpp"

namespace onnxfit {
namespace {

std::vector<Port> ports(const std::vector<Value*>& values) {
  std::vector<Port> result;
  for (const Value* value : values) result.push_back({value->name, value->type});
  return result;
}

/// One obstacle for each operator and need, with the first one's findings and routes.
std::vector<Obstacle> merged(const std::vector<Obstacle>& obstacles) {
  std::vector<Obstacle> result;
  std::map<std::pair<std::string, std::string>, size_t> position;
  for (const Obstacle& obstacle : obstacles) {
    const auto [entry, is_new] = position.emplace(std::pair(obstacle.op, obstacle.need), result.size());
    if (is_new) {
      result.push_back(obstacle);
    } else {
      Strings& nodes = result[entry->second].nodes;
      nodes.insert(nodes.end(), obstacle.nodes.begin(), obstacle.nodes.end());
    }
  }
  return result;
}

/// A leading dash would read as a flag.
std::string operand(const std::string& path) { return path.starts_with('-') ? "./" + path : path; }

void append(Strings& words, const Strings& more) { words.insert(words.end(), more.begin(), more.end()); }

std::string model_operand(const Source& source) { return source.path.empty() ? "model.onnx" : operand(source.path); }

std::string shell_command(Strings words) {
  std::ranges::transform(words, words.begin(), shell_word);
  return join(words, " ");
}

/// The one-element inputs on which the conditions of the main graph's Ifs depend.
Strings switch_inputs(const Graph& graph) {
  std::unordered_set<const Value*> deciding;
  const std::vector<Node*> nodes = graph.nodes();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const bool decides =
        std::ranges::any_of((*node)->outputs(), [&](Value* output) { return deciding.contains(output); });
    if (has(*node, Trait::branch)) deciding.insert((*node)->input(0));
    if (!decides || has(*node, Trait::shape_only)) continue;
    for (const Value* operand : (*node)->operands()) deciding.insert(operand);
  }
  Strings names;
  for (const Value* input : graph.inputs()) {
    if (!deciding.contains(input)) continue;
    if (!input->dims() || element_estimate(*input) != 1) return {};
    names.push_back(input->name);
  }
  return names;
}

size_t device_weight_bytes(const Partition& partition) {
  double bytes = 0;
  for (const Stage& stage : partition.stages) {
    if (stage.place == Place::host) continue;
    std::unordered_set<const Value*> seen;
    for (const Node* node : stage.nodes) {
      for (const Value* operand : node->operands()) {
        if (operand->constant() && seen.insert(operand).second) bytes += byte_estimate(*operand);
      }
    }
  }
  return static_cast<size_t>(bytes);
}

void suggest_values(Report& report, const Graph& graph) {
  if (std::ranges::find(report.obstacles, "If", &Obstacle::op) == report.obstacles.end()) return;
  for (const std::string& name : switch_inputs(graph)) {
    report.notes.push_back(fmt::format("The input {} chooses a branch. If you always pass the same, add --value {}=N.",
                                       in_quotes(name), name));
  }
}

}  // namespace

ModelSummary summarize(const Source& source, const FileModel& written) {
  return {source.path, written.graph->all_nodes().size(), written.opset(), ports(written.graph->inputs()),
          ports(written.graph->outputs())};
}

TargetSummary summarize(const Target& target, const Options& options) {
  const Profile& profile = target.profile();
  Strings words = {target.name()};
  if (!profile.versions.empty() && profile.version != profile.versions.back()) words[0] += "@" + profile.version;
  for (const std::string& word : override_words(options)) {
    words.push_back(word.size() > 40 && !path_exists(word) ? word.substr(0, word.rfind(',', 36)) + ",..." : word);
  }
  return {target.name(), profile.version, join(words, " "), profile.standing, profile.caveats, target.host_fallback()};
}

std::vector<StageSummary> summarize(const Plan& plan, const Partition& partition) {
  std::vector<StageSummary> stages;
  for (size_t i = 0; i < plan.stages.size(); ++i) {
    StageSummary stage{.plan = plan.stages[i], .nodes = partition.stages[i].nodes.size()};
    for (const Node* node : partition.stages[i].nodes) stage.multiply_adds += multiply_adds(*node);
    stages.push_back(std::move(stage));
  }
  return stages;
}

void describe_fitting(Report& report, const Fitting& fitting, const Target& target) {
  report.after = coverage_after(fitting, target);
  set_remedies(report.before(), fitting);
  report.obstacles = merged(fitting.obstacles);
  // The user's own operators come before those that a rule wrote.
  std::unordered_set<std::string_view> blocked_ops;
  for (const Blocker* blocker : report.blockers()) blocked_ops.insert(blocker->ops.begin(), blocker->ops.end());
  std::ranges::stable_partition(
      report.obstacles, [&](const Obstacle& found) { return found.op.empty() || blocked_ops.contains(found.op); });
  report.applied_rules = fitting.applied_rules;
  report.approximate = fitting.approximate;
  report.dequantized = fitting.dequantized;
  report.float16 = fitting.float16;
  report.tables = fitting.tables;
  append(report.notes, fitting.notes);
  suggest_values(report, *fitting.model.graph);
  if (!fitting.fits) return;
  report.latency = estimate_latency(fitting.model, fitting.partition, target);
  report.device_weight_bytes = device_weight_bytes(fitting.partition);
}

void describe_cuts(Report& report, const Fitting& fitting, const Target& target, const FitContext& context,
                   const Measurements& measurements) {
  report.boundaries =
      describe_boundaries(fitting.model, fitting.partition, target, context.partitioning(target), measurements);
  if (context.request.boundary_layout == "nchw" && target.profile().partition.boundary_layout == "nhwc") {
    const Plan plan = make_plan(fitting.model, fitting.partition, target.name(), Layout::nhwc);
    const auto gains = [](const PlanStage& stage) {
      const auto is_nhwc = [](const Port& port) { return port.layout == Layout::nhwc; };
      return stage.place == Place::host &&
             (std::ranges::any_of(stage.inputs, is_nhwc) || std::ranges::any_of(stage.outputs, is_nhwc));
    };
    if (std::ranges::any_of(plan.stages, gains)) {
      report.notes.emplace_back(
          "The target's runtime has its channels last. With --boundary-layout nhwc the host stages do too, "
          "so that buffers can be handed straight across.");
    }
  }
  if (fitting.device_part.empty()) return;
  for (Boundary& boundary : report.boundaries) {
    boundary.reason = fmt::format("{} {} here", fitting.device_part, boundary.leaves_device ? "ends" : "begins");
  }
}

std::vector<Port> open_inputs(const Model& model) {
  std::vector<Port> open;
  for (const Value* input : model.graph->inputs()) {
    if (input->type.opaque.empty() && !input->uses().empty() && !input->dims() && !input->listed_as_input)
      open.push_back({input->name, input->type});
  }
  return open;
}

Request without_directories(Request request) {
  request.target = file_name_of(request.target);
  for (Strings* words : {&request.deny, &request.allow}) {
    for (std::string& word : *words) {
      const std::optional<std::string> path = operator_list_path(word);
      if (path && *path != file_name_of(*path)) word = file_name_of(*path);
    }
  }
  return request;
}

std::string fit_command(const Source& source, const Request& request, const Target& target, std::string folder) {
  const std::string model = model_operand(source);
  if (folder.empty())
    folder = file_stem(model) + "-" + (request.target.empty() ? "fitted" : file_stem(target.name() + "."));
  Strings words = {"onnxfit", "fit", model};
  if (!request.target.empty()) append(words, {"--target", operand(request.target)});
  append(words, fit_words(request));
  append(words, {"-o", operand(folder)});
  return shell_command(std::move(words));
}

std::string overview_command(const Source& source, const Request& request) {
  Strings words = {"onnxfit", "check", model_operand(source)};
  append(words, pin_words(request.pins));
  return shell_command(std::move(words));
}

std::string command_after_refusal(const Source& source, const Request& request, const Target& target,
                                  const Report& report, const std::string& folder) {
  if (target.host_fallback() || report.has_final_obstacle() || report.after->device_nodes == 0) return "";
  Request hosted = request;
  hosted.host_fallback = true;
  return fit_command(source, hosted, target, folder);
}

}  // namespace onnxfit
