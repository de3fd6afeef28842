#include "verify/sample_runner.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "io/onnx_library.hpp"

namespace onnxfit::verification {
namespace {

using Status = Verification::Status;

constexpr double watched_bytes = 48 << 20;
/// For a tensor whose size depends on data, before any run.
constexpr double guessed_tensor_bytes = 1 << 20;

std::string checker_complaint(const FileModel& model) {
  try {
    libonnx::check(model);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

std::string shapes_text(const NamedTensors& feeds) {
  Strings shapes;
  for (const auto& [name, tensor] : feeds) shapes.push_back(printable(name) + list_text(tensor.dims()));
  return shapes.empty() ? "no inputs" : join(shapes, ", ");
}

}  // namespace

std::string memory_text(std::string_view amount) {
  return fmt::format("one sample takes {}, over the limit of {} GB on verification memory", amount,
                     limits::verification_bytes >> 30U);
}

SampleRunner::SampleRunner(const ModelPair& pair, SampleResults& results, Branches branches, bool checks_validity)
    : pair_(pair), results_(results), checks_validity_(checks_validity), missed_(std::move(branches)) {}

void SampleRunner::unload() {
  original_.reset();
  fitted_.reset();
}

void SampleRunner::load(const Reference& reference) {
  report_progress("loading both models");
  const bool is_light = reference.work() < work_budget / 20 && !reference.has_unknown_sizes();
  threads_ = is_light ? 1 : std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, 8);
  watched_ = pair_.shared_tensors(reference, watched_bytes, guessed_tensor_bytes);
  FileModel runnable = pair_.runnable(reference);
  branch_counts_.clear();
  if (!missed_.empty()) branch_counts_ = mark_branches(runnable);
  try {
    original_ = pair_.chain({&runnable}, {watched_}, threads_);
  } catch (const LimitError&) {
    throw;
  } catch (const Error& error) {
    refuse_if_invalid();
    if (!results_.is_closed()) throw CannotRun{fmt::format("the original cannot be run ({})", error.what())};
    return;
  }
  try {
    fitted_ = pair_.chain(pair_.stages, {watched_}, threads_);
  } catch (const LimitError&) {
    throw;
  } catch (const Unsupported& error) {
    throw CannotRun{fmt::format("the fitted model cannot be run ({})", error.what())};
  } catch (const Error& error) {
    return results_.close(Status::differs,
                          fmt::format("the fitted model does not load, while the original does ({})", error.what()));
  }
  if (const int opset = std::max(original_->converted_opset(), fitted_->converted_opset())) {
    results_.note(
        fmt::format("ONNX Runtime cannot run this opset, so onnxfit converted to opset {} for the comparison", opset));
  }
}

/// The checker can still tell whether a valid model became an invalid one.
void SampleRunner::refuse_if_invalid() {
  for (const FileModel* stage : checks_validity_ ? pair_.stages : Models()) {
    const std::string complaint = checker_complaint(*stage);
    if (complaint.empty() || !checker_complaint(pair_.original).empty()) continue;
    return results_.close(Status::differs, "the fitted model is invalid: " + complaint);
  }
}

bool SampleRunner::run(Sample& sample) {
  // Random operators draw alike only in the first run of a session.
  if (!fitted_ || pair_.is_random() || bytes_of(watched_, *sample.reference) > 2 * watched_bytes)
    load(*sample.reference);
  if (results_.is_closed()) return true;
  report_progress(fmt::format("verifying sample {}", results_.samples() + 1));
  sample.threads = threads_;
  const std::optional<NamedTensors> expected = run_original(sample);
  if (!expected) return false;
  // The sample is judged on a copy, which is dropped if the original's own result turns out to mean nothing.
  SampleResults judged = results_;
  const std::optional<NamedTensors> actual = run_fitted(sample, judged);
  const std::optional<size_t> runs =
      actual ? judged.add(sample, *expected, *actual, watched_, work_ > heavy_work / 2) : 0;
  if (!runs) {
    if (failures.refusal.empty()) failures.refusal = "its results change from run to run";
    return false;
  }
  if (const std::string step = judged.is_closed() && sample.is_seeded ? arbitrary_step(pair_, sample) : "";
      !step.empty()) {
    failures.refusal = fmt::format("it {}, for which ONNX Runtime's result is arbitrary", step);
    results_.note("a seeded sample does not count for the original: " + failures.refusal);
    return false;
  }
  results_ = std::move(judged);
  const auto is_empty = [](const auto& feed) { return feed.second.size() == 0; };
  const bool is_telling = sample.kind != Sample::Kind::non_finite && std::ranges::none_of(sample.feeds, is_empty);
  for (const auto& [branch, count] : branch_counts_) {
    if (expected->at(count).floats().front() <= 0 || !is_telling) continue;
    missed_.erase(branch);
    taken_.insert(branch);
  }
  work_ += sample.reference->work(sample.memory.allocated) * (1 + (static_cast<double>(*runs) / 2));
  peak_bytes_ = std::max(peak_bytes_, sample.memory.peak);
  return true;
}

std::optional<NamedTensors> SampleRunner::run_original(Sample& sample) {
  std::string cause;
  try {
    return original_->run(sample.feeds, sample.limits, &sample.memory);
  } catch (const OutOfMemory& error) {
    cause = failures.out_of_memory = error.what();
    ++failures.crashes;
  } catch (const LimitError&) {
    throw;
  } catch (const OverMemoryLimit& error) {
    cause = error.what();
    failures.lacks_memory = sample.limits.bytes == limits::verification_bytes && results_.samples() == 0;
    if (failures.lacks_memory && !sample.limits.seconds) throw CannotRun{memory_text("too much")};
  } catch (const RunAborted& error) {
    cause = error.what();
    ++failures.crashes;
    failures.hangs = error.timed_out;
    if (failures.hangs) results_.note("a run of the original did not end on the seeded data");
  } catch (const Error& error) {
    cause = error.what();
  }
  if (failures.refusal.empty()) failures.refusal = cause;
  return std::nullopt;
}

/// Nothing if it fails, which closes `results`.
std::optional<NamedTensors> SampleRunner::run_fitted(const Sample& sample, SampleResults& results) {
  RunLimits bounds{.bytes = limits::verification_bytes};
  if (sample.limits.seconds) bounds.seconds = 10 * *sample.limits.seconds;
  try {
    try {
      return fitted_->run(sample.feeds, bounds);
    } catch (const RunAborted& error) {
      // An earlier run of the original may have written over its memory, so it gets a fresh process.
      if (error.timed_out || pair_.is_random()) throw;
      return fitted_->run(sample.feeds, bounds);
    }
  } catch (const LimitError&) {
    throw;
  } catch (const OverMemoryLimit&) {
    throw LimitError("in the fitted model, " + memory_text("too much") + "; pin smaller sizes, or use --no-verify");
  } catch (const Unsupported& error) {
    throw CannotRun{fmt::format("the fitted model cannot be run ({})", error.what())};
  } catch (const Error& error) {
    results.close(Status::differs, fmt::format("the fitted model does not run on {}, while the original does ({})",
                                               shapes_text(sample.feeds), error.what()));
    return std::nullopt;
  }
}

}  // namespace onnxfit::verification
