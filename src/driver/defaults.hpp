#pragma once

#include "driver/fitting.hpp"
#include "io/arrays.hpp"
#include "partition/default_inputs.hpp"
#include "partition/plan.hpp"

// Inputs with a default value: see docs/commands.md. A model as written holds one as a constant that is
// `listed_as_input`. While it is fitted, it is an input with that mark, so that nothing relies on its elements.
namespace onnxfit {

/// `import_model`, with the defaults as marked inputs.
CanonicalModel import_with_defaults(const FileModel& written, const NamedTensors& defaults, const Pins& pins);

/// `fit_to_target`, with those of the marked inputs made constants that the target needs as constants.
/// The fitting's notes name them.
Fitting fit_keeping_defaults(const CanonicalModel& imported, const NamedTensors& defaults, const Target& target,
                             const FitContext& context);

/// Says which of the inputs `--value` has taken away.
void note_pinned_defaults(Strings& notes, const NamedTensors& defaults, const Pins& pins);

/// Moves the plan's inputs that have a default to its optional ones, and records those that became constants.
void record_defaults(Plan& plan, const NamedTensors& defaults);

}  // namespace onnxfit
