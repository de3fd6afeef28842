#include <chrono>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "commands.hpp"
#include "driver/parse_arguments.hpp"
#include "onnxfit/pipeline.hpp"
#include "report/json.hpp"
#include "report/text.hpp"
#include "runtime/pipeline_arrays.hpp"
#include "runtime/providers.hpp"

namespace onnxfit::cli {
namespace {

Arrays load_inputs(const Arguments& arguments, const Pipeline& pipeline, Terminal& terminal) {
  Strings names;
  for (const TensorInfo& input : pipeline.inputs()) names.push_back(input.name);
  // The pipeline refuses data that contradicts a pinned value.
  const Plan plan = read_plan(arguments.operands.front());
  Strings optional = plan.pinned_defaults;
  for (const auto& [name, numbers] : plan.pinned_values) optional.push_back(name);
  for (const TensorInfo& input : pipeline.optional_inputs()) optional.push_back(input.name);
  Strings notes;
  const NamedTensors tensors = load_samples(arguments, {names, optional}, notes);
  for (const std::string& note : notes) terminal.print_diagnostic("Note: " + printable(note) + "\n");
  if (arguments.input_files.empty() && !names.empty()) {
    const std::string& name = names.front();
    fail("the input {} is missing: add --input {}", in_quotes(name), printable(shell_word(name + "=FILE.npy")));
  }
  return to_arrays(tensors);
}

bool saves_one_array(const Arguments& arguments) { return lower_case(arguments.output).ends_with(".npy"); }

void check_output_file(const Arguments& arguments, const Pipeline& pipeline) {
  const std::string& path = arguments.output;
  if (!saves_one_array(arguments) && !lower_case(path).ends_with(".npz")) {
    fail("the outputs go to a .npz or .npy file, but -o names {}", in_quotes(path));
  }
  if (saves_one_array(arguments) && pipeline.outputs().size() != 1) {
    fail("{} can hold one array, and the model has {}; name a .npz file", in_quotes(path),
         count_of(pipeline.outputs().size(), "output"));
  }
  for (const std::string& input : arguments.input_files) {
    if (same_file(parse_named_file(input).path, path)) fail("-o would overwrite the input {}", in_quotes(path));
  }
}

/// The first run loads the stages, so it counts only when it is the only one.
RunReport timed_runs(Pipeline& pipeline, const Arrays& inputs, int repeat, Arrays& outputs) {
  const DivertedOutput diverted;
  report_progress("loading the stages");
  outputs = pipeline.run(inputs);
  std::chrono::duration<double, std::milli> elapsed{};
  if (repeat > 1) {
    pipeline.reset_timings();
    report_progress("running");
    const auto start = std::chrono::steady_clock::now();
    for (int run = 0; run < repeat; ++run) {
      checkpoint();
      pipeline.reset_state();
      outputs = pipeline.run(inputs);
    }
    elapsed = std::chrono::steady_clock::now() - start;
  }

  RunReport report{.runs = static_cast<size_t>(repeat), .total_ms = elapsed.count() / repeat};
  const std::vector<StageTiming> timings = pipeline.timings();
  for (size_t i = 0; i < timings.size(); ++i) {
    const StageInfo& stage = pipeline.stages()[i];
    const double mean_ms = 1000 * timings[i].total_seconds / repeat;
    report.stages.push_back({stage.file, stage.place, mean_ms, 1000 * timings[i].fastest_seconds});
    if (repeat == 1) report.total_ms += mean_ms;
  }
  return report;
}

}  // namespace

Status run_command(const Arguments& arguments, Terminal& terminal) {
  expect_operands(arguments, 1, "one folder from fit or cut");
  Pipeline pipeline(arguments.operands.front(), arguments.runtime);
  if (!arguments.output.empty()) check_output_file(arguments, pipeline);
  const RecordedVerification& verification = pipeline.verification();
  if (!verification.matches()) {
    terminal.print_diagnostic(verification_text({.summary = verification.summary}, terminal.diagnostic_style()));
  }

  Arrays arrays;
  RunReport report = timed_runs(pipeline, load_inputs(arguments, pipeline, terminal), arguments.repeat, arrays);
  for (size_t i = 0; i < pipeline.stages().size(); ++i) {
    const Strings left = pipeline.cpu_nodes(i);
    if (left.empty()) continue;
    terminal.print_diagnostic(
        fmt::format("Note: in {}, the provider {}\n", in_quotes(pipeline.stages()[i].file), left_to_cpu_text(left)));
  }
  const NamedTensors outputs = to_tensors(arrays);
  for (const TensorInfo& output : pipeline.outputs()) {
    const Tensor& tensor = outputs.at(output.name);
    report.outputs.push_back({output.name, {tensor.dtype(), to_shape(tensor.dims())}});
  }
  if (saves_one_array(arguments)) {
    write_npy(outputs.begin()->second, arguments.output);
  } else if (!arguments.output.empty()) {
    write_npz(outputs, arguments.output);
  }
  report.verification = {verification.status, verification.summary};
  report.saved = arguments.output;

  if (arguments.json) terminal.print_json(run_json(report));
  terminal.print(run_text(report, terminal.style()));
  return yes;
}

}  // namespace onnxfit::cli
