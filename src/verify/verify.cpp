#include "verify/verify.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "verify/comparison.hpp"
#include "verify/regions.hpp"

namespace onnxfit {
namespace verification {
namespace {

using Status = Verification::Status;

/// Each loads both sides again.
constexpr size_t most_forced_branches = 16;
constexpr size_t most_named_branches = 3;

std::string branches_text(const FileModel& model, const Branches& branches) {
  Strings texts;
  for (const Branch& branch : branches) {
    if (texts.size() < most_named_branches) texts.push_back(branch_text(model, branch));
  }
  if (branches.size() > texts.size()) texts.push_back(fmt::format("{} more", branches.size() - texts.size()));
  return join(texts, ", or ");
}

/// Leads both sides into each branch that no sample took, and names those that remain in `missed`.
Verification with_all_branches(const ModelPair& pair, Comparison& whole, Branches& missed) {
  Verification result = whole.result();
  if (result.status == Status::differs || !whole.obstacle().empty()) return result;
  missed = whole.missed_branches();
  VerifyOptions options = pair.options;
  options.samples.clear();
  size_t attempts = 0;
  for (const Branch& branch : whole.missed_branches()) {
    if (!missed.contains(branch) || ++attempts > most_forced_branches) continue;
    const std::optional<ForcedBranch> forced = force_branch(pair, whole.reference(), branch);
    if (!forced) continue;
    Models stages;
    for (const FileModel& stage : forced->stages) stages.push_back(&stage);
    const ModelPair forced_pair(forced->original, stages, options);
    Comparison part(forced_pair, Comparison::Extent::part);
    Verification found = part.result();
    if (found.status == Status::differs) {
      found.summary = fmt::format("in {}, {}", branch_text(pair.pinned, branch), found.summary);
      return found;
    }
    if (found.status != Status::matches) continue;
    std::erase_if(missed, [&](const Branch& each) { return part.taken_branches().contains(each); });
    result.samples += found.samples;
  }
  if (const size_t count = whole.missed_branches().size() - missed.size(); count > 0) {
    result.summary += fmt::format(", and in {} of If that had to be forced",
                                  count == 1 ? "1 branch" : fmt::format("{} branches", count));
  }
  if (!missed.empty()) result.summary += ", but no sample took " + branches_text(pair.pinned, missed);
  return result;
}

/// For a model that cannot be run whole.
Verification by_regions(const ModelPair& pair, const Comparison& whole, Verification result) {
  const auto too_large = [](const std::string& cause) {
    return LimitError(cause + "; pin smaller sizes, or use --no-verify");
  };
  const std::optional<std::vector<Region>> regions = rewritten_regions(pair);
  if (whole.lacks_memory() && !regions) throw too_large(whole.obstacle());
  if (regions && regions->empty()) result.summary += "; no node was rewritten";
  if (!regions || regions->empty()) return result;

  const VerifyOptions options{.tolerance = pair.options.tolerance,
                              .approximate = pair.options.approximate,
                              .names_correspond = pair.options.names_correspond};
  size_t matching = 0;
  double error = 0;
  std::string first_doubt;
  for (const Region& region : *regions) {
    const std::string name = region.original.graph->outputs().front()->name;
    report_progress(fmt::format("verifying region {} of {}", &region - regions->data() + 1, regions->size()));
    const ModelPair region_pair(region.original, {&region.fitted}, options);
    Comparison part(region_pair, Comparison::Extent::part);
    Branches missed;
    const Verification found = with_all_branches(region_pair, part, missed);
    if (part.lacks_memory()) throw too_large(part.obstacle());
    if (found.status == Status::differs && (options.names_correspond || region.is_binding)) {
      Strings inputs;
      for (const Value* input : region.original.graph->inputs()) inputs.push_back(input->name);
      return {.status = Status::differs,
              .summary = fmt::format("the region that gives {} was run alone, and {}", in_quotes(name), found.summary),
              .samples = found.samples,
              .blame = pair.blame(name, inputs)};
    }
    if (found.status == Status::matches && missed.empty()) {
      ++matching;
      result.samples += found.samples;
      error = std::max(error, largest_error(found));
    } else if (first_doubt.empty()) {
      first_doubt = fmt::format("for the one that gives {}, {}", in_quotes(name), found.summary);
    }
  }
  result.inner_tensors = matching;
  if (!first_doubt.empty()) {
    result.summary += fmt::format("; run alone, {} of {} match, but {}", matching,
                                  count_of(regions->size(), "rewritten region"), first_doubt);
    return result;
  }
  result.status = Status::matches;
  result.summary = fmt::format("{} {} when run alone on seeded data (largest error {:.1e}), and no other node changed",
                               count_of(matching, "rewritten region"), matching == 1 ? "matches" : "match", error);
  result.notes.push_back("the whole was not compared: " + whole.obstacle());
  return result;
}

}  // namespace
}  // namespace verification

Verification verify(const FileModel& original, const std::vector<const FileModel*>& stages,
                    const VerifyOptions& options) {
  using namespace verification;
  const auto worker = thread_worker();
  const std::optional<FileModel> inlined = with_branches_inlined(original);
  const ModelPair pair(inlined ? *inlined : original, stages, options);
  Comparison whole(pair, Comparison::Extent::whole);
  if (!whole.obstacle().empty()) return by_regions(pair, whole, whole.result());
  Branches missed;
  return with_all_branches(pair, whole, missed);
}

}  // namespace onnxfit
