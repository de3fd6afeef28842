#include "driver/confirm.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "confirm/baseline.hpp"
#include "confirm/culprit.hpp"
#include "confirm/runner.hpp"
#include "driver/defaults.hpp"
#include "driver/quantize.hpp"
#include "io/files.hpp"
#include "io/onnx_file.hpp"
#include "platform/path.hpp"
#include "target/profile.hpp"
#include "target/profile_source.hpp"

namespace onnxfit {
namespace {

using namespace confirm;

constexpr int usual_rounds = 50;
/// A result of zeros is off by 1.
constexpr double most_quantized_tolerance = 0.7;
constexpr std::string_view profile_name = "learned.toml";

std::string reproducer_name(size_t index) { return fmt::format("refused-{}.onnx", index + 1); }

std::string remedy_text(const std::vector<Constraint>& remedy) {
  Strings parts;
  for (const Constraint& constraint : remedy) parts.push_back(constraint.text());
  return join(parts, ", or ");
}

/// Adds copies of the user's profiles to `files`, since a path to them would name directories and break when the
/// folder moves. Returns the name of the first.
std::string add_parents(std::map<std::string, std::string>& files, const std::string& spec) {
  const std::vector<ProfileSource> chain = profile_chain(spec);
  std::string name;
  for (size_t i = chain.size(); i-- > 0;) {
    const ProfileSource& parent = chain[i];
    const std::string line = name.empty() ? "" : LearnedProfile().toml({{"extends", name}});
    name = parent.builtin ? parent.stem : fmt::format("learned-parent-{}.toml", i + 1);
    if (!parent.builtin) files.emplace(name, line + text_without_references(parent));
    if (!parent.version.empty()) name += "@" + parent.version;
  }
  return name;
}

bool is_all_of_onnx(const std::string& spec) { return spec.empty() || spec == "onnx"; }

std::string profile_text(const LearnedProfile& learned, const std::string& parent, const Request& request) {
  Settings heading{{"format", 1}, {"description", "What a command refused during onnxfit fit --confirm"}};
  heading.insert(is_all_of_onnx(parent) ? Settings::value_type("unlisted", "allow")
                                        : Settings::value_type("extends", parent));
  if (request.host_fallback) heading["host_fallback"] = *request.host_fallback;
  return learned.toml(heading);
}

/// A limit on the opset also lowers the IR version to what that opset needs.
std::vector<Constraint> opset_constraints(OpsetRange accepted, const Target& target) {
  std::vector<Constraint> constraints;
  if (accepted.least > target.min_opset())
    constraints.push_back({{}, {{"opset", "<", std::to_string(accepted.least)}}});
  constraints.push_back({{}, {{"opset", ">", std::to_string(std::min(accepted.most, target.max_opset()))}}});
  return constraints;
}

Strings source_names(const Model& model, const Nodes& nodes) {
  Strings names;
  for (const Node* node : nodes) {
    for (std::string& name : model.source_names(*node)) {
      if (std::ranges::find(names, name) == names.end()) names.push_back(std::move(name));
    }
  }
  return names;
}

CompilerOptions compiler_options(const Request& request, const Target& target) {
  CompilerOptions options{request.confirm.value_or(""), request.timeout, request.tolerance};
  if (options.command != vendor_command) return options;
  options.runtime = target.profile().runtime;
  options.python = request.python;
  if (!options.runtime->runner.empty()) return options;
  Strings targets = builtin_profile_names();
  std::erase_if(targets, [](const std::string& name) { return Target::load(name).profile().runtime.runner.empty(); });
  fail(
      "--confirm vendor needs a --target with a runner, such as {}, and {} has none; give a command of your own, as in "
      "--confirm 'my-compiler {{}}'",
      join(targets, " or "), in_quotes(target.name()));
}

}  // namespace

struct Confirmer::Attempt {
  std::vector<Constraint> remedy;
  LearnedProfile learned;
  Target target;
  Fitting fitting;
};

Confirmer::Confirmer(const Request& request, const Target& target, const FileModel& original,
                     const NamedTensors& samples)
    : request_(&request),
      original_(&original),
      defaults_(default_values(original)),
      samples_(samples),
      compiler_(compiler_options(request, target)),
      observations_(compiler_, samples) {
  if (!is_all_of_onnx(request.target) && profile_chain(request.target).empty())
    fail("--confirm cannot extend {}, which is not a regular file", in_quotes(request.target));
}

Fitting Confirmer::fit(const CanonicalModel& imported, Target& target, const FitContext& context) {
  Fitting fitting = fit_keeping_defaults(imported, defaults_, target, context);
  const auto give_up = [&](std::string why) {
    result_.summary = std::move(why);
    fitting.fits = false;
    return std::move(fitting);
  };
  while (fitting.fits) {
    ++result_.rounds;
    const std::optional<Remedies> remedies = examine(fitting, target);
    if (!remedies) return fitting;
    std::optional<Attempt> next = best_attempt(*remedies, imported, context, fitting.obstacles.size());
    if (!next) return give_up(compiler_.name() + " refuses a device stage, and no change to the profile avoids that");

    result_.findings.back().form = remedy_text(next->remedy);
    tried_.insert(result_.findings.back().form);
    learned_ = std::move(next->learned);
    target = next->target;
    fitting = std::move(next->fitting);
    if (fitting.fits && std::cmp_greater_equal(result_.rounds, request_->max_rounds.value_or(usual_rounds))) {
      return give_up(
          fmt::format("{} still refused in round {}, the last; raise --max-rounds, or go on "
                      "with the learned profile as --target",
                      compiler_.name(), result_.rounds));
    }
  }
  return give_up(result_.rounds == 0 ? compiler_.name() + " was not run"
                                     : fmt::format("no rewrite avoids what {} refuses", compiler_.name()));
}

/// Nothing if all device stages are accepted.
std::optional<Confirmer::Remedies> Confirmer::examine(const Fitting& fitting, const Target& target) {
  const OutputBundle bundle = export_stages(fitting, defaults_, target, *request_);
  // The device and the CPU each stray from the float model by the quantized error, in their own directions.
  if (fitting.quantized)
    compiler_.allow_quantized_error(std::min(2 * fitting.quantized->summary.estimated_error, most_quantized_tolerance));
  bool compared = true;
  for (size_t i = 0; i < bundle.stages.size(); ++i) {
    const Stage& stage = fitting.partition.stages[i];
    if (stage.place != Place::device) continue;
    report_progress(
        fmt::format("round {}: running {} on {}", result_.rounds, compiler_.name(), bundle.plan.stages[i].file));
    const Answer answer = compiler_.ask(bundle.stages[i], samples_);
    if (!answer.accepted()) return investigate(fitting, stage, bundle.stages[i], answer, target);
    compared = compared && answer.compared;
  }
  const size_t stages = fitting.partition.device_stage_count();
  result_.accepted = true;
  result_.outputs_match = compared;
  result_.summary = fmt::format("{} accepts {}{}", compiler_.name(),
                                stages == 1 ? "the device stage" : fmt::format("all {} device stages", stages),
                                compared ? ", and its outputs match" : "; its results were not compared");
  return std::nullopt;
}

Confirmer::Remedies Confirmer::investigate(const Fitting& fitting, const Stage& stage, const FileModel& written,
                                           const Answer& refusal, const Target& target) {
  report_progress(fmt::format("round {}: narrowing the refusal", result_.rounds));
  const Baseline baseline = find_baseline(compiler_, written.opset(), written.ir_version);
  if (!baseline.as_asked) {
    FileModel plain = baseline_model(baseline.op, written.opset());
    plain.ir_version = written.ir_version;
    add_finding(plain, compiler_.ask(plain), {});
    return {opset_constraints(accepted_opsets(compiler_, baseline), target)};
  }
  const std::optional<Culprit> culprit =
      narrow(observations_, fitting.model, stage.nodes, fitting.device_opset, refusal);
  if (!culprit) {
    add_finding(written, refusal, {});
    return {};
  }
  add_finding(*culprit->piece.written, culprit->answer, source_names(fitting.model, culprit->nodes));

  report_progress(fmt::format("round {}: trying variants of {}", result_.rounds, culprit->nodes.back()->op));
  if (std::vector<Constraint> general = general_constraints(observations_, *culprit); is_new(general)) return {general};
  Remedies remedies;
  for (const Constraint& constraint :
       operator_constraints(observations_, fitting.model, *culprit, target.min_opset())) {
    remedies.push_back({constraint});
  }
  return remedies;
}

void Confirmer::add_finding(const FileModel& refused, const Answer& answer, Strings nodes) {
  constexpr std::array outcomes = {"accepts", "refuses", "crashes", "hangs", "differs"};
  const auto still_fails = [&](const FileModel& model) { return compiler_.ask(model, samples_).kind == answer.kind; };
  Reproducer reproducer = make_reproducer(refused, still_fails);
  result_.findings.push_back({.outcome = outcomes.at(static_cast<size_t>(answer.kind)),
                              .message = answer.message,
                              .nodes = std::move(nodes),
                              .real_weights = reproducer.real_weights});
  reproducers_.push_back(std::move(reproducer.model));
}

bool Confirmer::is_new(const std::vector<Constraint>& remedy) const {
  return !remedy.empty() && !tried_.contains(remedy_text(remedy));
}

std::optional<Confirmer::Attempt> Confirmer::best_attempt(const Remedies& remedies, const CanonicalModel& imported,
                                                          const FitContext& context, size_t obstacles_before) {
  std::optional<Attempt> best;
  for (const std::vector<Constraint>& remedy : remedies) {
    if (!is_new(remedy) || (best && best->fitting.obstacles.size() <= obstacles_before)) continue;
    LearnedProfile learned = learned_;
    for (const Constraint& constraint : remedy) learned.add(constraint);
    std::optional<Target> target;
    try {
      target = load_target(std::string(profile_name), *request_, *original_,
                           profile_text(learned, request_->target, *request_));
    } catch (const Error& error) {
      // It contradicts the user, as with --opset.
      result_.findings.back().message += fmt::format("; {}", error.what());
      continue;
    }
    Fitting fitting = fit_keeping_defaults(imported, defaults_, *target, context);
    if (best && fitting.obstacles.size() >= best->fitting.obstacles.size()) continue;
    best = Attempt{remedy, std::move(learned), *target, std::move(fitting)};
  }
  return best;
}

std::map<std::string, std::string> Confirmer::profile_files() const {
  std::map<std::string, std::string> files;
  files.emplace(profile_name, profile_text(learned_, add_parents(files, request_->target), *request_));
  return files;
}

Confirmation Confirmer::located(const std::string& folder) const {
  Confirmation result = result_;
  result.runs = compiler_.runs();
  if (folder.empty()) return result;
  result.profile = Path(folder) / profile_name;
  for (size_t i = 0; i < reproducers_.size(); ++i) result.findings[i].reproducer = Path(folder) / reproducer_name(i);
  return result;
}

Confirmation Confirmer::keep_in(OutputBundle& bundle, const std::string& folder) const {
  for (const auto& [name, text] : profile_files()) bundle.files.emplace(name, as_bytes(text));
  for (size_t i = 0; i < reproducers_.size(); ++i)
    bundle.reproducers.emplace(reproducer_name(i), reproducers_[i].clone());
  return located(folder);
}

Confirmation Confirmer::keep_beside(const std::string& folder) const {
  if (reproducers_.empty()) return located("");
  std::string stem = Path(Path(folder).lexically_normal());
  if (stem.size() > 1 && stem.ends_with('/')) stem.pop_back();
  if (stem == "." || stem.ends_with("..")) stem += "/onnxfit";
  const std::string beside = unused_name(stem + ".refused");

  OutputFolder output(beside, {});
  for (const auto& [name, text] : profile_files()) write_file(output.file(name), text);
  for (size_t i = 0; i < reproducers_.size(); ++i) write_model(reproducers_[i], output.file(reproducer_name(i)));
  output.commit();
  return located(beside);
}

}  // namespace onnxfit
