#include "backends/finn/verify.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "backends/finn/hint.hpp"
#include "backends/finn/quantizer.hpp"
#include "backends/finn/view.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "base/tolerate.hpp"
#include "ops/opsets/export.hpp"
#include "ops/opsets/import.hpp"
#include "ops/qonnx.hpp"
#include "quant/input_datatype.hpp"
#include "rewrite/expressions.hpp"
#include "rules/qonnx.hpp"
#include "verify/model_pair.hpp"
#include "verify/samples.hpp"
#include "verify/test_data.hpp"

namespace onnxfit::finn {
namespace {

using namespace verification;
using Status = Verification::Status;
using enum Distribution;

/// How far float32 may move a quantizer's input, relative to the largest element of that tensor.
constexpr double tie_width = 1e-5;
constexpr std::array programme{normal, positive, large, normal, steps, positive};
/// In multiply-adds. Past it, two samples do.
constexpr double work_budget = 3e9;

/// A quantizer of the original, opened up. The strings name tensors.
struct Probe {
  Hint hint;
  Strings nodes;
  Ints dims;
  /// Its own division adds no rounding.
  bool divides_exactly = false;
  std::string stream;
  /// The input through which the stream's codes enter the original.
  std::string forced;
  /// Outputs: the quantizer's input, and its codes for that, for a little less and for a little more.
  std::array<std::string, 4> watched;
};

bool has_power_of_two_scale(const Node& node) {
  if (qonnx_op(node) == "MultiThreshold" || qonnx_op(node) == "BipolarQuant" || is_rounding(node)) return true;
  const Tensor* scale = node.constant_input(1);
  const auto is_power = [](double value) { return std::abs(value) == std::exp2(std::ilogb(value)); };
  return scale && std::ranges::all_of(scale->doubles(), is_power);
}

void open_up(Builder& b, const Node& node, Probe& probe, bool approximate) {
  Graph& graph = node.graph();
  Exprs inputs;
  for (Value* input : node.inputs()) inputs.push_back(input ? Expr(b, *input) : Expr());
  // ONNX's own operators give the codes themselves.
  const bool is_standard = qonnx_op(node).empty();
  const DType type = node.output()->dtype();
  const Expr x = is_standard ? inputs[0] : cast(inputs[0], type);
  const auto codes = [&](Expr input) {
    Exprs operands = inputs;
    operands[0] = input;
    return is_standard ? b.like(node, operands) : qonnx_codes(node, inputs, input);
  };
  const Expr peak = reduce("ReduceMax", unary("Abs", x), iota(0, x.rank()), false);
  const double width = x.dtype() == DType::float16 ? 2e-3 : tie_width;
  const Expr margin = (peak * width) + (approximate ? probe.hint.error : 0);
  const std::array watched{x, codes(x), codes(x - margin), codes(x + margin)};
  for (size_t i = 0; i < watched.size(); ++i) {
    Value& output = b.op("Cast", {watched[i]}, {{"to", DType::float32}}).value();
    probe.watched[i] = output.name = graph.unique_name("probe");
    graph.add_output(output);
  }
  probe.forced = graph.unique_name("forced");
  const Expr forced = cast({b, graph.add_input(probe.forced, {DType::float32, to_shape(probe.dims)})}, type);
  Value& result = b.op("Identity", {is_standard ? forced : qonnx_values(node, inputs, forced)}).value();
  result.name = std::exchange(node.output()->name, {});
  node.output()->replace_uses_with(result);
}

/// Opens the quantizers for which the stages have a stream.
std::vector<Probe> open_quantizers(Model& model, const Models& stages, bool approximate) {
  std::map<std::string, Probe> offered;
  for (const FileModel* stage : stages) {
    for (const Node* node : stage->graph->nodes()) {
      const std::optional<Hint> hint = node->output() ? Hint::of(*node->output()) : std::nullopt;
      if (hint) offered[hint->tensor] = {.hint = *hint, .stream = node->output()->name};
    }
  }
  std::vector<Probe> probes;
  Builder b(*model.graph);
  for (const Node* node : model.graph->nodes()) {
    const auto offer = is_quantizer(*node) || is_rounding(*node) ? offered.find(node->output()->name) : offered.end();
    if (offer == offered.end() || !node->output()->dims() || node->output()->dims() != node->input(0)->dims()) continue;
    Probe& probe = probes.emplace_back(offer->second);
    probe.nodes = model.source_names(*node);
    probe.dims = *node->output()->dims();
    probe.divides_exactly = has_power_of_two_scale(*node);
    open_up(b, *node, probe, approximate);
  }
  model.graph->erase_dead_nodes();
  model.graph->sort();
  name_values(*model.graph);
  return probes;
}

/// A stream's codes in the order of the original's tensor; nothing if the sizes disagree.
std::optional<Floats> codes_in(const Tensor& stream, const Probe& probe) {
  const Hint& hint = probe.hint;
  const int64_t count = element_count(probe.dims);
  if (stream.size() != count || count == 0 || stream.rank() == 0 || stream.dims().back() % hint.samples != 0) {
    return std::nullopt;
  }
  const int64_t channels = stream.dims().back() / hint.samples;
  if (count / channels % hint.stride != 0) return std::nullopt;
  const Floats values = stream.floats();
  const int64_t per_sample = count / hint.samples;
  Floats codes;
  for (const int64_t place : places_of({probe.dims, hint.stride}, channels)) {
    codes.push_back((hint.gain * values[(place % per_sample * hint.samples) + (place / per_sample)]) + hint.offset);
  }
  return codes;
}

/// Rounded results use their last bits, so where none does, the arithmetic was exact.
bool is_exact(const Floats& values) {
  const auto is_short = [](float value) { return (std::bit_cast<uint32_t>(value) & 0x3FU) == 0; };
  return std::ranges::all_of(values, is_short) && std::ranges::count(values, 0.0F) + 16 <= std::ssize(values);
}

class Comparer {
 public:
  explicit Comparer(const ModelPair& pair) : pair_(&pair) {
    CanonicalModel opened = import_model(pair.pinned);
    for (const Value* output : opened.graph->outputs()) result_.outputs.push_back({output->name});
    probes_ = open_quantizers(opened, pair.stages, pair.options.approximate);
    Taps taps;
    for (const Probe& probe : probes_) taps.watched.push_back(probe.stream);
    original_.emplace(export_model(opened));
    stages_ = pair.chain(pair.stages, taps, 1);
  }

