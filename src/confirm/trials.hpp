#pragma once

#include <map>
#include <span>
#include <vector>

#include "confirm/condition.hpp"
#include "confirm/learned_profile.hpp"

namespace onnxfit::confirm {

/// A change that many operators can undergo.
struct Variation {
  enum class Axis : uint8_t { types, rank, batch };

  Axis axis = Axis::types;
  /// An index into `type_families()`, a rank, or a `Variant::Batch`.
  int value = 0;

  auto operator<=>(const Variation&) const = default;
};

/// One type of each family is tried, and speaks for the others.
const std::vector<std::vector<DType>>& type_families();

/// What the first few operators showed about a variation.
enum class Prospect : uint8_t {
  /// It is tried together with others.
  good,
  mixed,
  /// It is not tried again.
  hopeless,
};
using Prospects = std::map<Variation, Prospect>;

struct Trials {
  OpId op;
  std::vector<Observation> seen;
  /// Whether each variation that was tried is accepted.
  std::map<Variation, bool> variations;
  bool compared = false;

  [[nodiscard]] bool any(Answer::Kind kind) const;
};

/// Puts an operator to the command in its templates and variations. A missing one takes only a few runs.
Trials try_operator(ExternalCompiler& compiler, OpId op, OpsetRange opsets, const Prospects& prospects);

// From a probe's trials to a profile.

/// From the trials of a few operators that take almost any tensor.
Prospects prospects_from(std::span<const Trials> trials);

/// The limits that all operators share.
void add_shared_limits(LearnedProfile& profile, const Prospects& prospects, OpsetRange opsets);
/// Allows an operator that was ever accepted, with conditions that exclude all that was not.
void add_operator(LearnedProfile& profile, const Trials& trials, const Prospects& prospects);

}  // namespace onnxfit::confirm
