#include "calibration/accuracy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_set>

#include "numerics/instrument.hpp"
#include "ops/traits.hpp"
#include "runtime/isolated_session.hpp"

namespace onnxfit::calibration {
namespace {

/// Among many channels, a few lie near 0 by chance.
constexpr double most_collapsed_share = 0.125;
/// A constant channel has collapsed if its own relative error is above this.
constexpr double collapsed_error = 0.8;

bool has_floats(const Value* value) { return value && is_float(value->dtype()) && value->type.opaque.empty(); }

/// It turns computed floats into positions, such as ArgMax, TopK, NonZero and NonMaxSuppression.
bool selects(const Node& node, const std::unordered_set<const Value*>& computed) {
  const auto is_position = [](const Value* value) { return value && value->dtype() == DType::int64; };
  return !has(node, Trait::shape_only | Trait::cast) && std::ranges::any_of(node.outputs(), is_position) &&
         std::ranges::any_of(node.operands(),
                             [&](const Value* value) { return has_floats(value) && computed.contains(value); });
}

/// After a rectifier or a Softmax, a small channel is one that is off.
bool may_have_idle_channels(const Value& value) {
  const Node* node = value.producer();
  while (node && has(node, Trait::movement | Trait::pool) && !has(node, Trait::join)) node = node->input(0)->producer();
  const auto is_gate = [](const Value* input) { return has(input->producer(), Trait::saturates_below); };
  return has(node, Trait::saturates_below | Trait::activation | Trait::softmax) ||
         (has(node, Trait::multiplicative) && !node->constant_input(1) && std::ranges::any_of(node->inputs(), is_gate));
}

struct Sums {
  double signal = 0;
  double noise = 0;
  double count = 0;
  Range exact{HUGE_VAL, -HUGE_VAL};
  Range actual{HUGE_VAL, -HUGE_VAL};

  void add(double expected, double found) {
    if (!std::isfinite(expected)) return;
    signal += expected * expected;
    noise += std::isfinite(found) ? (expected - found) * (expected - found) : HUGE_VAL;
    ++count;
    exact = {std::min(exact.low, expected), std::max(exact.high, expected)};
    actual = {std::min(actual.low, found), std::max(actual.high, found)};
  }
  [[nodiscard]] double error() const { return noise == 0 ? 0 : std::sqrt(noise / signal); }
  [[nodiscard]] bool is_constant() const { return exact.low < exact.high && actual.low == actual.high; }
  [[nodiscard]] bool has_collapsed() const { return is_constant() && error() > collapsed_error; }
};

/// One tensor over all feeds.
class Comparison {
 public:
  void add(const Tensor& expected, const Tensor& found) {
    sizes_differ_ = sizes_differ_ || expected.dims() != found.dims();
    if (sizes_differ_ || !is_arithmetic(expected.dtype())) return;
    is_float_ = is_float(expected.dtype());
    const std::vector<double> a = expected.doubles();
    const std::vector<double> b = found.doubles();
    for (size_t i = 0; i < a.size(); ++i) is_float_ ? whole_.add(a[i], b[i]) : whole_.add(1, a[i] == b[i] ? 1 : 0);
    if (!is_float_ || expected.rank() < 2) return;
    // Channels come first or last.
    for (const int64_t axis : std::set<int64_t>{1, expected.rank() - 1}) {
      const int64_t length = expected.dims()[axis];
      const int64_t run = element_count(std::span(expected.dims()).subspan(axis + 1));
      std::vector<Sums>& channels = channels_[axis];
      channels.resize(std::max<size_t>(channels.size(), length));
      for (int64_t i = 0; i < std::ssize(a); ++i) channels[i / run % length].add(a[i], b[i]);
    }
  }

  [[nodiscard]] std::optional<double> error() const {
    if (sizes_differ_ || whole_.count == 0) return std::nullopt;
    return is_float_ ? whole_.error() : whole_.noise / whole_.count;
  }

