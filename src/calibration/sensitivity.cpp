#include "calibration/sensitivity.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "base/progress.hpp"
#include "calibration/encodings.hpp"
#include "ir/copy.hpp"
#include "numerics/instrument.hpp"
#include "ops/opsets/export.hpp"
#include "ops/work.hpp"
#include "runtime/isolated_session.hpp"

namespace onnxfit::calibration {
namespace {

using Numbers = std::vector<double>;
/// How the outputs move, given a factor for each source.
using Movement = std::function<Numbers(const Numbers&)>;
using Kind = NoiseSource::Kind;

/// Of the real errors, so that the model responds linearly.
constexpr double amplitude = 0.25;
constexpr size_t fewest_runs = 10;
constexpr size_t most_runs = 24;
constexpr size_t steps_per_equation = 4;
/// Effects on fewer numbers than this are far from orthogonal.
constexpr double fewest_elements = 64;
constexpr size_t bisections = 32;
/// If the first two samples are both closer than this, there is little to gain from more.
constexpr double negligible_error = 0.02;

/// What a source adds to a tensor for all its readers, or to a constant for one.
struct Noise {
  size_t source = 0;
  Tensor errors;
  const Value* value = nullptr;
  Use use;
};

Tensor rounding_errors(const Tensor& tensor, const Encoding& encoding, const Range& sensitive = {}) {
  const auto scale = static_cast<float>(encoding.scale);
  const auto least = static_cast<float>(encoding.real(lowest_value(encoding.type)));
  const auto most = static_cast<float>(encoding.real(highest_value(encoding.type)));
  std::vector<float> elements = tensor.floats();
  for (float& x : elements) {
    const float exact = std::clamp(x, static_cast<float>(sensitive.low), static_cast<float>(sensitive.high));
    // Adding and taking away 1.5 * 2^23 rounds, and unlike nearbyint needs no call.
    const float steps = ((std::clamp(exact, least, most) / scale) + 0x1.8p23F) - 0x1.8p23F;
    x = std::isfinite(x) ? (steps * scale) - exact : 0;
  }
  return Tensor::from_floats(tensor.dims(), elements);
}

Tensor difference(std::vector<float> changed, const Tensor& exact) {
  std::ranges::transform(changed, exact.floats(), changed.begin(), std::minus());
  return Tensor::from_floats(exact.dims(), changed);
}

/// Adds a source for each operator with constants.
std::vector<Noise> constant_noise(const Sites& sites, std::vector<NoiseSource>& sources) {
  std::vector<Noise> noise;
  for (Node* node : sites.operators) {
    const size_t before = noise.size();
    const auto layer = sites.layers.find(node);
    if (layer != sites.layers.end()) {
      const auto& [weights, bias] = layer->second;
      noise.push_back({sources.size(), difference(weights.reals(), *node->constant_input(1)), nullptr, {node, 1}});
      if (!bias.empty()) {
        const Tensor zeros = Tensor::from_floats({std::ssize(bias)}, std::vector<float>(bias.size()));
        noise.push_back(
            {sources.size(), difference(bias, node->input(2) ? *node->constant_input(2) : zeros), nullptr, {node, 2}});
      }
    }
    for (size_t slot = 0; layer == sites.layers.end() && slot < node->inputs().size(); ++slot) {
      const Tensor* constant = node->constant_input(slot);
      if (!constant || constant->size() <= 1 || !sites.is_quantized_operand({node, slot})) continue;
      if ((slot == 2 && has_bias_slot(*node)) || !sites.shared_inputs(*node).empty()) continue;
      noise.push_back(
          {sources.size(), rounding_errors(*constant, constant_encoding(sites, {node, slot})), nullptr, {node, slot}});
    }
    if (noise.size() > before)
      sources.push_back({.kind = layer != sites.layers.end() ? Kind::weights : Kind::constants, .node = node});
  }
  return noise;
}

/// The model with that noise, each source's times a new input.
class NoisyModel {
 public:
  NoisyModel(const CanonicalModel& model, const std::vector<Noise>& noise, size_t source_count,
             const Strings& watched) {
    CanonicalModel copy{model.copy_header()};
    Graph& graph = *copy.graph;
    Copier copier(graph);
    copier.copy_graph(*model.graph);
    std::vector<Value*> gates;
    for (size_t i = 0; i < source_count; ++i) {
      gates.push_back(&graph.add_input(graph.unique_name(fmt::format("noise_{}", i)), {DType::float32, Shape()}));
      gate_names_.push_back(gates.back()->name);
    }
    const Inserter insert(graph);
    const Type type{.dtype = DType::float32};
    for (const auto& [source, errors, value, use] : noise) {
      Node* reader = value ? nullptr : copier.map(*use.node->output()).producer();
      Value* exact = value ? &copier.map(*value) : reader->input(use.slot);
      const std::vector<Use> readers =
          value ? std::vector(exact->uses().begin(), exact->uses().end()) : std::vector{Use{reader, use.slot}};
      Value* noisy = &insert.op("Mul", {&insert.initializer(errors), gates[source]}, type);
      if (exact) noisy = &insert.op("Add", {exact, noisy}, exact->type);
      if (!exact) reader->set_inputs({reader->input(0), reader->input(1), noisy});
      for (const Use& own : readers) own.node->set_input(own.slot, noisy);
      if (value && !value->is_input()) std::swap(exact->name, noisy->name);
    }
    graph.sort();
    instrument(graph, {.watched = watched, .nothing_else = true});
    session_.emplace(export_model(copy), 0);
  }

