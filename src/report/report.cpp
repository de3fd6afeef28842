#include "report/report.hpp"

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

std::string_view cause_name(Legality::Cause cause) {
  using enum Legality::Cause;
  switch (cause) {
    case none:
      return "none";
    case op:
      return "operator";
    case opset:
      return "opset";
    case dtype:
      return "type";
    case dynamic_shape:
      return "dynamic_shape";
    case constraint:
      return "constraint";
    case differs:
      return "differs";
    case rank:
      return "rank";
    case size:
      return "size";
    case unknown:
      break;
  }
  return "unknown";
}

std::string_view remedy_name(Blocker::Remedy remedy) {
  using enum Blocker::Remedy;
  switch (remedy) {
    case pinned:
      return "pinned";
    case rewritten:
      return "rewritten";
    case host:
      return "host";
    case none:
      return "none";
    case unknown:
      break;
  }
  return "unknown";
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
