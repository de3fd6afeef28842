#include "verify/inquiry.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "rules/qonnx.hpp"
#include "verify/disturb.hpp"

namespace onnxfit::verification {
namespace {

constexpr double traced_bytes = 384 << 20;
constexpr int disturbed_runs = 4;
/// With fewer, nothing shows that equal names in unrelated files mean the same.
constexpr size_t fewest_telling_steps = 8;

/// The ArgMax, ArgMin or TopK whose indices these are, or null.
const Node* selection_behind(const Value* value) {
  const Node* node = value ? value->producer() : nullptr;
  const bool selects = node && (node->is_any("ArgMax ArgMin") || (node->op == "TopK" && node->output(1) == value));
  return selects ? node : nullptr;
}

/// The least change before it can make it jump.
bool is_discontinuous(const Value& value) {
  return !is_float(value.dtype()) || is_qonnx_quantizer(*value.producer()) ||
         value.producer()->is_any("Floor Ceil Round Sign Mod Hardmax ThresholdedRelu Shrink TopK Unique");
}

/// Where ONNX Runtime is known to compute something else than the specification says.
bool runtime_departs_at(const Value* value) {
  const Node* node = value ? value->producer() : nullptr;
  if (!node) return false;
  if (node->op == "Attention") {
    // It shows a masked score as the lowest float, not as minus infinity.
    const bool shows_mask = value == node->output(3) && node->int_attr("qk_matmul_output_mode") == 2;
    return shows_mask || node->float_attr("softcap") != 0;
  }
  if (node->op == "AveragePool") return node->int_attr("ceil_mode") != 0 && node->int_attr("count_include_pad") != 0;
  if (node->op != "Resize" || node->string_attr("coordinate_transformation_mode") != "align_corners") return false;
  const Tensor* scales = node->constant_input(2);
  return scales && std::ranges::any_of(scales->doubles(), [](double scale) { return scale < 1; });
}

struct Mismatch {
  std::string name;
  std::string text;
};

bool is_among(const std::string& name, const std::vector<Mismatch>& mismatches) {
  return std::ranges::find(mismatches, name, &Mismatch::name) != mismatches.end();
}

class Inquiry {
 public:
  Inquiry(const Pairing& pairing, const Sample& sample, const Strings& outputs, int threads)
      : pairing_(pairing), sample_(sample), survey_(*sample.survey), outputs_(outputs), threads_(threads) {}

  Finding run() {
    trace();
    const auto is_broken = [](const auto& entry) { return has_nan(entry.second); };
    if (sample_.stress && std::ranges::any_of(expected_, is_broken)) return {Finding::Verdict::void_sample};

    return pairing_.inner_tensors_decide() ? judge_steps() : judge_outputs();
  }

 private:
  [[nodiscard]] Finding judge_steps() const {
    if (const auto local = unexplained(shared_); !local.empty()) return fault(local.front(), shared_);
    // A step can hide an error that a later one brings out. So the stretches between flips, which
    // are held to the original's side, must match too.
    Strings jumps = shared_;
    std::erase_if(jumps, [&](const std::string& name) { return !is_discontinuous(*survey_.find(name)); });
    if (const auto overall = unexplained(jumps); !overall.empty()) return fault(overall.front(), jumps);
    return {.steps = shared_.size()};
  }

  /// Same-named tensors only say where a difference in the outputs comes from.
  [[nodiscard]] Finding judge_outputs() const {
    const std::vector<Mismatch> overall = unexplained({});
    const bool exact = !pairing_.options.tolerance && !pairing_.options.approximate;
    if (overall.empty() && (!exact || shared_.size() < fewest_telling_steps)) return {};
    const std::vector<Mismatch> local = shared_.empty() ? overall : unexplained(shared_);
    if (!overall.empty()) {
      Finding finding = fault(local.empty() ? overall.front() : local.front(), shared_);
      std::erase_if(finding.wrong_outputs, [&](const auto& entry) { return !is_among(entry.first, overall); });
      return finding;
    }
    if (local.empty()) return {.steps = shared_.size()};
    if (local.size() * fewest_telling_steps > shared_.size()) return {};

    // Rounding could explain the outputs, but nearly all names correspond and one step is off. If
    // only its name means something else, the next one matches again.
    Strings rest = shared_;
    std::erase_if(rest, [&](const std::string& name) { return is_among(name, local); });
    return unexplained(rest).empty() ? Finding() : fault(local.front(), shared_);
  }

  [[nodiscard]] bool is_output(const std::string& name) const { return std::ranges::binary_search(outputs_, name); }

  [[nodiscard]] Tolerance tolerance(const std::string& name) const {
    return pairing_.tolerance(survey_, name, is_output(name), sample_.stress);
  }

  [[nodiscard]] Difference difference(const std::string& name, const NamedTensors& actual) const {
    const auto found = actual.find(name);
    if (found == actual.end()) return {.matches = false, .text = "is missing"};
    return compare(expected_.at(name), found->second, tolerance(name));
  }