  /// False once something differs.
  bool compare_on(NamedTensors feeds) {
    report_progress(fmt::format("verifying sample {}", ++result_.samples));
    const NamedTensors actual = stages_->run(feeds);
    for (const Probe& probe : probes_) {
      const std::optional<Floats> codes = codes_in(actual.at(probe.stream), probe);
      if (!codes) return blame(probe, "has another shape");
      feeds[probe.forced] = Tensor::from_floats(probe.dims, *codes);
    }
    const NamedTensors expected = original_->run(feeds);
    const auto agrees = [&](const Probe& probe) { return compare_codes(probe, feeds.at(probe.forced), expected); };
    return std::ranges::all_of(probes_, agrees) && compare_outputs(expected, actual);
  }

  Verification conclude(std::string_view data) && {
    result_.inner_tensors = probes_.size();
    result_.notes = pair_->notes;
    if (result_.status == Status::differs) return std::move(result_);
    result_.status = Status::matches;
    result_.summary = fmt::format("the outputs and the codes of {} match on {} of {}",
                                  count_of(probes_.size(), "quantizer"), count_of(result_.samples, "sample"), data);
    if (ties_ > 0) {
      result_.notes.push_back(fmt::format(
          "{} of {} codes took the other side of a boundary, within {}; the original was continued from those", ties_,
          codes_, pair_->options.approximate ? "the stated bound" : "float32's rounding"));
    }
    if (!reacted_ && result_.samples > 1) result_.notes.emplace_back("the outputs were the same on all samples");
    return std::move(result_);
  }

 private:
  bool blame(const Probe& probe, const std::string& difference) {
    result_.status = Status::differs;
    result_.summary = fmt::format("the quantized tensor {} {}", in_quotes(probe.hint.tensor), difference);
    result_.blame = {probe.hint.tensor, probe.nodes, {"finn-streamlining"}};
    for (Verification::Output& output : result_.outputs) output.matches = false;
    return false;
  }

