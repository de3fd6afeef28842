#include "report/report.hpp"

#include <algorithm>
#include <array>

namespace onnxfit {

bool Report::succeeded() const {
  return command == Command::check ? as_is && as_is->fit == Coverage::Fit::whole : !folder.empty();
}

std::vector<const Blocker*> Report::blockers() const {
  std::vector<const Blocker*> all;
  if (as_is) {
    for (const Blocker& blocker : as_is->blockers) {
      if (!pinned || blocker.remedy == Blocker::Remedy::pinned) all.push_back(&blocker);
    }
  }
  if (pinned) {
    for (const Blocker& blocker : pinned->blockers) all.push_back(&blocker);
  }
  return all;
}

DataSizes Report::data_sizes() const {
  const auto of = [](const std::optional<Coverage>& coverage) {
    return coverage ? coverage->data_sizes : DataSizes::none;
  };
  return std::max(of(pinned ? pinned : as_is), of(after));
}

bool Report::has_final_obstacle() const { return std::ranges::any_of(obstacles, &Obstacle::is_final); }

std::string_view cause_name(Legality::Cause cause) {
  constexpr std::array names = {"none",       "operator", "opset",   "type", "dynamic_shape",
                                "constraint", "differs",  "unknown", "rank", "size"};
  static_assert(names.size() == static_cast<size_t>(Legality::Cause::size) + 1);
  return names.at(static_cast<size_t>(cause));
}

std::string_view remedy_name(Blocker::Remedy remedy) {
  constexpr std::array names = {"unknown", "pinned", "rewritten", "host", "none"};
  static_assert(names.size() == static_cast<size_t>(Blocker::Remedy::none) + 1);
  return names.at(static_cast<size_t>(remedy));
}

std::string_view fit_name(Coverage::Fit fit) {
  if (fit == Coverage::Fit::whole) return "whole";
  return fit == Coverage::Fit::with_host ? "with_host" : "no";
}

std::string_view status_name(Verification::Status status) {
  if (status == Verification::Status::matches) return "matches";
  return status == Verification::Status::differs ? "differs" : "not_verified";
}

}  // namespace onnxfit
