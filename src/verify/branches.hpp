#pragma once

#include <compare>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "verify/model_pair.hpp"

// Which branches of the original's Ifs a sample takes, and how to take the others.
namespace onnxfit::verification {

struct Branch {
  /// The If's position in `Graph::all_nodes()` of the original as written.
  size_t node = 0;
  bool is_then = true;

  auto operator<=>(const Branch&) const = default;
};
using Branches = std::set<Branch>;

/// A copy without local functions, if those hold an If. Each call has branches of its own.
std::optional<FileModel> with_branches_inlined(const FileModel& written);

/// All but those that a known condition rules out.
Branches reachable_branches(const Reference& reference);

/// Gives a model as written one more output for each branch, which is positive if a run takes it. Returns their names.
std::map<Branch, std::string> mark_branches(FileModel& model);

/// Copies of the two sides, in which constant conditions lead into one branch.
struct ForcedBranch {
  FileModel original;
  std::vector<FileModel> stages;
};
/// Nothing unless the fitted model still has those conditions, by name.
std::optional<ForcedBranch> force_branch(const ModelPair& pair, const Reference& reference, Branch branch);

/// "the else branch of If 'gate'".
std::string branch_text(const FileModel& written, Branch branch);

}  // namespace onnxfit::verification
