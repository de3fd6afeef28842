#include "confirm/probe.hpp"

#include <algorithm>
#include <cstdio>
#include <set>

#include "base/fail.hpp"
#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "confirm/baseline.hpp"
#include "confirm/trials.hpp"
#include "io/files.hpp"
#include "ir/schema.hpp"
#include "target/names.hpp"

namespace onnxfit::confirm {
namespace {

constexpr int usual_opset = 13;

/// They go first, since they take most types and ranks.
bool is_scout(const Trials& trials) { return OpSet("Add Cast Concat Identity Relu Reshape").contains(trials.op); }

std::vector<Trials> planned_trials(const Strings& typed) {
  std::set<OpId> ops;
  for (const std::string& name : typed.empty() ? Strings(standard_op_names.begin(), standard_op_names.end()) : typed) {
    if (!newest_schema(*ops.insert(OpId::intern(resolve_op(name))).first))
      fail("probe has no models of {}", in_quotes(name));
  }
  // A profile always allows constants, and training is out of its reach.
  std::erase_if(ops, [](OpId op) { return op == "Constant" || op.domain().ends_with(".training"); });
  std::vector<Trials> planned;
  for (const OpId op : ops) planned.push_back({op});
  return planned;
}

void check_profile_name(const std::string& path) {
  if (is_folder(path)) fail("{} is a folder; name a file, as in -o mine.toml", in_quotes(path));
  if (path_exists(path)) {
    fail("the profile would take the place of {}; name a new .toml file, or move that one away", in_quotes(path));
  }
}

void classify(ProbeReport& report, const Trials& trials) {
  const auto accepted =
      static_cast<size_t>(std::ranges::count(trials.seen, Answer::Kind::accepts, &Observation::answer));
  (accepted == 0                   ? report.missing
   : accepted < trials.seen.size() ? report.limited
                                   : report.supported)
      .push_back(trials.op.name());
  if (trials.any(Answer::Kind::differs)) report.differing.push_back(trials.op.name());
  report.compared |= trials.compared;
}

Settings heading(const ProbeOptions& options, const ProbeReport& report) {
  Strings caveats = {"Only small models of one operator were tried; confirm yours with onnxfit fit --confirm."};
  if (!report.compared) caveats.emplace_back("The command gave no outputs, so wrong results went unnoticed.");
  if (!options.ops.empty()) caveats.emplace_back("Only some operators were tried.");
  return {{"format", 1},
          {"description", "What a command accepted from onnxfit probe"},
          {"standing", "tested"},
          {"caveats", caveats}};
}

}  // namespace

ProbeReport probe(const ProbeOptions& options) {
  check_profile_name(options.path);
  std::vector<Trials> trials = planned_trials(options.ops);
  const size_t scouts = trials.size() - std::ranges::stable_partition(trials, is_scout).size();
  ExternalCompiler compiler(options.compiler);
  const std::string journal = options.path + ".partial";
  compiler.keep_journal(journal);

  report_progress("finding the opsets that it reads");
  OpsetRange opsets;
  try {
    opsets = accepted_opsets(compiler, find_baseline(compiler, usual_opset, ir_version_for(usual_opset)));
  } catch (const Error&) {
    // Once the command is repaired, these answers are wrong.
    static_cast<void>(std::remove(journal.c_str()));
    throw;
  }

  Prospects prospects;
  std::atomic<size_t> done = 0;
  const auto try_all = [&](std::span<Trials> some) {
    const auto work = [&](size_t index) {
      some[index] = try_operator(compiler, some[index].op, opsets, prospects);
      ++done;
    };
    in_parallel(some.size(), options.jobs, work, [&] {
      checkpoint();
      if (options.on_progress) options.on_progress(done, trials.size(), compiler.runs());
    });
  };
  try_all(std::span(trials).first(scouts));
  prospects = prospects_from(std::span(trials).first(scouts));
  try_all(std::span(trials).subspan(scouts));

  report_progress("writing the profile");
  ProbeReport report{options.path, opsets.least, opsets.most};
  LearnedProfile profile;
  add_shared_limits(profile, prospects, opsets);
  std::ranges::sort(trials, {}, &Trials::op);
  for (const Trials& each : trials) {
    checkpoint();
    add_operator(profile, each, prospects);
    classify(report, each);
  }
  // The file may have appeared meanwhile. The journal then keeps the answers.
  check_profile_name(options.path);
  write_file(options.path, profile.toml(heading(options, report)));
  static_cast<void>(std::remove(journal.c_str()));
  report.runs = compiler.runs();
  report.resumed = compiler.recalled();
  return report;
}

}  // namespace onnxfit::confirm
