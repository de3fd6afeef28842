#pragma once

#include <span>

#include "confirm/learned_profile.hpp"
#include "confirm/trials.hpp"

// From a probe's trials to a profile.
namespace onnxfit::confirm {

/// From the trials of a few operators that take almost any tensor.
Prospects prospects_from(std::span<const Trials> trials);

/// The limits that all operators share.
void add_shared_limits(LearnedProfile& profile, const Prospects& prospects, OpsetRange opsets);
/// Allows an operator that was ever accepted, with conditions that exclude all that was not.
void add_operator(LearnedProfile& profile, const Trials& trials, const Prospects& prospects);

}  // namespace onnxfit::confirm
