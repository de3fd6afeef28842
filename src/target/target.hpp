#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/model.hpp"

namespace onnxfit {

/// Whether a target runs a node, and if not, why.
struct Legality {
  enum class Cause : uint8_t {
    none,
    /// The operator is missing or denied.
    op,
    /// The opset lacks this operator, version or form.
    opset,
    dtype,
    dynamic_shape,
    /// An attribute, an operand or the context is outside what the target takes.
    constraint,
    /// The target accepts the node but computes something else.
    differs,
    /// A requirement cannot be decided. Unknown is not legal.
    unknown,
    /// Checked last, so these two mean that nothing else is wrong with the node.
    rank,
    size,
  };

  Cause cause = Cause::none;
  /// What is needed, in words shared by all nodes with this fault: "bounds must be [0,6] or [-1,1]".
  std::string need;
  /// What this node has: "min = 0, max = 1". May be empty.
  std::string found;

  [[nodiscard]] bool legal() const { return cause == Cause::none; }
  /// `need`, then `found` in brackets.
  [[nodiscard]] std::string text() const;
};

/// The command line's way to narrow a target, or to describe one without a profile.
struct TargetOverrides {
  Strings deny;
  /// If not empty, all other operators are denied.
  Strings allow;
  std::optional<int> opset;
  std::optional<int> max_rank;
  std::optional<bool> host_fallback;
  /// If not empty, the profile itself, which then needs no file.
  std::string profile_text;
  /// The device stages will be quantized.
  bool quantized = false;
};

struct Profile;

/// A profile, narrowed by the user. Immutable and cheap to copy.
class Target {
 public:
  /// `spec` is NAME, NAME@VERSION, a TOML file, or empty for all of ONNX. Operator names may be
  /// bare or qualified; `model` makes its custom operators nameable, and may raise `min_opset`. Throws `Error`,
  /// with a suggestion, for a misspelt target, operator or key.
  static Target load(const std::string& spec, const TargetOverrides& overrides = {}, const Model* model = nullptr);

  /// The profile's name, or "onnx" without one.
  [[nodiscard]] const std::string& name() const;
  /// Sources, standing, partition rules and costs: see target/profile.hpp.
  [[nodiscard]] const Profile& profile() const { return *profile_; }
  [[nodiscard]] bool host_fallback() const;
  /// The opsets of the default domain that it reads, inclusive.
  [[nodiscard]] int min_opset() const;
  [[nodiscard]] int max_opset() const;

  /// Judges a canonical, inferred node as it would be written at `opset`. The nodes inside its
  /// bodies are not examined. It may stand in a patch, where neighbours end at the patch's edge.
  [[nodiscard]] Legality check(const Node& node, int opset) const;
  /// The first fault of the node or of any node inside its bodies.
  [[nodiscard]] Legality check_with_bodies(const Node& node, int opset) const;
  /// How expensive the operator is here, relative to its arithmetic and traffic; 1 by default.
  [[nodiscard]] double cost_factor(const Node& node) const;

 private:
  explicit Target(std::shared_ptr<const Profile> profile);

  std::shared_ptr<const Profile> profile_;
};

}  // namespace onnxfit
