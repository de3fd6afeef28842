#include "verify/verify.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <thread>
#include <utility>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "formats/onnx_library.hpp"
#include "verify/evidence.hpp"
#include "verify/samples.hpp"
#include "verify/test_data.hpp"

namespace onnxfit {
namespace verification {
namespace {

using Status = Verification::Status;
using enum Distribution;

/// The samples in the order of their worth. A heavy model gets only the first few.
constexpr std::array<std::pair<Distribution, SizeKind>, 12> programme{{{normal, SizeKind::usual},
                                                                       {large, SizeKind::odd},
                                                                       {positive, SizeKind::usual},
                                                                       {steps, SizeKind::odd},
                                                                       {tiny, SizeKind::usual},
                                                                       {normal, SizeKind::least},
                                                                       {normal, SizeKind::odd},
                                                                       {negative, SizeKind::usual},
                                                                       {large, SizeKind::usual},
                                                                       {steps, SizeKind::usual},
                                                                       {positive, SizeKind::odd},
                                                                       {normal, SizeKind::usual}}};
constexpr size_t fewest_samples = 2;
/// In multiply-adds: about a tenth of a second on one core.
constexpr double work_budget = 2e9;
constexpr double runs_per_inquiry = 8;
constexpr double watched_bytes = 48 << 20;
/// Sizes to try for variety, once the original has accepted some.
constexpr size_t most_other_sizes = 7;
/// Passes over all sizes, each with other data, for an original that accepts none.
constexpr int most_searches = 3;

/// The message of a failure, which must be one that a model can cause.
std::string cause_of(const std::exception_ptr& failure, bool* unsupported = nullptr) {
  try {
    std::rethrow_exception(failure);
  } catch (const LimitError&) {
    throw;
  } catch (const Error& error) {
    if (unsupported) *unsupported = dynamic_cast<const Unsupported*>(&error) != nullptr;
    return error.what();
  }
}

std::string checker_complaint(const Model& model) {
  try {
    libonnx::check(model);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

class Verifier {
 public:
  Verifier(const Model& original, const Models& stages, const VerifyOptions& options)
      : original_(original), pairing_(original, stages, options), evidence_(pairing_), graph_(*pairing_.pinned.graph) {}

  Verification run() {
    if (!pairing_.mismatch.empty()) evidence_.close(Status::differs, pairing_.mismatch);
    given_ = split_samples(graph_, pairing_.options.samples);
    const bool all_given = !given_.empty() && given_.front().size() == graph_.inputs().size();
    general_ = Survey::of(pairing_.pinned).value_or(Survey());
    const size_t most = all_given || graph_.inputs().empty() ? 1 : programme.size();
    try {
      for (size_t index = 0; index < std::max(most, given_.size()) && wants_more(index); ++index) take_sample(index);
    } catch (const Unsupported& error) {
      evidence_.close(Status::not_verified, error.what());
    }
    if (!evidence_.is_closed() && evidence_.samples() == 0) {
      if (all_given) fail("the original does not run on the sample: {}", refusal_);
      const std::string cause = refusal_.empty() ? "" : " (" + refusal_ + ")";
      evidence_.close(Status::not_verified,
                      "the original runs on none of the seeded data; give a sample with --input" + cause);
    }
    return evidence_.conclude(all_given ? "given data" : given_.empty() ? "seeded data" : "given and seeded data");
  }

 private:
  [[nodiscard]] bool wants_more(size_t index) const {
    if (evidence_.is_closed() || endless_ || (accepted_.empty() && searches_ > most_searches)) return false;
    if (index < given_.size() || evidence_.samples() < fewest_samples) return true;
    // More data is the only hope for an output that has not reacted yet.
    return work_ < (evidence_.has_idle_output() ? 2 : 1) * work_budget;
  }

  void take_sample(size_t index) {
    report_progress(fmt::format("verifying sample {}", index + 1));
    const auto [distribution, kind] = programme[index % programme.size()];
    // Approximate rules, and rules that rest on observed ranges, promise nothing for extreme data.
    const bool tame = is_stress(distribution) && (pairing_.options.approximate || !given_.empty());
    const Draw draw{tame ? normal : distribution, index};
    const NamedTensors given = given_.empty() ? NamedTensors() : given_[index % given_.size()];

    if (const auto known = accepted_.find(kind); known != accepted_.end() && given_.size() <= 1) {
      try_shapes(known->second, given, draw);
      return;
    }
    std::vector<InputShapes> candidates = candidate_shapes(graph_, *general_.lifted().graph, given, kind);
    if (const auto usual = accepted_.find(SizeKind::usual); usual != accepted_.end() && given_.size() <= 1) {
      candidates.resize(std::min(candidates.size(), most_other_sizes));
      candidates.push_back(usual->second);
    } else {
      ++searches_;
    }
    for (const InputShapes& shapes : candidates) {
      if (!wants_more(index)) return;
      if (!try_shapes(shapes, given, draw)) continue;
      accepted_[kind] = shapes;
      return;
    }
  }

  /// Null if inference shows that the original cannot work at these sizes.
  const Survey* survey_at(const InputShapes& shapes, const NamedTensors& given) {
    const auto is_static = [](const Value* input) { return input->dims().has_value(); };
    if (!general_.lifted().canonical || std::ranges::all_of(graph_.inputs(), is_static)) return &general_;
    auto found = surveys_.find(shapes);
    if (found == surveys_.end())
      found = surveys_.emplace(shapes, Survey::of(pairing_.pinned, {.shapes = shapes})).first;
    if (found->second) return &*found->second;
    return given.size() == shapes.size() ? &general_ : nullptr;
  }

  /// Whether the original took the sample.
  bool try_shapes(const InputShapes& shapes, const NamedTensors& given, Draw draw) {
    const Survey* survey = survey_at(shapes, given);
    if (!survey || !fits_in_memory(*survey, shapes)) return false;
    const auto is_seeded_integer = [&](const Value* input) {
      return is_integer(input->dtype()) && !given.contains(input->name);
    };
    const int attempts = std::ranges::any_of(graph_.inputs(), is_seeded_integer) ? 3 : 1;
    for (int attempt = 0; attempt < attempts && !evidence_.is_closed() && !endless_; ++attempt) {
      if (attempt > 0) draw.plain_integer = 2 - attempt;
      Sample sample{make_sample(graph_, *survey, shapes, given, draw), survey, is_stress(draw.distribution)};
      sample.feeds.insert(pairing_.pinned_values.begin(), pairing_.pinned_values.end());
      if ((chains_[0] || load(*survey)) && run_sample(sample)) return true;
    }
    return false;
  }

  /// Throws if the sizes are not ours to choose.
  [[nodiscard]] bool fits_in_memory(const Survey& survey, const InputShapes& shapes) const {
    double inputs = 0;
    for (const auto& [name, dims] : shapes) {
      double bytes = sizeof(float);
      for (const int64_t size : dims) bytes *= static_cast<double>(size);
      inputs += bytes;
    }
    const double needed = 2 * std::max(survey.lifted().canonical ? survey.peak_bytes() : inputs, general_.peak_bytes());
    const auto limit = static_cast<double>(limits::verification_bytes);
    // Sizes that were only guessed are not worth a large part of the memory.
    const bool guessed = &survey != &general_ && survey.peak_bytes() > 4 * general_.peak_bytes() && given_.empty();
    if (guessed) return needed <= limit / 4;
    if (needed <= limit) return true;
    throw LimitError(
        fmt::format("verifying one sample would take {:.3g} GB, over the limit of {} GB on verification memory; "
                    "pin smaller sizes, or use --no-verify",
                    needed / (1U << 30U), limits::verification_bytes >> 30U));
  }

  bool load(const Survey& survey) {
    threads_ = survey.work() < work_budget / 20
                   ? 1
                   : std::clamp(static_cast<int>(std::thread::hardware_concurrency()) / 2, 1, 4);
    watched_ = pairing_.shared_tensors(survey, watched_bytes);
    const Model runnable = pairing_.runnable(survey);
    const auto failures = side_by_side({[&] { chains_[0] = pairing_.chain({&runnable}, {watched_}, threads_); },
                                        [&] { chains_[1] = pairing_.chain(pairing_.stages, {watched_}, threads_); }},
                                       [] {});
    if (failures[0]) {
      close_without_original(cause_of(failures[0]));
    } else if (failures[1]) {
      close_without_fitted(failures[1], "does not load");
    } else if (const int opset = std::max(chains_[0]->converted_opset(), chains_[1]->converted_opset())) {
      evidence_.note(fmt::format(
          "ONNX Runtime cannot run this opset, so onnxfit converted to opset {} for the comparison", opset));
    }
    return !evidence_.is_closed();
  }

  /// The checker can still tell whether a valid model became an invalid one.
  void close_without_original(const std::string& cause) {
    for (const Model* stage : pairing_.stages) {
      const std::string complaint = checker_complaint(*stage);
      if (complaint.empty() || !checker_complaint(original_).empty()) continue;
      evidence_.close(Status::differs, "the fitted model is invalid: " + complaint);
      return;
    }
    evidence_.close(Status::not_verified, fmt::format("the original cannot be run ({})", cause));
  }

  void close_without_fitted(const std::exception_ptr& failure, std::string_view what) {
    bool unsupported = false;
    const std::string cause = cause_of(failure, &unsupported);
    if (unsupported) {
      evidence_.close(Status::not_verified, fmt::format("the fitted model cannot be run ({})", cause));
    } else {
      evidence_.close(Status::differs, fmt::format("the fitted model {}, while the original does ({})", what, cause));
    }
  }

  bool run_sample(const Sample& sample) {
    NamedTensors expected;
    NamedTensors actual;
    bool cancelled = false;
    const auto cancel = [&] {
      cancelled = true;
      for (const auto& chain : chains_) chain->cancel();
    };
    const auto failures = side_by_side(
        {[&] { expected = chains_[0]->run(sample.feeds); }, [&] { actual = chains_[1]->run(sample.feeds); }}, cancel,
        time_limit(*sample.survey));
    if (cancelled) {
      const std::string cause = "a loop did not end on the seeded data";
      evidence_.note(cause);
      refusal_ = cause;
      endless_ = true;
      return false;
    }
    if (failures[0]) {
      const std::string cause = cause_of(failures[0]);
      if (refusal_.empty()) refusal_ = cause;
      if (given_.size() > 1 && given_.front().size() == graph_.inputs().size())
        fail("the original does not run on a sample: {}", cause);
      return false;
    }
    if (failures[1]) {
      close_without_fitted(failures[1], "does not run on " + shapes_text(sample));
      return true;
    }
    const size_t inquiries = evidence_.inquiries();
    evidence_.add(sample, expected, actual, watched_, 2 * threads_);
    work_ += sample.survey->work() * (evidence_.inquiries() > inquiries ? runs_per_inquiry : 1);
    return true;
  }

  /// Seeded data may never meet the condition that ends a loop.
  [[nodiscard]] std::optional<double> time_limit(const Survey& survey) const {
    const auto is_loop = [](const Node* node) { return node->op == "Loop"; };
    if (!given_.empty() || std::ranges::none_of(survey.lifted().graph->all_nodes(), is_loop)) return std::nullopt;
    return 20 + (survey.work() / 1e7);
  }

  [[nodiscard]] static std::string shapes_text(const Sample& sample) {
    Strings shapes;
    for (const auto& [name, tensor] : sample.feeds) shapes.push_back(printable(name) + list_text(tensor.dims()));
    return shapes.empty() ? "no inputs" : join(shapes, ", ");
  }

  const Model& original_;
  Pairing pairing_;
  Evidence evidence_;
  const Graph& graph_;
  std::vector<NamedTensors> given_;

  /// With dynamic sizes left open, and at each set of sizes.
  Survey general_;
  std::map<InputShapes, std::optional<Survey>> surveys_;
  std::map<SizeKind, InputShapes> accepted_;
  int searches_ = 0;
  bool endless_ = false;
  std::string refusal_;

  /// The original's, and the fitted model's.
  std::array<std::optional<Chain>, 2> chains_;
  Strings watched_;
  int threads_ = 1;
  double work_ = 0;
};

}  // namespace
}  // namespace verification

Verification verify(const Model& original, const std::vector<const Model*>& stages, const VerifyOptions& options) {
  return verification::Verifier(original, stages, options).run();
}

}  // namespace onnxfit