  bool compare_codes(const Probe& probe, const Tensor& stream, const NamedTensors& expected) {
    const Floats codes = stream.floats();
    const Floats own = expected.at(probe.watched[1]).floats();
    codes_ += codes.size();
    if (codes == own) return true;
    const Floats less = expected.at(probe.watched[2]).floats();
    const Floats more = expected.at(probe.watched[3]).floats();
    const bool is_bounded = pair_->options.approximate && probe.hint.error > 0;
    const bool has_ties = is_bounded || !probe.divides_exactly || !is_exact(expected.at(probe.watched[0]).floats());
    for (size_t i = 0; i < codes.size(); ++i) {
      if (codes[i] == own[i]) continue;
      const bool is_near = codes[i] >= std::min(less[i], more[i]) && codes[i] <= std::max(less[i], more[i]);
      if (!has_ties || !is_near || codes[i] != std::floor(codes[i])) {
        return blame(probe,
                     fmt::format("has the code {} at element {}, where the original has {}", codes[i], i, own[i]));
      }
      ++ties_;
    }
    return true;
  }

  bool compare_outputs(const NamedTensors& expected, const NamedTensors& actual) {
    for (Verification::Output& output : result_.outputs) {
      const Tensor& wanted = expected.at(output.name);
      const bool is_half = bit_width(wanted.dtype()) == 16;
      const Tolerance tolerance{.relative = pair_->options.tolerance.value_or(is_half ? 1e-2 : 1e-4)};
      const Difference difference = compare(wanted, actual.at(output.name), tolerance);
      output.error = std::max(output.error, difference.error);
      reacted_ = reacted_ || !compare(first_.try_emplace(output.name, wanted).first->second, wanted, tolerance).matches;
      if (difference.matches) continue;
      output.matches = false;
      result_.status = Status::differs;
      result_.summary = fmt::format("output {} {}", in_quotes(output.name), difference.text);
    }
    return result_.status != Status::differs;
  }

  const ModelPair* pair_;
  std::vector<Probe> probes_;
  std::optional<IsolatedSession> original_;
  std::optional<Chain> stages_;

  Verification result_;
  size_t codes_ = 0;
  size_t ties_ = 0;
  NamedTensors first_;
  bool reacted_ = false;
};

}  // namespace

Verification verify_streamlined(const FileModel& original, const Models& stages, const VerifyOptions& options) {
  const auto worker = thread_worker();
  const ModelPair pair(original, stages, options);
  const Graph& graph = *pair.pinned.graph;
  const std::optional<Reference> reference = pair.mismatch.empty() ? Reference::of(pair.pinned) : std::nullopt;
  // The general comparison says best what is wrong with such a pair.
  if (!reference ||
      !std::ranges::all_of(graph.inputs(), [](const Value* input) { return input->dims().has_value(); })) {
    return verify(original, stages, options);
  }
  InputShapes shapes;
  for (const Value* input : graph.inputs()) shapes[input->name] = *input->dims();
  const std::vector<NamedTensors> given = split_samples(graph, options.samples);
  for (const NamedTensors& sample : given) check_typed_inputs(graph, sample);
  const size_t seeded = reference->work() * programme.size() > work_budget ? 2 : programme.size();
  const std::optional<Verification> result = unless_error([&] {
    Comparer comparer(pair);
    for (size_t index = 0; index < given.size() + seeded; ++index) {
      NamedTensors feeds = index < given.size() ? given[index] : NamedTensors();
      if (index < given.size()) feeds.insert(pair.defaults.begin(), pair.defaults.end());
      feeds = make_sample(graph, *reference, shapes, std::move(feeds), {programme[index % programme.size()], index});
      feeds.insert(pair.pinned_values.begin(), pair.pinned_values.end());
      if (!comparer.compare_on(std::move(feeds))) break;
    }
    return std::move(comparer).conclude(given.empty() ? "seeded data" : "given and seeded data");
  });
  return result ? *result : verify(original, stages, options);
}

}  // namespace onnxfit::finn
