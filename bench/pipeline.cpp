// The pipeline's two figures: what it adds to the sum of its stages, and what streaming gains.
//     ./dev build pipeline_bench && build/bin/pipeline_bench MODEL TARGET [RUNS]
// MODEL needs fixed input shapes, and the machine two idle cores.
#include "onnxfit/pipeline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>

#include "base/fail.hpp"
#include "driver/commands.hpp"
#include "io/onnx_file.hpp"
#include "io/onnx_library.hpp"
#include "runtime/pipeline_arrays.hpp"
#include "runtime/session.hpp"

namespace onnxfit {
namespace {

template <typename Action>
double seconds_for(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

Arrays make_inputs(const Pipeline& pipeline) {
  Arrays inputs;
  for (const TensorInfo& input : pipeline.inputs()) {
    std::vector<double> values(element_count(input.shape.value()));
    for (size_t i = 0; i < values.size(); ++i) values[i] = std::abs(std::sin(static_cast<double>(i)));
    inputs[input.name] = to_array(Tensor::from_doubles(parse_dtype(input.type).value(), *input.shape, values));
  }
  return inputs;
}

/// Against the same files in bare sessions, in alternating runs so that both meet the same machine.
void measure_overhead(const std::string& folder, int runs) {
  Pipeline pipeline(folder, {.threads = 1});
  const Arrays inputs = make_inputs(pipeline);
  std::vector<Session> sessions;
  for (const StageInfo& stage : pipeline.stages()) {
    sessions.emplace_back(folder + "/" + stage.file, SessionOptions{.optimize = true, .threads = 1});
  }
  std::vector<double> bare;
  std::vector<double> ratios;
  std::vector<double> outside;
  for (int run = 0; run <= runs; ++run) {
    NamedTensors tensors = to_tensors(inputs);
    double sum = 0;
    for (const Session& session : sessions) sum += seconds_for([&] { tensors.merge(session.run(tensors)); });
    pipeline.reset_timings();
    const double whole = seconds_for([&] { static_cast<void>(pipeline.run(inputs)); });
    if (run == 0) continue;
    bare.push_back(sum);
    ratios.push_back(whole / sum);
    outside.push_back(whole);
    for (const StageTiming& timing : pipeline.timings()) outside.back() -= timing.total_seconds;
  }
  fmt::print(
      "{} stages take {:.1f} ms in bare sessions; the pipeline adds {:+.2f}%, and spends {:.3f} ms between them\n",
      sessions.size(), 1000 * median(bare), 100 * (median(ratios) - 1), 1000 * median(outside));
}

void measure_streaming(const std::string& folder, int frames) {
  const Pipeline pipeline(folder, {.threads = 1});
  const Arrays inputs = make_inputs(pipeline);
  static_cast<void>(pipeline.run(inputs));
  const double serial = seconds_for([&] {
    for (int frame = 0; frame < frames; ++frame) static_cast<void>(pipeline.run(inputs));
  });
  const double streamed = seconds_for([&] {
    Stream stream =
        pipeline.stream([&, left = frames]() mutable { return left-- > 0 ? std::optional(inputs) : std::nullopt; });
    while (stream.next()) continue;
  });
  fmt::print("two balanced single-threaded stages: {:.0f} frames/s one by one, {:.0f} streamed, {:.2f} times\n",
             frames / serial, frames / streamed, serial / streamed);
}

void measure(const std::string& model, const std::string& target, int runs, const std::string& scratch) {
  Request request;
  request.verify = false;
  request.target = target;
  if (fit_model({model}, request, scratch + "/fitted").folder.empty()) fail("the model does not fit the target");
  measure_overhead(scratch + "/fitted", runs);

  write_model(libonnx::parse_text(R"(<ir_version: 8, opset_import: ["" : 17]>
      twins (float[640,640] x) => (float[640,640] y) { a = MatMul(x, x)  y = MatMul(a, a) })"),
              scratch + "/twins.onnx");
  request.target.clear();
  cut_model({scratch + "/twins.onnx"}, {.end = {"a"}}, request, scratch + "/twins");
  measure_streaming(scratch + "/twins", 10 * runs);
}

}  // namespace
}  // namespace onnxfit

int main(int argc, char** argv) {
  std::string scratch;
  int status = 0;
  try {
    if (argc != 3 && argc != 4) onnxfit::fail("usage: pipeline_bench MODEL TARGET [RUNS]");
    std::string pattern = std::filesystem::temp_directory_path() / "onnxfit-bench-XXXXXX";
    if (!mkdtemp(pattern.data())) onnxfit::fail("cannot make a temporary folder");
    scratch = pattern;
    onnxfit::measure(argv[1], argv[2], argc == 4 ? std::max(std::stoi(argv[3]), 1) : 30, scratch);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    status = 2;
  }
  std::error_code ignored;
  if (!scratch.empty()) std::filesystem::remove_all(scratch, ignored);
  return status;
}
