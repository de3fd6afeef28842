#include "rules/layers/activation.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace onnxfit::layers {
namespace {

struct Known {
  std::string_view name;
  size_t parameter_count = 0;
  /// Where runtimes agree on them.
  std::optional<std::array<float, 2>> defaults;
};

constexpr std::array<Known, 11> known_activations{{
    {"Relu"},
    {"Tanh"},
    {"Sigmoid"},
    {"Softsign"},
    {"Softplus"},
    {"LeakyRelu", 1, {{0.01F}}},
    {"Elu", 1, {{1.0F}}},
    {"ThresholdedRelu", 1},
    {"HardSigmoid", 2, {{0.2F, 0.5F}}},
    {"Affine", 2},
    {"ScaledTanh", 2},
}};

}  // namespace

std::vector<Activation> list_activations(const Strings& names, const Floats& alphas, const Floats& betas) {
  const std::array<const Floats*, 2> given{&alphas, &betas};
  std::array<size_t, 2> used{};
  std::vector<Activation> activations;
  for (const std::string& name : names) {
    const auto* known = std::ranges::find_if(
        known_activations, [&](const Known& candidate) { return lower_case(candidate.name) == lower_case(name); });
    require(known != known_activations.end(), "the activation " + in_quotes(name) + " is not known");
    Floats parameters;
    for (size_t i = 0; i < known->parameter_count; ++i) {
      parameters.push_back(used[i] < given[i]->size()
                               ? (*given[i])[used[i]++]
                               : require(known->defaults, "the activation's parameters must be given")[i]);
    }
    activations.push_back({std::string(known->name), std::move(parameters)});
  }
  return activations;
}

void describe_activations(const std::vector<Activation>& activations, Attributes& attributes) {
  Strings names;
  std::array<Floats, 2> parameters;
  for (const Activation& activation : activations) {
    names.push_back(activation.name);
    for (size_t i = 0; i < activation.parameters.size(); ++i) parameters[i].push_back(activation.parameters[i]);
  }
  attributes.set({"activations", names});
  if (!parameters[0].empty()) attributes.set({"activation_alpha", parameters[0]});
  if (!parameters[1].empty()) attributes.set({"activation_beta", parameters[1]});
}

Expr activate(const Activation& activation, Expr x) {
  const std::vector<double> parameters(activation.parameters.begin(), activation.parameters.end());
  if (activation.name == "Affine") return x * parameters[0] + parameters[1];
  if (activation.name == "ScaledTanh") return unary("Tanh", x * parameters[1]) * parameters[0];
  Attributes attributes;
  for (size_t i = 0; i < parameters.size(); ++i) attributes.set({i == 0 ? "alpha" : "beta", parameters[i]});
  return unary(OpId::intern(activation.name), x, std::move(attributes));
}

}  // namespace onnxfit::layers