  [[nodiscard]] std::string fault(double most_error, bool checks_channels) const {
    if (!(whole_.error() <= most_error)) {
      return whole_.is_constant()
                 ? fmt::format("is always {:.3g}", whole_.actual.low)
                 : fmt::format("has an error of {:.2g}, above the limit of {}", whole_.error(), most_error);
    }
    for (const auto& [axis, channels] : channels_) {
      const auto count = std::ranges::count_if(channels, &Sums::has_collapsed);
      if (!checks_channels || most_error >= 1 ||
          static_cast<double>(count) <= most_collapsed_share * static_cast<double>(channels.size()))
        continue;
      const auto first = std::ranges::find_if(channels, &Sums::has_collapsed);
      return fmt::format(
          "loses {} of the {} channels along axis {}: channel {} is always {:.3g}, but should go from {:.3g} to {:.3g}",
          count, channels.size(), axis, first - channels.begin(), first->actual.low, first->exact.low,
          first->exact.high);
    }
    return "";
  }

 private:
  Sums whole_;
  std::map<int64_t, std::vector<Sums>> channels_;
  bool is_float_ = true;
  bool sizes_differ_ = false;
};

std::vector<const Value*> judged_values(const Graph& graph) {
  std::unordered_set<const Value*> computed;
  std::unordered_set<const Value*> selected;
  std::vector<const Value*> judged;
  const auto judge = [&](const Value* value) {
    if (has_floats(value) && value->producer() && !selected.contains(value) && std::ranges::count(judged, value) == 0)
      judged.push_back(value);
  };
  for (const Node* node : graph.nodes()) {
    const std::vector<Value*> operands = node->operands();
    const auto reads = [&](const auto& set) {
      return std::ranges::any_of(operands, [&](const Value* v) { return set.contains(v); });
    };
    if (reads(selected) || selects(*node, computed)) {
      for (const Value* operand : operands) {
        if (computed.contains(operand)) judge(operand);
      }
      selected.insert(node->outputs().begin(), node->outputs().end());
    }
    if (is_heavy(*node) || (reads(computed) && !has(node, Trait::shape_only)))
      computed.insert(node->outputs().begin(), node->outputs().end());
  }
  for (const Value* output : graph.outputs()) judge(output);
  return judged;
}

}  // namespace

Strings judged_tensors(const Graph& graph) {
  Strings names;
  for (const Value* value : judged_values(graph)) names.push_back(value->name);
  return names;
}

std::vector<OutputError> measure_accuracy(const CanonicalModel& exact, std::vector<FileModel> stages, Feeds feeds,
                                          double most_error) {
  const std::vector<const Value*> judged = judged_values(*exact.graph);
  std::vector<const Value*> values(exact.graph->outputs().begin(), exact.graph->outputs().end());
  std::ranges::copy_if(judged, std::back_inserter(values), [](const Value* value) { return !value->is_output(); });
  std::erase_if(values, [](const Value* value) { return !value->producer(); });
  Strings names;
  for (const Value* value : values) names.push_back(value->name);

  std::vector<IsolatedSession> sessions;
  for (FileModel& tapped : stages) {
    Strings watched;
    for (const Value* value : tappable_values(*tapped.graph)) {
      if (!value->is_output() && std::ranges::count(names, value->name) > 0) watched.push_back(value->name);
    }
    instrument(*tapped.graph, {.watched = watched});
    sessions.emplace_back(tapped, 0);
  }
  std::vector<Comparison> comparisons(values.size());
  observe(exact, names, feeds, "measuring the quantized error",
          [&, feed = feeds.begin()](const NamedTensors& expected) mutable {
            NamedTensors found = *feed++;
            for (const IsolatedSession& session : sessions) found.merge(session.run(found));
            for (size_t i = 0; i < names.size(); ++i) {
              if (found.contains(names[i])) comparisons[i].add(expected.at(names[i]), found.at(names[i]));
            }
          });

  std::vector<OutputError> errors;
  for (size_t i = 0; i < values.size(); ++i) {
    const bool is_judged = std::ranges::count(judged, values[i]) > 0;
    errors.push_back({names[i], comparisons[i].error(), is_judged,
                      is_judged ? comparisons[i].fault(most_error, !may_have_idle_channels(*values[i])) : ""});
  }
  return errors;
}

}  // namespace onnxfit::calibration
