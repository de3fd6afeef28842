#include "confirm/probe.hpp"

#include "base/fail.hpp"
#include "base/text.hpp"
#include "commands.hpp"
#include "driver/parse_arguments.hpp"
#include "report/json.hpp"
#include "report/text.hpp"

namespace onnxfit::cli {

Status probe_command(const Arguments& arguments, Terminal& terminal) {
  if (!arguments.confirm) fail("probe needs your runtime: add --command 'COMMAND {{}}'");
  if (arguments.output.empty()) fail("probe needs a profile to write: add -o FILE.toml");
  const Request request(arguments);
  const Strings ops = parse_operators(arguments.ops);
  if (ops.empty() && !arguments.ops.empty()) fail("--ops {} names no operator", quoted_list(arguments.ops));

  // A probe takes minutes, so even a log gets a line for each tenth.
  size_t tenths = 0;
  const auto show = [&](size_t done, size_t all, size_t runs) {
    const std::string line =
        fmt::format("probed {} of {}, in {}", done, count_of(all, "operator"), count_of(runs, "run"));
    report_progress(line);
    if (terminal.shows_progress() || arguments.quiet || done == 0 || 10 * done / all == tenths) return;
    tenths = 10 * done / all;
    terminal.print_diagnostic(line + "\n");
  };
  const ProbeReport report = confirm::probe(
      {{*request.confirm, request.timeout, request.tolerance}, arguments.output, ops, arguments.jobs, show});
  if (arguments.json) terminal.print_json(probe_json(report));
  terminal.print(probe_text(report, terminal.style()));
  return yes;
}

}  // namespace onnxfit::cli