  [[nodiscard]] NamedTensors run(NamedTensors feed, const Numbers& signs) const {
    for (size_t i = 0; i < signs.size(); ++i)
      feed[gate_names_[i]] = Tensor::scalar(DType::float32, amplitude * signs[i]);
    return session_->run(feed);
  }

 private:
  Strings gate_names_;
  std::optional<IsolatedSession> session_;
};

/// By run and then by source. Two sources with the same or opposite signs in every run could not be told apart.
std::vector<Numbers> random_signs(size_t runs, size_t sources, std::mt19937& random) {
  std::vector<Numbers> signs(runs);
  std::unordered_set<size_t> taken;
  const size_t all = (size_t{1} << runs) - 1;
  while (taken.size() < sources) {
    const size_t bits = random() & all;
    if (!taken.insert(std::min(bits, all ^ bits)).second) continue;
    for (size_t run = 0; run < runs; ++run) signs[run].push_back(((bits >> run) & 1U) != 0 ? 1 : -1);
  }
  return signs;
}

double dot(const Numbers& a, const Numbers& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

/// How the watched tensors moved, each relative to its norm, as one vector.
Numbers movement(const NamedTensors& exact, const NamedTensors& noisy, const Strings& watched) {
  Numbers all;
  for (const std::string& name : watched) {
    Numbers before = exact.at(name).doubles();
    Numbers after = noisy.at(name).doubles();
    after.resize(before.size());
    for (size_t i = 0; i < before.size(); ++i) {
      if (!std::isfinite(before[i] - after[i])) before[i] = after[i] = 0;
    }
    const double norm = std::sqrt(dot(before, before)) * amplitude;
    for (size_t i = 0; i < before.size(); ++i) all.push_back(norm > 0 ? (after[i] - before[i]) / norm : 0);
  }
  return all;
}

/// Least squares without negative errors, by greedy coordinate descent, which suits a few large among many small.
Numbers solve(const std::vector<Numbers>& signs, const std::vector<Numbers>& movements) {
  Numbers residual;
  std::vector<Numbers> columns(signs.front().size());
  for (size_t i = 0; i < signs.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      residual.push_back(dot(movements[i], movements[j]));
      for (size_t s = 0; s < columns.size(); ++s) columns[s].push_back(signs[i][s] * signs[j][s]);
    }
  }
  // The runs' own squares all say the same, so they make one equation.
  residual.push_back(0);
  for (const Numbers& own : movements) residual.back() += dot(own, own) / static_cast<double>(movements.size());
  const double total = residual.back();
  for (Numbers& column : columns) column.push_back(1);

  Numbers errors(columns.size());
  for (size_t step = 0; step < steps_per_equation * residual.size(); ++step) {
    size_t best = 0;
    double change = 0;
    for (size_t s = 0; s < columns.size(); ++s) {
      const double own = std::max(dot(columns[s], residual) / static_cast<double>(residual.size()), -errors[s]);
      if (std::abs(own) > std::abs(change)) std::tie(best, change) = std::pair(s, own);
    }
    errors[best] += change;
    for (size_t i = 0; i < residual.size(); ++i) residual[i] -= change * columns[best][i];
  }
  // Effects that are not orthogonal make the fit overshoot.
  const double sum = std::reduce(errors.begin(), errors.end());
  for (double& error : errors) error *= sum > total ? total / sum : 1;
  return errors;
}

/// Each run adds every source with a random sign, and the outputs move by the signed sum of their effects. Those are
/// nearly orthogonal, so the inner product of two runs is the sum of their squares, each times the product of its two
/// signs. n runs give n(n+1)/2 such equations.
Numbers correlate(size_t sources, const Movement& movement_by, std::mt19937& random) {
  const size_t runs = std::clamp(static_cast<size_t>(1.2 * std::sqrt(sources)), fewest_runs, most_runs);
  const std::vector<Numbers> signs = random_signs(runs, sources, random);
  std::vector<Numbers> movements(runs);
  std::ranges::transform(signs, movements.begin(), movement_by);
  return solve(signs, movements);
}

/// Effects add up, so one run splits a group of neighbouring sources in two. The group with the largest effect is
/// split next, and what is left unsplit is shared evenly.
Numbers bisect(size_t sources, const Movement& movement_by) {
  struct Group {
    size_t first = 0;
    size_t size = 0;
    Numbers effect;
  };
  const auto measured = [&](size_t first, size_t size) {
    Numbers gates(sources);
    std::ranges::fill(std::span(gates).subspan(first, size), 1);
    return Group{first, size, movement_by(gates)};
  };
  const auto promise = [](const Group& group) { return group.size > 1 ? dot(group.effect, group.effect) : -1; };
  std::vector<Group> groups{measured(0, sources)};
  while (groups.size() < std::min(sources, bisections)) {
    Group& rest = *std::ranges::max_element(groups, {}, promise);
    Group half = measured(rest.first, rest.size / 2);
    std::ranges::transform(rest.effect, half.effect, rest.effect.begin(), std::minus());
    rest.first += half.size;
    rest.size -= half.size;
    groups.push_back(std::move(half));
  }
  Numbers errors(sources);
  for (const auto& [first, size, effect] : groups)
    std::ranges::fill(std::span(errors).subspan(first, size), dot(effect, effect) / static_cast<double>(size));
  return errors;
}

}  // namespace

std::vector<NoiseSource> measure_sensitivity(const CanonicalModel& model, const Sites& sites, const Strings& watched,
                                             Feeds feeds) {
  if (watched.empty()) return {};
  const bool is_short = std::ranges::none_of(tappable_values(*model.graph), [&](const Value* value) {
    return std::ranges::count(watched, value->name) > 0 && typical_elements(*value) >= fewest_elements;
  });
  std::vector<NoiseSource> sources;
  for (size_t i = 0; i < sites.activations.size(); ++i) sources.push_back({.activation = i});
  const std::vector<Noise> fixed = constant_noise(sites, sources);

  Strings names = recorded_tensors(sites);
  names.insert(names.end(), watched.begin(), watched.end());
  std::mt19937 random;  // NOLINT(*-msc32-c, *-msc51-cpp, bugprone-random-generator-seed): results must repeat
  auto feed = feeds.begin();
  double total_power = 0;
  Numbers squares;  // of each measured sample's error
  const auto measure = [&](const NamedTensors& seen) {
    std::vector<Noise> noise = fixed;
    for (size_t i = 0; i < sites.activations.size(); ++i) {
      const Activation& activation = sites.activations[i];
      const Encoding& encoding = sites.wide.empty() ? activation.narrow : activation.wide;
      for (const Value* value : activation.rounded)
        noise.push_back({i, rounding_errors(seen.at(value->name), encoding, activation.sensitive), value});
    }
    const NoisyModel noisy(model, noise, sources.size(), watched);
    const auto movement_by = [&](const Numbers& gates) {
      checkpoint();
      return movement(seen, noisy.run(*feed, gates), watched);
    };
    const Numbers errors =
        is_short ? bisect(sources.size(), movement_by) : correlate(sources.size(), movement_by, random);
    // Otherwise a sample whose results happen to be near 0 would outweigh the rest.
    double power = 1;
    for (const std::string& name : watched) {
      const Numbers exact = seen.at(name).doubles();
      if (const double own = dot(exact, exact); std::isnormal(own))
        power *= std::pow(own, 1 / static_cast<double>(watched.size()));
    }
    for (size_t i = 0; i < sources.size(); ++i) sources[i].error += errors[i] * power;
    total_power += power;
    squares.push_back(std::reduce(errors.begin(), errors.end()) / static_cast<double>(watched.size()));
    ++feed;
  };
  observe(model, names, feeds, "measuring sensitivity", measure,
          [&] { return squares.size() == 2 && std::ranges::max(squares) < negligible_error * negligible_error; });
  for (NoiseSource& source : sources) source.error /= total_power * static_cast<double>(watched.size());
  return sources;
}

}  // namespace onnxfit::calibration
