#include "driver/calibration_data.hpp"

#include <algorithm>
#include <cmath>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "calibration/accuracy.hpp"
#include "calibration/sets.hpp"
#include "driver/quantize.hpp"
#include "io/stacks.hpp"
#include "ops/opsets/export.hpp"
#include "ops/traits.hpp"
#include "partition/default_inputs.hpp"
#include "partition/layout.hpp"

namespace onnxfit {
namespace {

constexpr size_t fewest_samples = 4;
/// One in this many is kept aside, up to a limit.
constexpr size_t samples_per_test = 5;
constexpr size_t most_test_samples = 32;
/// For proving the float rewrites, which also gets seeded data.
constexpr size_t most_float_samples = 2;
/// The noise then has half the power of the signal.
constexpr double usual_max_error = 0.7;

/// An array for an input with a dynamic batch is one run. Its items are the samples.
Feeds split_batch(const NamedTensors& feed, const Graph& graph) {
  const auto is_batched = [&](const Value* input) {
    return input->rank() > 0 && !input->type.shape->front().is_static() && input->dtype() != DType::string;
  };
  const auto first = std::ranges::find_if(graph.inputs(), is_batched);
  if (first == graph.inputs().end()) return {feed};
  const int64_t count = feed.at((*first)->name).dims().front();
  Feeds feeds(count, feed);
  for (const Value* input : graph.inputs()) {
    const Tensor& batch = feed.at(input->name);
    if (!is_batched(input) || batch.dims().front() != count) continue;
    Ints dims = batch.dims();
    dims.front() = 1;
    for (int64_t i = 0; i < count; ++i) feeds[i][input->name] = sample_of(batch, dims, i);
  }
  return feeds;
}

void require_numbers(const Feeds& feeds) {
  for (size_t i = 0; i < feeds.size(); ++i) {
    report_progress(fmt::format("reading sample {} of {}", i + 1, feeds.size()));
    for (const auto& [name, sample] : feeds[i]) {
      // -infinity may be a mask.
      if (is_float(sample.dtype()) &&
          !std::ranges::all_of(loaded(sample).floats(), [](float x) { return x < HUGE_VALF; }))
        fail("sample {} for {} holds NaN or infinity, so it cannot calibrate", i, in_quotes(name));
    }
  }
}

std::string advice(const Request& request, const Target& target, const Quantization& summary) {
  Strings tips;
  if (request.maximal_cut) tips.emplace_back("leave out --maximal-cut, so that a decoding tail stays in float");
  if (!target.host_fallback()) tips.emplace_back("allow --host-fallback, so that a decoding tail stays in float");
  if (request.precision == "int8" && std::ranges::count(target.profile().quantization.precisions, Precision::int16) > 0)
    tips.emplace_back("try --precision int16");
  tips.emplace_back("check that the samples are prepared as in training");
  if (!summary.layers.empty())
    tips.push_back(fmt::format("keep {} on the host with `onnxfit cut`", in_quotes(summary.layers.front().name)));
  return fmt::format("What to try: {}; or accept the error with a larger --max-error", join(tips, "; "));
}

/// Adds the quantized error to the verification. False if that is a failure.
bool judge(Report& report, const Request& request, const Target& target) {
  const Quantization& summary = report.quantization.value();
  Verification& verification = report.verification.value();
  const auto broken = std::ranges::find_if(summary.outputs, [](const auto& output) { return !output.fault.empty(); });
  if (broken != summary.outputs.end()) {
    const std::string text =
        fmt::format("{} {}, {} {}. {}", summary.forecast ? "In simulated" : "in", summary.precision,
                    in_quotes(broken->name), broken->fault, advice(request, target, summary));
    if (!summary.forecast) {
      verification = {.status = Verification::Status::differs, .summary = text};
      return false;
    }
    // The vendor's quantizer may do better.
    report.notes.push_back(text + ".");
  }
  double worst = 0;
  for (const OutputError& output : summary.outputs)
    worst = std::max(worst, output.judged ? output.error.value_or(0) : 0);
  verification.summary = fmt::format("in float, {}; in {}{}, the error on {} kept aside is {:.2g}",
                                     verification.summary, summary.forecast ? "simulated " : "", summary.precision,
                                     count_of(summary.test_samples, "sample"), worst);
  return true;
}

}  // namespace

CalibrationData::CalibrationData(Job& job) {
  const std::string& precision = job.request.precision;
  if (!wants_quantization(job.request, job.imported)) {
    if (activation_bits(parse_precision(precision)) > 0)
      job.report.notes.emplace_back("The model is quantized already, and keeps its own scales and widths.");
    return;
  }
  for (const Node* node : job.imported.graph->all_nodes()) {
    if (has(node, Trait::dequantize | Trait::dynamic_quantize | Trait::quantized))
      fail("--precision {} needs the float model, but {} works on quantized weights", precision, node->label());
  }
  for (const Value* input : job.imported.graph->inputs()) {
    if (!job.samples.first_feed().contains(input->name) && !job.defaults.contains(input->name))
      fail("--precision {} needs samples of real data to calibrate on, and {} has none: add --input", precision,
           in_quotes(input->name));
  }
  Feeds feeds = job.samples.complete_feeds(job.imported);
  if (feeds.size() == 1) feeds = split_batch(feeds.front(), *job.imported.graph);
  if (feeds.size() < fewest_samples) {
    fail("too few samples: --precision {} needs at least {}, and 32 or more are better, but --input gives {}",
         precision, fewest_samples, feeds.size());
  }
  require_numbers(feeds);

  const size_t period =
      std::min(feeds.size(), std::max(samples_per_test, (feeds.size() + most_test_samples - 1) / most_test_samples));
  for (size_t i = 0; i < feeds.size(); ++i) (i % period == period - 1 ? test : calibration).push_back(feeds[i]);
  const Feeds few = calibration::spread_over(test, most_float_samples);
  for (auto& [name, array] : job.samples.arrays) {
    if (!few.front().contains(name) || array.dtype() == DType::string) continue;
    array = stacked(few.front().at(name), few.size(), [few, name](size_t i) { return few[i].at(name); });
  }
  job.samples.feeds = few;
}

bool verify_quantized(Job& job, OutputBundle& bundle, const Fitting& fitting, const Target& target,
                      const CalibrationData& data) {
  const Quantized& quantized = *fitting.quantized;
  Quantization summary = quantized.summary;
  summary.test_samples = data.test.size();
  summary.max_error = job.request.max_error.value_or(usual_max_error);
  if (const auto format = target.profile().quantization.calibration_set) {
    const auto sets = std::make_shared<calibration::CalibrationSets>(fitting.partition, bundle.plan, *format);
    summary.calibration_sets = sets->names();
    bundle.write_more = [sets, &fitting, &data](const OutputFolder& folder) {
      Feeds all = data.calibration;
      all.insert(all.end(), data.test.begin(), data.test.end());
      return sets->write(fitting.model, all, folder);
    };
  }
  if (quantized.clamped_masks) {
    job.report.notes.emplace_back(
        "Attention masks were clamped to a size that suits the scores of your samples. A row that is masked everywhere "
        "may come out differently.");
  }

  OutputBundle floats{.plan = bundle.plan};
  const bool is_exact = summary.forecast && !quantized.clamped_masks;
  if (!is_exact) {
    floats.plan.stages.assign(1, {});
    floats.stages.push_back(
        export_model(quantized.exact, writable_opset(*quantized.exact.graph, fitting.device_opset)));
    restore_defaults(floats.stages.back(), job.defaults);
  }
  if (!job.verify(is_exact ? bundle : floats, backend_for(target))) return false;
  job.report.quantization = std::move(summary);
  if (!job.request.verify) return true;

  std::vector<FileModel> stages;
  if (quantized.simulated) stages.push_back(quantized.simulated->clone());
  for (size_t i = 0; !quantized.simulated && i < bundle.stages.size(); ++i) {
    stages.push_back(bundle.stages[i].clone());
    restore_layout(stages.back(), bundle.plan.stages[i]);
  }
  job.report.quantization->outputs =
      calibration::measure_accuracy(quantized.exact, std::move(stages), data.test, job.report.quantization->max_error);
  return judge(job.report, job.request, target);
}

}  // namespace onnxfit
