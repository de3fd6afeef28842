#include "driver/defaults.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/text.hpp"
#include "ir/schema.hpp"
#include "ops/infer.hpp"
#include "ops/opsets/import.hpp"
#include "partition/default_inputs.hpp"

namespace onnxfit {
namespace {

CanonicalModel with_constants(const CanonicalModel& imported, const NamedTensors& constants) {
  CanonicalModel model = imported.clone();
  for (Value* input : std::vector(model.graph->inputs())) {
    if (!constants.contains(input->name)) continue;
    model.graph->bind_input(*input, constants.at(input->name));
    input->listed_as_input = false;
  }
  forget_facts(*model.graph);
  infer(*model.graph);
  return model;
}

bool is_worse(const Fitting& a, const Fitting& b) {
  const auto shortfall = [](const Fitting& fitting) {
    size_t nodes = 0;
    for (const Obstacle& obstacle : fitting.obstacles) nodes += std::max<size_t>(obstacle.nodes.size(), 1);
    return std::pair(!fitting.fits, nodes);
  };
  return shortfall(a) > shortfall(b);
}

/// Starts with all defaults as constants, and gives back the inputs that cost nothing.
struct Search {
  const CanonicalModel& imported;
  const Target& target;
  const FitContext& context;
  NamedTensors constants;
  Fitting best = fit_to_target(with_constants(imported, constants), target, context);

  void give_back(std::span<const std::string> names) {
    NamedTensors rest = constants;
    for (const std::string& name : names) rest.erase(name);
    Fitting fitting = fit_to_target(with_constants(imported, rest), target, context);
    if (!is_worse(fitting, best)) {
      constants = std::move(rest);
      best = std::move(fitting);
    } else if (names.size() > 1) {
      give_back(names.first(names.size() / 2));
      give_back(names.subspan(names.size() / 2));
    }
  }
};

void move_optional(std::vector<Port>& inputs, std::vector<Port>& optional, const NamedTensors& defaults) {
  const auto has_default = [&](const Port& port) { return defaults.contains(port.name); };
  std::ranges::copy_if(inputs, std::back_inserter(optional), has_default);
  std::erase_if(inputs, has_default);
}

}  // namespace

CanonicalModel import_with_defaults(const FileModel& written, const NamedTensors& defaults, const Pins& pins) {
  return defaults.empty() ? import_model(written, pins)
                          : import_model(with_defaults_as_inputs(written, defaults), pins);
}

Fitting fit_keeping_defaults(const CanonicalModel& imported, const NamedTensors& defaults, const Target& target,
                             const FitContext& context) {
  Strings names;
  NamedTensors open;
  for (const Value* input : imported.graph->inputs()) {
    if (input->listed_as_input) open.emplace(names.emplace_back(input->name), defaults.at(input->name));
  }
  if (names.empty()) return fit_to_target(imported, target, context);

  const bool may_stay =
      backend_for(target).takes_optional_inputs && ir_version_for(target.max_opset()) >= first_ir_with_defaults;
  if (may_stay) {
    Fitting fitting = fit_to_target(imported, target, context);
    if (fitting.fits && fitting.obstacles.empty()) return fitting;
  }
  Search search{imported, target, context, std::move(open)};
  if (may_stay) search.give_back(names);
  if (!search.best.fits) return std::move(search.best);
  for (const auto& [name, elements] : search.constants) {
    search.best.notes.push_back(
        fmt::format("The target needs the input {} as a constant, so it is fixed at its default value and is an input "
                    "no more. --value chooses another.",
                    in_quotes(name)));
  }
  return std::move(search.best);
}

void note_pinned_defaults(Strings& notes, const NamedTensors& defaults, const Pins& pins) {
  for (const auto& [name, numbers] : pins.values) {
    if (!defaults.contains(name)) continue;
    notes.push_back(
        fmt::format("--value replaces the default value of {}, which is an input no more.", in_quotes(name)));
  }
}

void record_defaults(Plan& plan, const NamedTensors& defaults) {
  move_optional(plan.inputs, plan.optional_inputs, defaults);
  for (PlanStage& stage : plan.stages) move_optional(stage.inputs, stage.optional_inputs, defaults);
  for (const auto& [name, elements] : defaults) {
    if (std::ranges::count(plan.optional_inputs, name, &Port::name) == 0 && !plan.pinned_values.contains(name)) {
      plan.pinned_defaults.push_back(name);
    }
  }
}

}  // namespace onnxfit
