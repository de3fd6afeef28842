#include "driver/describe.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "base/text.hpp"
#include "driver/assume.hpp"
#include "driver/coverage.hpp"
#include "driver/inner_shapes.hpp"
#include "driver/parse_arguments.hpp"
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
      // A rewrite that needs the very thing that is missing is no route.
      const std::string circular = fmt::format("needs {} ({})", obstacle.op, obstacle.need);
      const auto is_circular = [&](const Obstacle::Route& route) { return route.blocked_by == circular; };
      std::erase_if(result.emplace_back(obstacle).routes, is_circular);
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

/// The limits of an integer type tell nothing about a tensor.
bool fills_its_type(const Boundary& boundary) {
  const DType dtype = boundary.type.dtype;
  if (is_float(dtype) || dtype == DType::boolean) return false;
  return boundary.proven_range.high - boundary.proven_range.low >= std::ldexp(1.0, bit_width(dtype)) - 1;
}

/// "--shape x=N,3,N,N".
std::string shape_flag(const Port& input) {
  Strings sizes;
  for (const Dim& dim : input.type.shape.value_or(Shape{})) sizes.push_back(dim.is_static() ? dim.text() : "N");
  return "--shape " + shell_word(fmt::format("{}={}", input.name, input.type.shape ? join(sizes, ",") : "N,N,..."));
}

/// "--dim batch=N", for all open sizes. Nothing if the file names not all of them.
std::optional<std::string> dim_flags(const std::vector<Port>& open, const std::vector<Port>& declared) {
  Strings flags;
  for (const Port& input : open) {
    const auto written = std::ranges::find(declared, input.name, &Port::name);
    if (written == declared.end() || !written->type.shape) return std::nullopt;
    for (size_t axis = 0; axis < written->type.shape->size(); ++axis) {
      const Dim& size = (*written->type.shape)[axis];
      if (input.type.shape->at(axis).is_static()) continue;
      if (!size.name() || !names_one_size(*size.name())) return std::nullopt;
      // Any other name is an expression, which follows from the rest.
      if (const auto name = plain_name(size)) add_note(flags, "--dim " + shell_word(*name + "=N"));
    }
  }
  return flags.empty() ? std::nullopt : std::optional(join(flags, " "));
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
  for (const auto& [name, value] : switch_inputs(graph)) {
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

std::vector<StageSummary> summarize(const Plan& plan, const Partition& partition, const Work& work) {
  std::vector<StageSummary> stages;
  for (size_t i = 0; i < plan.stages.size(); ++i) {
    StageSummary stage{.plan = plan.stages[i], .nodes = partition.stages[i].nodes.size()};
    for (const Node* node : partition.stages[i].nodes) work.add_to(stage, *node);
    stages.push_back(std::move(stage));
  }
  return stages;
}

void describe_fitting(Report& report, const Fitting& fitting, const Work& work, const Target& target) {
  report.after = coverage_after(fitting, work, target);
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
  if (!work.depends_on_data()) report.latency = estimate_latency(fitting.model, fitting.partition, target);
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
  for (Boundary& boundary : report.boundaries) {
    if (fills_its_type(boundary)) boundary.proven_range = {};
    if (fitting.device_part.empty()) continue;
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

std::optional<std::string> plain_name(const Dim& size) {
  const std::optional<std::string> name = size.name();
  return name && names_one_size(*name) && name->find_first_of(" +-*/(),=") == std::string::npos ? name : std::nullopt;
}

void ask_for_shapes(Report& report, std::vector<Port> open) {
  Strings flags;
  for (const Port& input : open) flags.push_back(shape_flag(input));
  report.size_flags = join(flags, " ");
  const std::optional<std::string> by_name = dim_flags(open, report.model.inputs);
  // For one input, its shape shows which axes are meant.
  if (by_name && open.size() > 1 && by_name->size() < report.size_flags.size()) report.size_flags = *by_name;
  report.needs_shapes = std::move(open);
}

void offer_inner_shapes(Report& report, const CanonicalModel& imported, const Work& work, const Request& request) {
  if (!request.inner_shape.empty() || count_dynamic_nodes(report.before()) == 0 || !open_inputs(imported).empty())
    return;
  report.inner_shapes = suggest_inner_shapes(imported, work);
}

std::string inner_shapes_command(const Source& source, Request request, const Target& target, const Report& report,
                                 const std::string& folder) {
  if (report.inner_shapes.empty()) return "";
  for (const auto& [name, dims] : report.inner_shapes) request.inner_shape.push_back(assignment_text(name, dims));
  if (!target.host_fallback()) request.host_fallback = true;
  return fit_command(source, request, target, folder);
}

Request without_directories(Request request) {
  request.target = file_name_of(request.target);
  for (Strings* words : {&request.deny, &request.allow}) {
    for (std::string& word : *words) {
      const std::optional<std::string> path = operator_list_path(word);
      if (path && *path != file_name_of(*path)) word = file_name_of(*path);
    }
  }
  request.input_files.clear();
  request.confirm.reset();
  request.python.clear();
  request.dump_passes.clear();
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
