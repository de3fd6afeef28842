#include "verify/comparison.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "verify/samples.hpp"
#include "verify/sizes.hpp"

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
/// Sizes to try for variety, once the original has accepted some.
constexpr size_t most_other_sizes = 7;
/// Draws to try at other sizes, for the sake of a branch.
constexpr size_t most_other_draws = 3;
/// Passes over all sizes, each with other data, for an original that accepts none.
constexpr int most_searches = 4;
/// Each costs a new process, and loading both sides again.
constexpr int most_crashes = 8;

constexpr double gigabyte = 1U << 30U;

}  // namespace

Comparison::Comparison(const ModelPair& pair, Extent extent)
    : pair_(pair),
      graph_(*pair.pinned.graph),
      extent_(extent),
      results_(pair),
      general_(Reference::of(pair.pinned).value_or(Reference())),
      runner_(pair, results_, reachable_branches(general_), extent == Extent::whole) {
  if (!pair.mismatch.empty()) results_.close(Status::differs, pair.mismatch);
  given_ = split_samples(graph_, pair.options.samples);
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
  if (!obstacle_.empty()) results_.close(Status::not_verified, obstacle_);
  runner_.unload();
}

void Comparison::take_given_samples() {
  for (size_t index = 0; index < given_.size() && !results_.is_closed(); ++index) {
    runner_.failures.refusal.clear();
    if (search_sizes({{normal, index}, Sample::Kind::typical, given_[index]}, SizeKind::usual)) {
      ++given_samples_;
      continue;
    }
    if (!runner_.failures.out_of_memory.empty()) throw OutOfMemory(runner_.failures.out_of_memory);
    given_refusal_ = fmt::format("the original does not run on {}{}",
                                 given_.size() > 1 ? fmt::format("sample {}", index + 1) : "the sample",
                                 runner_.failures.refusal.empty() ? "" : ": " + runner_.failures.refusal);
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
    for (const InputShapes& shapes : candidate_shapes(graph_, *general_.imported().graph, {}, SizeKind::usual)) {
      if (runner_.missed_branches().empty() || !may_seed() || runner_.work() > heavy_work) return;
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
      const Reference* reference = may_seed() && runner_.work() < heavy_work ? reference_at(longer) : nullptr;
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
  if (base.has_guards() && !pair_.options.approximate && may_seed() && runner_.work() < heavy_work) {
    seeded_samples_ += try_sizes({{non_finite, seed++}, Sample::Kind::non_finite}, usual, base) ? 1 : 0;
  }

  const double growth = std::max(4.0, work_budget / std::max(base.work(), 1.0));
  const double last_work = runner_.work() + heavy_work;
  for (const Alternatives& alternatives : edge_sizes(graph_, *base.imported().graph, usual, growth)) {
    for (const InputShapes& shapes : alternatives.shapes) {
      if (!may_seed() || runner_.work() > last_work) return;
      const Reference* reference = reference_at(shapes);
      // Sizes that inference refuses are tried all the same, since inference is among the things under test.
      if (alternatives.are_long && (!reference || reference->work() + runner_.work() > heavy_work)) continue;
      if (!try_sizes({{normal, seed++}, Sample::Kind::unusual}, shapes, reference ? *reference : general_)) continue;
      ++seeded_samples_;
      break;
    }
  }
}

bool Comparison::may_seed() const {
  return !results_.is_closed() && !runner_.failures.hangs && runner_.failures.crashes < most_crashes;
}

bool Comparison::wants_more() const {
  if (!may_seed() || failed_searches_ >= most_searches) return false;
  if (seeded_samples_ < (given_samples_ > 0 && runner_.work() > heavy_work / 2 ? 1 : fewest_samples)) return true;
  // More data is the only hope for an output that has not reacted yet, and the best for a branch.
  const bool is_open = results_.has_idle_output() || !runner_.missed_branches().empty();
  return runner_.work() < (is_open ? 2 : 1) * work_budget;
}

/// Whether the original took the sample at some sizes.
bool Comparison::search_sizes(const Order& order, SizeKind kind) {
  const bool is_given = !order.given.empty();
  std::vector<InputShapes> candidates;
  if (is_given || !accepted_.contains(kind)) {
    NamedTensors sized = order.given;
    sized.insert(pair_.defaults.begin(), pair_.defaults.end());
    candidates = candidate_shapes(graph_, *general_.imported().graph, sized, kind);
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
  if (!general_.is_inferred() || std::ranges::all_of(graph_.inputs(), is_static)) return &general_;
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
    if (results_.is_closed() || runner_.failures.hangs) return false;
    if (order.keeps_defaults) given.insert(pair_.defaults.begin(), pair_.defaults.end());
    Sample sample{make_sample(graph_, reference, shapes, std::move(given), order.draw), &reference, order.kind, limits};
    sample.feeds.insert(pair_.pinned_values.begin(), pair_.pinned_values.end());
    sample.is_seeded = !is_given;
    const size_t branches = runner_.taken_branches().size();
    const bool ran = runner_.run(sample);
    if (runner_.taken_branches().size() > branches && !is_given) branch_entries_.emplace_back(order.draw, shapes);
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
    return runner_.failures.crashes < most_crashes && attempt(order.given);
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
  const bool guessed =
      !is_given && tensors > 8 * std::max(general_.peak_bytes(), static_cast<double>(runner_.peak_bytes()));
  if (guessed) return tensors <= limit / 4 && needed <= limit;
  if (needed <= limit || results_.samples() > 0) return needed <= limit;
  runner_.failures.lacks_memory = true;
  throw CannotRun{memory_text(fmt::format("{:.3g} GB", needed / gigabyte))};
}

/// Seeded data may ask for an endless loop or a vast tensor.
RunLimits Comparison::limits_for(const Order& order, const Reference& reference) const {
  RunLimits bounds{.bytes = limits::verification_bytes};
  if (pair_.is_complete(order.given)) return bounds;
  bounds.seconds = 20 + (reference.work(8 * runner_.peak_bytes()) / 1e8);
  if (reference.has_unknown_sizes() && order.given.empty()) {
    const double spare = results_.samples() == 0 ? 2 * gigabyte : gigabyte / 8;
    const double bytes = spare + std::max(4 * reference.peak_bytes(), 1.5 * static_cast<double>(runner_.peak_bytes()));
    bounds.bytes = std::min(bounds.bytes, static_cast<size_t>(bytes));
  }
  return bounds;
}

void Comparison::settle_failures() {
  if (results_.is_closed()) return;
  const std::string cause = runner_.failures.refusal.empty() ? "" : " (" + runner_.failures.refusal + ")";
  if (results_.samples() == 0) {
    if (!runner_.failures.out_of_memory.empty()) throw OutOfMemory(runner_.failures.out_of_memory);
    throw CannotRun{"the original runs on none of the seeded data" + cause + "; give a sample with --input"};
  }
  if (!given_refusal_.empty()) throw Error(given_refusal_);
  if (seeded_samples_ == 0) results_.note("the original runs on none of the seeded data");
}

std::string_view Comparison::data_text() const {
  if (given_samples_ == 0) return "seeded data";
  return seeded_samples_ == 0 ? "given data" : "given and seeded data";
}

}  // namespace onnxfit::verification
