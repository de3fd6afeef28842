#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "driver/commands.hpp"
#include "driver/describe.hpp"
#include "driver/job.hpp"
#include "partition/default_inputs.hpp"
#include "report/html.hpp"

namespace onnxfit {
namespace {

Strings split_lists(const Strings& typed, const Model& model) {
  if (std::ranges::none_of(typed, [](const std::string& word) { return word.find(',') != std::string::npos; }))
    return typed;
  std::unordered_set<std::string_view> known;
  for (const Value* input : model.graph->inputs()) known.insert(input->name);
  for (const Node* node : model.graph->all_nodes()) {
    known.insert(node->name);
    for (const Value* output : node->outputs()) {
      if (output) known.insert(output->name);
    }
  }
  Strings names;
  for (const std::string& word : typed) {
    const bool is_list = word.find(',') != std::string::npos && !known.contains(word);
    for (std::string& name : is_list ? split_text(word, ", ") : Strings{word}) names.push_back(std::move(name));
  }
  return names;
}

/// The model as written has too few shapes to count its work, so the imported one's nodes stand in.
std::vector<StageSummary> work_of_stages(const Partition& parts, const CanonicalModel& imported, const Work& work) {
  std::unordered_multimap<std::string_view, const Node*> by_output;
  for (const Node* node : imported.graph->nodes()) {
    if (node->origin.nodes.empty()) continue;
    const Strings& outputs = imported.source_nodes->at(node->origin.nodes.front()).outputs;
    if (!outputs.empty()) by_output.emplace(outputs.front(), node);
  }
  std::vector<StageSummary> stages;
  for (const Stage& part : parts.stages) {
    StageSummary& stage = stages.emplace_back(StageSummary{.nodes = part.nodes.size()});
    for (const Node* node : part.nodes) {
      if (!node->output()) continue;
      const auto [first, last] = by_output.equal_range(node->output()->name);
      for (auto found = first; found != last; ++found) work.add_to(stage, *found->second);
    }
  }
  return stages;
}

}  // namespace

Report cut_model(const Source& source, const CutPoints& points, const Request& request, const std::string& folder) {
  if (points.start.empty() && points.end.empty()) fail("say where to cut, with --start-nodes, --end-nodes or both");
  report_progress("reading the model");
  Destination destination;
  Job job(Report::Command::cut, source, request, folder, destination);
  Report& report = job.report;
  FileModel model = request.verify || !job.defaults.empty() ? with_defaults_as_inputs(job.original, job.defaults)
                                                            : std::move(job.original);
  pin(model, request.pins);
  const Partition parts = cut(model, job.imported, {split_lists(points.start, model), split_lists(points.end, model)});
  std::vector<StageSummary> stages =
      work_of_stages(parts, job.imported, Work(job.imported, job.samples.complete_feeds(job.imported), report.notes));
  const std::string drawn_before = page_graph(job.imported, {});
  if (job.samples.feeds.empty()) job.imported = {};
  OutputBundle bundle = copy_stages(model, job.defaults, parts, request);
  if (!job.verify(bundle, {})) return std::move(report);

  report.notes.insert(report.notes.end(), parts.notes.begin(), parts.notes.end());
  for (size_t i = 0; i < stages.size(); ++i) stages[i].plan = bundle.plan.stages[i];
  report.stages = std::move(stages);
  const Target target = Target::load("");
  report.boundaries = describe_boundaries(model, parts, target, {},
                                          measure_boundaries(report, job.imported, parts, target, job.samples));
  for (Boundary& boundary : report.boundaries) boundary.reason = "the cut was asked for";
  job.write(std::move(bundle), report_html(report, drawn_before, page_graph(model, parts)));
  report.folder = folder;
  return std::move(report);
}

}  // namespace onnxfit
