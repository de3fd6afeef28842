#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "driver/commands.hpp"
#include "driver/defaults.hpp"
#include "driver/describe.hpp"
#include "driver/measure.hpp"
#include "driver/output_bundle.hpp"
#include "ops/work.hpp"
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
void count_work(Report& report, const Partition& parts, const CanonicalModel& imported) {
  std::unordered_map<std::string_view, double> work_by_output;
  for (const Node* node : imported.graph->nodes()) {
    if (node->origin.nodes.empty()) continue;
    const Strings& outputs = imported.source_nodes->at(node->origin.nodes.front()).outputs;
    if (!outputs.empty()) work_by_output[outputs.front()] += multiply_adds(*node);
  }
  for (size_t i = 0; i < parts.stages.size(); ++i) {
    report.stages[i].multiply_adds = 0;
    for (const Node* node : parts.stages[i].nodes) {
      if (node->output()) report.stages[i].multiply_adds += work_by_output[node->output()->name];
    }
  }
}

}  // namespace

Report cut_model(const Source& source, const CutPoints& points, const Request& request, const std::string& folder) {
  validate(request);
  if (points.start.empty() && points.end.empty()) fail("say where to cut, with --start-nodes, --end-nodes or both");
  report_progress("reading the model");
  Strings data_files;
  const FileModel original = source.read(&data_files);
  OutputFolder output(folder, input_files(source, data_files, request));
  const NamedTensors defaults = default_values(original);
  const CanonicalModel imported = import_with_defaults(original, defaults, request.pins);
  Report report{.command = Report::Command::cut, .model = summarize(source, original)};
  note_pinned_defaults(report.notes, defaults, request.pins);
  const Samples samples = read_samples(request, original, imported, report.notes);

  FileModel model = with_defaults_as_inputs(original, defaults);
  pin(model, request.pins);
  const Partition parts = cut(model, imported, {split_lists(points.start, model), split_lists(points.end, model)});
  const OutputBundle bundle = copy_stages(model, defaults, parts, request);
  report.verification = verify_bundle(original, bundle, {}, request, samples.arrays);
  if (report.verification->status == Verification::Status::differs) return report;

  const Target target = Target::load("");

  report.notes.insert(report.notes.end(), parts.notes.begin(), parts.notes.end());
  report.stages = summarize(bundle.plan, parts);
  count_work(report, parts, imported);
  const CanonicalModel measured = with_unfed_defaults(imported, defaults, samples.arrays);
  report.boundaries =
      describe_boundaries(model, parts, target, {}, measure_boundaries(report, measured, parts, target, samples));
  for (Boundary& boundary : report.boundaries) boundary.reason = "the cut was asked for";
  write_bundle(output, bundle, report_html(report, imported, model, parts), report);
  report.folder = folder;
  return report;
}

}  // namespace onnxfit
