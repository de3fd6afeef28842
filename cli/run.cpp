#include <algorithm>
#include <chrono>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "commands.hpp"
#include "driver/parse_arguments.hpp"
#include "io/stacks.hpp"
#include "onnxfit/pipeline.hpp"
#include "report/json.hpp"
#include "report/text.hpp"
#include "runtime/pipeline_arrays.hpp"
#include "runtime/providers.hpp"

namespace onnxfit::cli {
namespace {

Arrays load_inputs(const Arguments& arguments, const Pipeline& pipeline, Terminal& terminal) {
  Strings names;
  std::map<std::string, Type> types;
  for (const TensorInfo& input : pipeline.inputs()) {
    names.push_back(input.name);
    Shape shape;
    for (const int64_t size : input.shape.value_or(Ints())) shape.push_back(size < 0 ? Dim::unknown() : Dim(size));
    types[input.name] = {parse_dtype(input.type).value_or(DType::undefined), std::move(shape)};
  }
  // The pipeline refuses data that contradicts a pinned value.
  const Plan plan = read_plan(arguments.operands.front());
  Strings optional = plan.pinned_defaults;
  for (const auto& [name, numbers] : plan.pinned_values) optional.push_back(name);
  for (const TensorInfo& input : pipeline.optional_inputs()) optional.push_back(input.name);
  Strings notes;
  const NamedTensors tensors = load_samples(arguments, {names, optional, types}, notes);
  for (const std::string& note : notes) terminal.print_diagnostic("Note: " + printable(note) + "\n");
  if (arguments.input_files.empty() && !names.empty()) {
    const std::string& name = names.front();
    fail("the input {} is missing: add --input {}", in_quotes(name), printable(shell_word(name + "=FILE.npy")));
  }
  return to_arrays(tensors);
}

/// How many runs the inputs stack along an extra leading axis, as a folder's do. 0 if they are one run's.
int64_t stacked_runs(const Arrays& inputs, const Pipeline& pipeline) {
  int64_t count = 0;
  for (const TensorInfo& input : pipeline.inputs()) {
    const auto given = inputs.find(input.name);
    if (given == inputs.end() || !input.shape || input.type == "string") return 0;
    const Ints& dims = given->second.shape();
    if (dims.size() != input.shape->size() + 1 || (count > 0 && dims.front() != count)) return 0;
    count = dims.front();
  }
  return count;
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

/// Runs each sample of a folder, and stacks the outputs as the inputs were. The times are those of the last.
RunReport run_samples(Pipeline& pipeline, const Arrays& inputs, const Arguments& arguments, Arrays& outputs) {
  const auto names_folder = [](const std::string& typed) { return is_folder(parse_named_file(typed).path); };
  const int64_t count = std::ranges::any_of(arguments.input_files, names_folder) ? stacked_runs(inputs, pipeline) : 0;
  if (count == 0) return timed_runs(pipeline, inputs, arguments.repeat, outputs);
  RunReport report;
  const auto results = std::make_shared<std::vector<NamedTensors>>();
  for (int64_t i = 0; i < count; ++i) {
    Arrays sample = inputs;
    for (const TensorInfo& input : pipeline.inputs()) {
      const Tensor& stack = to_tensor(inputs.at(input.name));
      sample[input.name] = to_array(sample_of(stack, {stack.dims().begin() + 1, stack.dims().end()}, i));
    }
    pipeline.reset_timings();
    report = timed_runs(pipeline, sample, arguments.repeat, outputs);
    results->push_back(to_tensors(outputs));
  }
  for (const auto& [name, first] : results->front()) {
    const auto is_alike = [&](const NamedTensors& own) {
      return own.contains(name) && own.at(name).dims() == first.dims();
    };
    if (first.dtype() == DType::string || !std::ranges::all_of(*results, is_alike))
      fail("the results for {} cannot be stacked, as they are strings or differ in size; run one sample at a time",
           in_quotes(name));
    outputs[name] = to_array(stacked(first, count, [results, name](size_t i) { return (*results)[i].at(name); }));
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
  RunReport report = run_samples(pipeline, load_inputs(arguments, pipeline, terminal), arguments, arrays);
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
