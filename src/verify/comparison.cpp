#include "verify/comparison.hpp"

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "formats/onnx_library.hpp"
#include "verify/arbitrary.hpp"
#include "verify/edge_sizes.hpp"
#include "verify/samples.hpp"

namespace onnxfit::verification {
namespace {

using Status = Verification::Status;
using enum Distribution;

/// The seeded samples in the order of their worth. A heavy model gets only the first few.
constexpr std::array<std::pair<Distribution, SizeKind>, 12> programme{{{normal, SizeKind::usual},
                                                                       {large, SizeKind::odd},
                                                                       {positive, SizeKind::usual},
                                                                       {steps, SizeKind::odd},
                                                                       {tiny, SizeKind::usual},
                                                                       {far_below, SizeKind::usual},
                                                                       {normal, SizeKind::odd},
                                                                       {negative, SizeKind::usual},
                                                                       {large, SizeKind::usual},
                                                                       {steps, SizeKind::usual},
                                                                       {positive, SizeKind::odd},
                                                                       {normal, SizeKind::usual}}};
constexpr size_t fewest_samples = 2;
constexpr size_t most_samples_of_a_part = 6;
/// In multiply-adds: about a tenth of a second on one core.
constexpr double work_budget = 2e9;
/// Past this, only what is indispensable is run.
constexpr double heavy_work = 50 * work_budget;
constexpr double watched_bytes = 48 << 20;
/// For a tensor whose size depends on data, before any run.
constexpr double guessed_tensor_bytes = 1 << 20;
/// Sizes to try for variety, once the original has accepted some.
constexpr size_t most_other_sizes = 7;
/// Draws to try at other sizes, for the sake of a branch.
constexpr size_t most_other_draws = 3;
/// Passes over all sizes, each with other data, for an original that accepts none.
constexpr int most_searches = 4;
/// Each costs a new process, and loading both sides again.
constexpr int most_crashes = 8;

constexpr double gigabyte = 1U << 30U;

std::string checker_complaint(const Model& model) {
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

std::string memory_text(std::string_view amount) {
  return fmt::format("one sample takes {}, over the limit of {} GB on verification memory", amount,
                     limits::verification_bytes >> 30U);
}

}  // namespace

Comparison::Comparison(const ModelPair& pair, Extent extent)
    : pair_(pair), graph_(*pair.pinned.graph), extent_(extent), evidence_(pair) {
  if (!pair.mismatch.empty()) evidence_.close(Status::differs, pair.mismatch);
  given_ = split_samples(graph_, pair.options.samples);
  general_ = Reference::of(pair.pinned).value_or(Reference());
  missed_ = reachable_branches(general_);
  try {
    take_given_samples();
    take_seeded_samples();
    seek_branches();
    vary_sizes_in_branches();
    take_edge_samples();
    settle_failures();
  } catch (const CannotRun& failure) {
    obstacle_ = failure.cause;
  } catch (const Unsupported& error) {
    obstacle_ = error.what();
  }
  if (!obstacle_.empty()) evidence_.close(Status::not_verified, obstacle_);
  original_.reset();
  fitted_.reset();
}

void Comparison::take_given_samples() {
  for (size_t index = 0; index < given_.size() && !evidence_.is_closed(); ++index) {
    refusal_.clear();
    if (search_sizes({{normal, index}, Sample::Kind::typical, given_[index]}, SizeKind::usual)) {
      ++given_samples_;
      continue;
    }
    if (!out_of_memory_.empty()) throw OutOfMemory(out_of_memory_);
    given_refusal_ = fmt::format("the original does not run on {}{}",
                                 given_.size() > 1 ? fmt::format("sample {}", index + 1) : "the sample",
                                 refusal_.empty() ? "" : ": " + refusal_);
    // Otherwise the seeded data for the other inputs may be at fault.
    if (pair_.is_complete(given_[index]) || given_samples_ > 0) throw Error(given_refusal_);
    return;
  }
}

void Comparison::take_seeded_samples() {
  size_t count = extent_ == Extent::whole ? programme.size() : most_samples_of_a_part;
  if (graph_.inputs().empty()) count = 1;
  for (size_t index = 0; index < count && wants_more(); ++index) {
    auto [distribution, sizes] = programme.at(index);
    // Approximate rules promise nothing for extreme data.
    if (is_extreme(distribution) && pair_.options.approximate) distribution = normal;
    const Sample::Kind ordinary = given_samples_ > 0 ? Sample::Kind::unusual : Sample::Kind::typical;
    const Order order{.draw = {distribution, index},
                      .kind = is_extreme(distribution) ? Sample::Kind::extreme : ordinary,
                      .keeps_defaults = index % 3 == 0};
    seeded_samples_ += search_sizes(order, sizes) ? 1 : 0;
  }
}

/// A switch such as a sample rate may lead into a branch that needs other sizes.
void Comparison::seek_branches() {
  std::vector<Draw> draws = std::exchange(refused_draws_, {});
  draws.resize(std::min(draws.size(), most_other_draws));
  for (const Draw& draw : draws) {
    for (const InputShapes& shapes : candidate_shapes(graph_, *general_.lifted().graph, {}, SizeKind::usual)) {
      if (missed_.empty() || !may_seed() || work_ > heavy_work) return;
      const Reference* reference = reference_at(shapes);
      if (!reference ||
          !try_sizes({.draw = draw, .kind = Sample::Kind::unusual, .may_adapt = false}, shapes, *reference))
        continue;
      ++seeded_samples_;
      break;
    }
  }
}

/// At the first sizes that a branch accepts, its windows may never reach its padding.
void Comparison::vary_sizes_in_branches() {
  auto entries = std::exchange(branch_entries_, {});
  entries.resize(std::min(entries.size(), most_other_draws));
  for (const auto& [draw, shapes] : entries) {
    for (const InputShapes& longer : slightly_longer(graph_, shapes)) {
      const Reference* reference = may_seed() && work_ < heavy_work ? reference_at(longer) : nullptr;
      const Order order{
          .draw = {normal, draw.seed, draw.plain_integer}, .kind = Sample::Kind::unusual, .may_adapt = false};
      seeded_samples_ += reference && try_sizes(order, longer, *reference) ? 1 : 0;
    }
  }
}

void Comparison::take_edge_samples() {
  if (extent_ != Extent::whole || !accepted_.contains(SizeKind::usual)) return;
  const InputShapes usual = accepted_.at(SizeKind::usual);
  const Reference* found = reference_at(usual);
  const Reference& base = found ? *found : general_;
  uint64_t seed = programme.size();
  if (base.has_guards() && !pair_.options.approximate && may_seed() && work_ < heavy_work) {
    seeded_samples_ += try_sizes({{non_finite, seed++}, Sample::Kind::non_finite}, usual, base) ? 1 : 0;
  }

  const double growth = std::max(4.0, work_budget / std::max(base.work(), 1.0));
  const double last_work = work_ + heavy_work;
  for (const Alternatives& alternatives : edge_sizes(graph_, *base.lifted().graph, usual, growth)) {
    for (const InputShapes& shapes : alternatives.shapes) {
      if (!may_seed() || work_ > last_work) return;
      const Reference* reference = reference_at(shapes);
      // Sizes that inference refuses are tried all the same, since inference is among the things under test.
      if (alternatives.are_long && (!reference || reference->work() + work_ > heavy_work)) continue;
      if (!try_sizes({{normal, seed++}, Sample::Kind::unusual}, shapes, reference ? *reference : general_)) continue;
      ++seeded_samples_;
      break;
    }
  }
}

bool Comparison::may_seed() const { return !evidence_.is_closed() && !hangs_ && crashes_ < most_crashes; }

bool Comparison::wants_more() const {
  if (!may_seed() || failed_searches_ >= most_searches) return false;
  if (seeded_samples_ < (given_samples_ > 0 && work_ > heavy_work / 2 ? 1 : fewest_samples)) return true;
  // More data is the only hope for an output that has not reacted yet, and the best for a branch.
  const bool is_open = evidence_.has_idle_output() || !missed_.empty();
  return work_ < (is_open ? 2 : 1) * work_budget;
}

/// Whether the original took the sample at some sizes.
bool Comparison::search_sizes(const Order& order, SizeKind kind) {
  const bool is_given = !order.given.empty();
  std::vector<InputShapes> candidates;
  if (is_given || !accepted_.contains(kind)) {
    NamedTensors sized = order.given;
    sized.insert(pair_.defaults.begin(), pair_.defaults.end());
    candidates = candidate_shapes(graph_, *general_.lifted().graph, sized, kind);
  }
  if (!is_given && accepted_.contains(SizeKind::usual)) {
    candidates.resize(std::min(candidates.size(), most_other_sizes));
    const InputShapes& known = accepted_.at(accepted_.contains(kind) ? kind : SizeKind::usual);
    if (std::ranges::count(candidates, known) == 0) candidates.push_back(known);
  }
  for (const InputShapes& shapes : candidates) {
    if (!is_given && !may_seed()) break;
    const Reference* reference = reference_at(shapes);
    if (!reference && (pair_.is_complete(order.given) || accepted_.contains(kind))) reference = &general_;
    if (!reference || !try_sizes(order, shapes, *reference)) continue;
    accepted_.emplace(kind, shapes);
    accepted_.emplace(SizeKind::usual, shapes);
    return true;
  }
  if (seeded_samples_ == 0 && !is_given) ++failed_searches_;
  return false;
}

/// Null if inference shows that the original cannot work at these sizes.
const Reference* Comparison::reference_at(const InputShapes& shapes) {
  const auto is_static = [](const Value* input) { return input->dims().has_value(); };
  if (!general_.lifted().canonical || std::ranges::all_of(graph_.inputs(), is_static)) return &general_;
  const auto is_usual = [&](const auto& entry) {
    return std::ranges::any_of(accepted_, [&](const auto& accepted) { return accepted.second == entry.first; });
  };
  auto found = references_.find(shapes);
  if (found == references_.end()) {
    // Each holds a copy of the graph.
    std::erase_if(references_, [&](const auto& entry) { return entry.second && !is_usual(entry); });
    found = references_.emplace(shapes, Reference::of(pair_.pinned, {.shapes = shapes})).first;
  }
  return found->second ? &*found->second : nullptr;
}

/// Whether the original took the sample.
bool Comparison::try_sizes(Order order, const InputShapes& shapes, const Reference& reference) {
  const bool is_given = !order.given.empty();
  if (!fits_in_memory(reference, shapes, is_given)) return false;
  const RunLimits limits = limits_for(order, reference);
  const auto attempt = [&](NamedTensors given) {
    if (evidence_.is_closed() || hangs_) return false;
    if (order.keeps_defaults) given.insert(pair_.defaults.begin(), pair_.defaults.end());
    Sample sample{make_sample(graph_, reference, shapes, std::move(given), order.draw), &reference, order.kind, limits};
    sample.feeds.insert(pair_.pinned_values.begin(), pair_.pinned_values.end());
    sample.is_seeded = !is_given;
    const size_t branches = taken_.size();
    const bool ran = run(sample);
    if (taken_.size() > branches && !is_given) branch_entries_.emplace_back(order.draw, shapes);
    return ran;
  };
  if (attempt(order.given)) return true;
  if (!order.may_adapt) return false;
  if (!is_given && (refused_draws_.empty() || refused_draws_.back().seed != order.draw.seed)) {
    refused_draws_.push_back({normal, order.draw.seed});
  }

  // Integers are the likeliest cause.
  const auto is_seeded_integer = [&](const Value* input) {
    return is_integer(input->dtype()) && !order.given.contains(input->name);
  };
  if (!std::exchange(order.keeps_defaults, true) && !pair_.defaults.empty() && attempt(order.given)) return true;
  if (const NamedTensors known = given_integers(shapes); !is_given && !known.empty() && attempt(known)) return true;
  if (std::ranges::none_of(graph_.inputs(), is_seeded_integer)) return false;
  return std::ranges::any_of(std::array{1, 0}, [&](int plain) {
    order.draw.plain_integer = plain;
    return crashes_ < most_crashes && attempt(order.given);
  });
}

/// The user's integers and single numbers, where they have these sizes.
NamedTensors Comparison::given_integers(const InputShapes& shapes) const {
  NamedTensors kept = given_samples_ > 0 ? given_.front() : NamedTensors();
  std::erase_if(kept, [&](const auto& entry) {
    const auto& [name, data] = entry;
    return (is_float(data.dtype()) && data.size() != 1) || data.dims() != shapes.at(name);
  });
  return kept.size() < shapes.size() ? kept : NamedTensors();
}

/// Throws `CannotRun` if the sizes are not ours to choose.
bool Comparison::fits_in_memory(const Reference& reference, const InputShapes& shapes, bool is_given) {
  double inputs = 0;
  for (const auto& [name, dims] : shapes) {
    double bytes = sizeof(float);
    for (const int64_t size : dims) bytes *= static_cast<double>(size);
    inputs += bytes;
  }
  const double tensors = 2 * std::max({reference.peak_bytes(), general_.peak_bytes(), inputs});
  const double needed = tensors + general_.weight_bytes();
  const auto limit = static_cast<double>(limits::verification_bytes);
  // Sizes that were only guessed are not worth a large part of the memory.
  const bool guessed = !is_given && tensors > 8 * std::max(general_.peak_bytes(), static_cast<double>(peak_bytes_));
  if (guessed) return tensors <= limit / 4 && needed <= limit;
  if (needed <= limit || evidence_.samples() > 0) return needed <= limit;
  lacks_memory_ = true;
  throw CannotRun{memory_text(fmt::format("{:.3g} GB", needed / gigabyte))};
}

/// Seeded data may ask for an endless loop or a vast tensor.
RunLimits Comparison::limits_for(const Order& order, const Reference& reference) const {
  RunLimits bounds{.bytes = limits::verification_bytes};
  if (pair_.is_complete(order.given)) return bounds;
  bounds.seconds = 20 + (reference.work(8 * peak_bytes_) / 1e8);
  if (reference.has_unknown_sizes() && order.given.empty()) {
    const double spare = evidence_.samples() == 0 ? 2 * gigabyte : gigabyte / 8;
    const double bytes = spare + std::max(4 * reference.peak_bytes(), 1.5 * static_cast<double>(peak_bytes_));
    bounds.bytes = std::min(bounds.bytes, static_cast<size_t>(bytes));
  }
  return bounds;
}

void Comparison::load(const Reference& reference) {
  report_progress("loading both models");
  const bool is_light = reference.work() < work_budget / 20 && !reference.has_unknown_sizes();
  threads_ = is_light ? 1 : std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, 8);
  watched_ = pair_.shared_tensors(reference, watched_bytes, guessed_tensor_bytes);
  Model runnable = pair_.runnable(reference);
  branch_counts_.clear();
  if (!missed_.empty()) branch_counts_ = mark_branches(runnable);
  try {
    original_ = pair_.chain({&runnable}, {watched_}, threads_);
  } catch (const LimitError&) {
    throw;
  } catch (const Error& error) {
    refuse_if_invalid();
    if (!evidence_.is_closed()) throw CannotRun{fmt::format("the original cannot be run ({})", error.what())};
    return;
  }
  try {
    fitted_ = pair_.chain(pair_.stages, {watched_}, threads_);
  } catch (const LimitError&) {
    throw;
  } catch (const Unsupported& error) {
    throw CannotRun{fmt::format("the fitted model cannot be run ({})", error.what())};
  } catch (const Error& error) {
    return evidence_.close(Status::differs,
                           fmt::format("the fitted model does not load, while the original does ({})", error.what()));
  }
  if (const int opset = std::max(original_->converted_opset(), fitted_->converted_opset())) {
    evidence_.note(
        fmt::format("ONNX Runtime cannot run this opset, so onnxfit converted to opset {} for the comparison", opset));
  }
}

/// The checker can still tell whether a valid model became an invalid one.
void Comparison::refuse_if_invalid() {
  for (const Model* stage : extent_ == Extent::whole ? pair_.stages : Models()) {
    const std::string complaint = checker_complaint(*stage);
    if (complaint.empty() || !checker_complaint(pair_.original).empty()) continue;
    return evidence_.close(Status::differs, "the fitted model is invalid: " + complaint);
  }
}

/// Whether the original took the sample.
bool Comparison::run(Sample& sample) {
  // Random operators draw alike only in the first run of a session.
  if (!fitted_ || pair_.is_random() || bytes_of(watched_, *sample.reference) > 2 * watched_bytes)
    load(*sample.reference);
  if (evidence_.is_closed()) return true;
  report_progress(fmt::format("verifying sample {}", evidence_.samples() + 1));
  sample.threads = threads_;
  const std::optional<NamedTensors> expected = run_original(sample);
  if (!expected) return false;
  // The sample is judged on a copy, which is dropped if the original's own result turns out to mean nothing.
  Evidence judged = evidence_;
  const std::optional<NamedTensors> actual = run_fitted(sample, judged);
  const std::optional<size_t> runs =
      actual ? judged.add(sample, *expected, *actual, watched_, work_ > heavy_work / 2) : 0;
  if (!runs) {
    if (refusal_.empty()) refusal_ = "its results change from run to run";
    return false;
  }
  if (const std::string step = judged.is_closed() && sample.is_seeded ? arbitrary_step(pair_, sample) : "";
      !step.empty()) {
    refusal_ = fmt::format("it {}, for which ONNX Runtime's result is arbitrary", step);
    evidence_.note("a seeded sample does not count for the original: " + refusal_);
    return false;
  }
  evidence_ = std::move(judged);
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

std::optional<NamedTensors> Comparison::run_original(Sample& sample) {
  std::string cause;
  try {
    return original_->run(sample.feeds, sample.limits, &sample.memory);
  } catch (const OutOfMemory& error) {
    cause = out_of_memory_ = error.what();
    ++crashes_;
  } catch (const LimitError&) {
    throw;
  } catch (const OverMemoryLimit& error) {
    cause = error.what();
    lacks_memory_ = sample.limits.bytes == limits::verification_bytes && evidence_.samples() == 0;
    if (lacks_memory_ && !sample.limits.seconds) throw CannotRun{memory_text("too much")};
  } catch (const RunAborted& error) {
    cause = error.what();
    ++crashes_;
    hangs_ = error.timed_out;
    if (hangs_) evidence_.note("a run of the original did not end on the seeded data");
  } catch (const Error& error) {
    cause = error.what();
  }
  if (refusal_.empty()) refusal_ = cause;
  return std::nullopt;
}

/// Nothing if it fails, which closes `evidence`.
std::optional<NamedTensors> Comparison::run_fitted(const Sample& sample, Evidence& evidence) {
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
    evidence.close(Status::differs, fmt::format("the fitted model does not run on {}, while the original does ({})",
                                                shapes_text(sample.feeds), error.what()));
    return std::nullopt;
  }
}

void Comparison::settle_failures() {
  if (evidence_.is_closed()) return;
  const std::string cause = refusal_.empty() ? "" : " (" + refusal_ + ")";
  if (evidence_.samples() == 0) {
    if (!out_of_memory_.empty()) throw OutOfMemory(out_of_memory_);
    throw CannotRun{"the original runs on none of the seeded data" + cause + "; give a sample with --input"};
  }
  if (!given_refusal_.empty()) throw Error(given_refusal_);
  if (seeded_samples_ == 0) evidence_.note("the original runs on none of the seeded data");
}

std::string_view Comparison::data_text() const {
  if (given_samples_ == 0) return "seeded data";
  return seeded_samples_ == 0 ? "given data" : "given and seeded data";
}

}  // namespace onnxfit::verification
