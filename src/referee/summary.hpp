#pragma once

#include <span>

#include "referee/lessons.hpp"
#include "referee/trials.hpp"

// From a probe's trials to a profile.
namespace onnxfit::referee {

/// From the trials of a few operators that take almost any tensor.
Prospects prospects_from(std::span<const Trials> trials);

/// The limits that all operators share.
void add_shared_limits(Lessons& lessons, const Prospects& prospects, OpsetRange opsets);
/// Allows an operator that was ever accepted, with conditions that exclude all that was not.
void add_operator(Lessons& lessons, const Trials& trials, const Prospects& prospects);

}  // namespace onnxfit::referee