  /// The names, then the data from which they select.
  [[nodiscard]] Strings with_selected_data(Strings names) const {
    for (size_t i = 0, count = names.size(); i < count; ++i) {
      if (const Node* selection = selection_behind(survey_.find(names[i]))) names.push_back(selection->input(0)->name);
    }
    return names;
  }

  [[nodiscard]] NamedTensors run_with(const Models& models, Taps taps, const Strings& forced = {}) const {
    checkpoint();
    for (const std::string& name : forced) taps.forced.emplace(name, expected_.at(name));
    return pairing_.chain(models, std::move(taps), threads_).run(sample_.feeds);
  }

  void trace() {
    shared_ = pairing_.shared_tensors(survey_, traced_bytes);
    Strings watched = shared_;
    watched.insert(watched.end(), outputs_.begin(), outputs_.end());
    const Model original = pairing_.runnable(survey_);
    expected_ = run_with({&original}, {with_selected_data(watched)});
    free_ = run_with(pairing_.stages, {shared_});
    // A tensor that kept its name in another type or layout cannot stand in for the original's.
    std::erase_if(shared_, [&](const std::string& name) {
      const Tensor& own = expected_.at(name);
      const Tensor& theirs = free_.at(name);
      const bool fixed_size = survey_.find(name)->dims().has_value();
      return own.dtype() != theirs.dtype() || own.rank() != theirs.rank() ||
             (fixed_size && own.dims() != theirs.dims());
    });
  }

  /// Compares the forced tensors and the outputs, in that order.
  [[nodiscard]] std::vector<Mismatch> unexplained(const Strings& forced) const {
    NamedTensors actual;
    try {
      actual = forced.empty() ? free_ : run_with(pairing_.stages, {}, forced);
    } catch (const Error&) {
      return unexplained({});
    }
    Strings judged = forced;
    std::ranges::copy_if(outputs_, std::back_inserter(judged),
                         [&](const auto& name) { return std::ranges::count(forced, name) == 0; });
    std::erase_if(judged, [&](const std::string& name) {
      return difference(name, actual).matches || is_explained(name, actual, {});
    });

    // A tolerance that the user chose is the whole allowance.
    if (!judged.empty() && !pairing_.options.tolerance) {
      const auto envelopes = disturb(with_selected_data(judged), forced);
      std::erase_if(judged, [&](const std::string& name) { return is_explained(name, actual, envelopes); });
    }
    std::vector<Mismatch> mismatches;
    for (const std::string& name : judged) mismatches.push_back({name, difference(name, actual).text});
    return mismatches;
  }

  [[nodiscard]] bool is_explained(const std::string& name, const NamedTensors& actual,
                                  const std::map<std::string, Envelope>& envelopes) const {
    static const Envelope none;
    const auto envelope_of = [&](const std::string& key) -> const Envelope& {
      return envelopes.contains(key) ? envelopes.at(key) : none;
    };
    if (!actual.contains(name)) return false;
    const Node* selection = selection_behind(survey_.find(name));
    const std::string data = selection ? selection->input(0)->name : "";
    if (selection && expected_.contains(data)) {
      return picks_ties(expected_.at(data), selection->int_attr("axis"), expected_.at(name), actual.at(name),
                        tolerance(data), envelope_of(data));
    }
    return within_envelope(expected_.at(name), actual.at(name), tolerance(name), envelope_of(name));
  }

  [[nodiscard]] std::map<std::string, Envelope> disturb(const Strings& names, const Strings& forced) const {
    std::map<std::string, Envelope> envelopes;
    for (int variant = 0; variant < disturbed_runs && survey_.lifted().canonical; ++variant) {
      const Model model = disturbed(survey_, variant);
      NamedTensors results;
      try {
        results = run_with({&model}, {.watched = names, .nothing_else = true}, forced);
      } catch (const Error&) {
        continue;
      }
      for (const std::string& name : names) {
        if (results.contains(name) && expected_.contains(name))
          envelopes[name].widen(expected_.at(name), results.at(name));
      }
    }
    return envelopes;
  }

  [[nodiscard]] Finding fault(const Mismatch& first, const Strings& trusted) const {
    const bool departs = pairing_.options.names_correspond && runtime_departs_at(survey_.find(first.name));
    Finding finding{.verdict = departs ? Finding::Verdict::runtime_departs : Finding::Verdict::fault,
                    .first_difference = first.text,
                    .blame = pairing_.blame(first.name, trusted)};
    for (const std::string& name : outputs_) {
      const Difference outcome = difference(name, free_);
      if (!outcome.matches) finding.wrong_outputs.emplace(name, outcome.text);
    }
    return finding;
  }

  const Pairing& pairing_;
  const Sample& sample_;
  const Survey& survey_;
  /// Sorted.
  const Strings& outputs_;
  int threads_;
  Strings shared_;
  NamedTensors expected_;
  /// The fitted model's tensors when nothing is forced.
  NamedTensors free_;
};

}  // namespace

Finding inquire(const Pairing& pairing, const Sample& sample, const Strings& outputs, int threads) {
  return Inquiry(pairing, sample, outputs, threads).run();
}

}  // namespace onnxfit::verification
