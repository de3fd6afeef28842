#pragma once

#include <functional>
#include <vector>

#include "rewrite/patch.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// Which clean-ups are made. Compilers and quantizers match patterns, so a change that gains nothing can only break
/// one.
///
/// - What rules wrote may always be cleaned up, apart from the patterns that the profile names.
/// - The user's patterns and QDQ groups change only to remove a blocker.
/// - With a target, so do the user's other nodes, unless they do nothing or the profile's costs show a gain.
class CleanupPolicy {
 public:
  enum class Author : uint8_t { user, rules };
  using IsLegal = std::function<bool(const Node&)>;

  /// Allows every clean-up.
  CleanupPolicy() = default;
  /// `author` wrote the nodes whose origins name no rule. The target must outlive the policy.
  CleanupPolicy(const Target& target, IsLegal is_legal, Author author = Author::user);

  [[nodiscard]] bool allows(const Patch& patch, Node& root) const;
  /// Whether `twin`, which computes the same, may stand for `node`.
  [[nodiscard]] bool allows_merging(Node& node, Node& twin) const;

 private:
  [[nodiscard]] bool is_illegal(const Node& node) const { return is_legal_ && !is_legal_(node); }
  [[nodiscard]] bool is_from_rules(const Node& node) const;
  [[nodiscard]] bool may_replace(const std::vector<Node*>& nodes, bool removes_blocker,
                                 const std::function<bool()>& gains) const;
  [[nodiscard]] bool breaks_pattern(const Node& node, bool removes_blocker) const;
  [[nodiscard]] bool costs_show_gain(const std::vector<Node*>& replaced, const std::vector<Node*>& added) const;

  const Target* target_ = nullptr;
  IsLegal is_legal_;
  Author author_ = Author::rules;
  bool keeps_legal_nodes_ = false;
};

}  // namespace onnxfit
