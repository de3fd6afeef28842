// Every command and flag. This is the only file that includes CLI11, which is slow to compile.
#include "arguments.hpp"

#include <CLI/CLI.hpp>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "driver/parse_arguments.hpp"
#include "onnxfit/version.hpp"

namespace onnxfit::cli {
namespace {

/// Takes one word each time, so that it cannot swallow the model's name.
CLI::Option* repeatable(CLI::App& app, const char* flag, Words& words, const char* form, const char* help) {
  return app.add_option(flag, words, help)->option_text(form)->allow_extra_args(false);
}

template <typename Number>
CLI::Option* count(CLI::App& app, const char* flag, Number& number, int least, const char* help) {
  return app.add_option(flag, number, help)->option_text("N")->check([least](const std::string& text) {
    const bool digits = !text.empty() && text.size() < 10 && text.find_first_not_of("0123456789") == std::string::npos;
    if (digits && std::stoi(text) >= least) return std::string();
    return fmt::format("needs a whole number, {} or more, but got {}", least, in_quotes(text));
  });
}

void add_operands(CLI::App& app, Arguments& a, const char* name, const char* help) {
  app.add_option(name, a.operands, help)->option_text(" ");
}

void add_printing(CLI::App& app, Arguments& a) {
  const char* group = "Printing";
  app.add_flag("--json", a.json, "Print the results as JSON")->group(group);
  app.add_flag("-q,--quiet", a.quiet, "Print only errors, refusals and warnings")->group(group);
  app.add_flag("-v,--verbose", a.verbose, "Print long lists in full")->group(group);
}

void add_target(CLI::App& app, Arguments& a) {
  const char* group = "Target";
  repeatable(app, "-t,--target", a.targets, "NAME", "NAME, NAME@VERSION or FILE.toml; see `onnxfit targets`")
      ->group(group);
  repeatable(app, "--deny", a.deny, "OPS", "Operators that it lacks: Op,Op or a file")->group(group);
  repeatable(app, "--allow", a.allow, "OPS", "The only operators that it has: Op,Op or a file")->group(group);
  count(app, "--opset", a.opset, 1, "The opset that it reads")->group(group);
  count(app, "--max-rank", a.max_rank, 1, "The most dimensions that a tensor may have")->group(group);
  app.add_flag_callback(
         "--host-fallback", [&a] { a.host_fallback = true; },
         "The host runs what does not fit; a profile has a default")
      ->trigger_on_parse()
      ->group(group);
  app.add_flag_callback(
         "--no-host-fallback", [&a] { a.host_fallback = false; }, "Everything must run on the device")
      ->trigger_on_parse()
      ->group(group);
}

void add_pins(CLI::App& app, Arguments& a) {
  const char* group = "Inputs (repeatable)";
  repeatable(app, "--shape", a.shapes, "x=1,3,64,64", "Pin an input's shape; -1 leaves a size open")->group(group);
  repeatable(app, "--dim", a.dims, "batch=1", "Pin a named dimension")->group(group);
  repeatable(app, "--value", a.values, "sr=16000", "Make an input a constant")->group(group);
}

void add_samples(CLI::App& app, Arguments& a, const char* help) {
  repeatable(app, "-i,--input", a.inputs, "x=x.npy", help)->group("Inputs (repeatable)");
}

void add_fitting(CLI::App& app, Arguments& a) {
  const char* group = "Fitting";
  app.add_flag("--approximate", a.approximate, "Also use rules that hold only within a bound")->group(group);
  app.add_option("--precision", a.precision, "The device's arithmetic, float32 or float16; by default, the profile's")
      ->option_text("float16")
      ->group(group);
  count(app, "--max-device-stages", a.max_device_stages, 1, "Leave the rest to the host")->group(group);
  app.add_flag("--maximal-cut", a.maximal_cut,
               "Keep all that can run on the device, even where int8 would hurt or a stage would not pay")
      ->group(group);
}

void add_tolerance(CLI::App& app, Arguments& a) {
  app.add_option("--tolerance", a.tolerance, "The relative error allowed; by default, what rounding explains")
      ->option_text("1e-3");
}

void add_writing(CLI::App& app, Arguments& a) {
  app.add_option("-o,--output", a.output, "The folder to write; it may replace an unedited earlier result")
      ->option_text("DIR");
  app.add_flag("--no-verify", a.no_verify, "Do not compare the result with the original");
  add_tolerance(app, a);
  app.add_option("--boundary-layout", a.boundary_layout, "Host stages take and give channels last")
      ->option_text("nhwc");
  add_pins(app, a);
  add_samples(app, a, "Sample data for verification and ranges; or data.npz, .pb, a test_data_set");
  add_printing(app, a);
}

CLI::Option* add_timeout(CLI::App& app, Arguments& a) {
  return app.add_option("--timeout", a.timeout, "The time limit for each run of the command; default 300")
      ->option_text("SECONDS");
}

void add_confirming(CLI::App& app, Arguments& a) {
  const char* group = "Confirming";
  app.add_option_function<std::string>(
         "--confirm", [&a](const std::string& line) { a.checker = line; },
         "Your compiler, which must exit 0 for each device stage {}, or the word `vendor` for the target's own "
         "software; what it refuses is fitted anew")
      ->option_text("'COMMAND {}'")
      ->group(group);
  app.add_option("--python", a.python, "The Python that has the vendor's package")->option_text("FILE")->group(group);
  add_timeout(app, a)->group(group);
  count(app, "--max-rounds", a.max_rounds, 1, "Give up after this many fits; default 50")->group(group);
}

void add_provider(CLI::App& app, Arguments& a) {
  const char* group = "Provider";
  app.add_option("--provider", a.provider, "ONNX Runtime's execution provider for device stages")
      ->option_text("NAME")
      ->group(group);
  app.add_option("--provider-library", a.provider_library, "The plugin that holds it")
      ->option_text("FILE")
      ->group(group);
  repeatable(app, "--provider-option", a.provider_options, "KEY=VALUE", "Laid over the target's own; KEY= removes one")
      ->group(group);
  app.add_option("--ort-library", a.ort_library, "Your own build of ONNX Runtime")->option_text("FILE")->group(group);
}

void declare_check(CLI::App& app, Arguments& a) {
  add_operands(app, a, "MODEL", "ONNX files");
  app.add_option("--html", a.html, "Also write the report as one HTML file")->option_text("FILE");
  add_target(app, a);
  add_pins(app, a);
  add_fitting(app, a);
  add_printing(app, a);
}

void declare_fit(CLI::App& app, Arguments& a) {
  add_operands(app, a, "MODEL", "An ONNX file, which is never changed");
  add_target(app, a);
  add_fitting(app, a);
  add_confirming(app, a);
  add_writing(app, a);
}

void declare_cut(CLI::App& app, Arguments& a) {
  add_operands(app, a, "MODEL", "An ONNX file, which is never changed");
  app.add_option("--start-nodes", a.start_nodes, "The first nodes of the device stage, or tensors that enter it")
      ->option_text("NAME...");
  app.add_option("--end-nodes", a.end_nodes, "Its last nodes, or tensors that leave it")->option_text("NAME...");
  add_writing(app, a);
}

void declare_verify(CLI::App& app, Arguments& a) {
  add_operands(app, a, "FILES", "The original, then a model or a folder from `fit` or `cut`");
  add_tolerance(app, a);
  add_provider(app, a);
  add_pins(app, a);
  add_samples(app, a, "Sample data, or data.npz; other inputs are seeded");
  add_printing(app, a);
}

void declare_run(CLI::App& app, Arguments& a) {
  add_operands(app, a, "DIR", "A folder from `fit` or `cut`");
  app.add_option("-o,--output", a.output, "Save the outputs: .npz, or .npy for a lone output")->option_text("FILE");
  count(app, "--repeat", a.repeat, 1, "Run N times, and give each stage's mean time");
  count(app, "--threads", a.threads, 1, "Threads for each stage");
  add_provider(app, a);
  add_samples(app, a, "An input's data, as .npy or .pb; or data.npz, a test_data_set");
  add_printing(app, a);
}

void declare_probe(CLI::App& app, Arguments& a) {
  app.add_option("--command", a.checker,
                 "Your runtime, which exits 0 if it takes the model {}; with {inputs} and {outputs}, two .npz files, "
                 "its results are checked too")
      ->option_text("'COMMAND {}'");
  app.add_option("-o,--output", a.output, "The profile to write, a new file; an interrupted probe resumes")
      ->option_text("FILE.toml");
  repeatable(app, "--ops", a.ops, "OPS", "Only these operators: Op,Op or a file");
  count(app, "-j,--jobs", a.jobs, 1, "Runs at a time; by default, one for each core");
  add_timeout(app, a);
  app.add_option("--tolerance", a.tolerance, "The relative error allowed in its outputs")->option_text("1e-3");
  add_printing(app, a);
}

void declare_targets(CLI::App& app, Arguments& a) {
  add_operands(app, a, "NAME", "One target to show in full: NAME, NAME@VERSION or FILE.toml");
  add_printing(app, a);
}

void declare_rules(CLI::App& app, Arguments& a) {
  add_operands(app, a, "NAME", "Only the rules for these operators, or of these names");
  app.add_flag("--markdown", a.markdown, "Print the manual's page of rules");
  add_printing(app, a);
}

struct Command {
  const char* name;
  const char* summary;
  const char* usage;
  const char* examples;
  void (*declare)(CLI::App&, Arguments&);
};

constexpr Command commands[] = {
    {"check", "Say what a target cannot run, and what `fit` would achieve", "MODEL... [OPTIONS]",
     "  onnxfit check model.onnx                    one table of all targets\n"
     "  onnxfit check model.onnx --target nnapi --shape x=1,3,640,640\n"
     "  onnxfit check model.onnx --deny Erf,Einsum --html report.html",
     declare_check},
    {"fit", "Rewrite a model for a target, verify it and write its stages", "MODEL -o DIR [OPTIONS]",
     "  onnxfit fit model.onnx --target nnapi --shape x=1,3,640,640 -o out\n"
     "  onnxfit fit model.onnx --deny ReduceLogSumExp --opset 11 -o out\n"
     "  onnxfit fit model.onnx --confirm 'my-compiler {}' -o out\n"
     "  onnxfit fit model.onnx --target qnn-htp --confirm vendor -o out\n"
     "  onnxfit fit model.onnx -o out               without a target, only clean up",
     declare_fit},
    {"cut", "Cut a model at the nodes or tensors that you name", "MODEL -o DIR [OPTIONS]",
     "  onnxfit cut model.onnx --end-nodes /head/box/Conv /head/score/Conv -o out\n"
     "  onnxfit cut model.onnx --start-nodes /stem/Conv --end-nodes logits -o out",
     declare_cut},
    {"verify", "Compare a fitted model with its original", "ORIGINAL FITTED [OPTIONS]",
     "  onnxfit verify model.onnx out\n"
     "  onnxfit verify model.onnx out --provider qnn\n"
     "  onnxfit verify model.onnx other.onnx --input x=photo.npy",
     declare_verify},
    {"run", "Run a folder's stages in order, and time them", "DIR --input x=x.npy [OPTIONS]",
     "  onnxfit run out --input x=x.npy -o outputs.npz\n"
     "  onnxfit run out --input data.npz --repeat 20",
     declare_run},
    {"probe", "Write a profile for your own runtime, by trying small models",
     "--command 'COMMAND {}' -o FILE [OPTIONS]",
     "  onnxfit probe --command 'my-compiler {}' -o mine.toml\n"
     "  onnxfit probe --command 'python run.py {} {inputs} {outputs}' --ops Conv,Resize -o mine.toml",
     declare_probe},
    {"targets", "List the targets, and what each profile rests on", "[NAME] [OPTIONS]",
     "  onnxfit targets\n"
     "  onnxfit targets nnapi",
     declare_targets},
    {"rules", "List the rewrites", "[NAME...] [OPTIONS]",
     "  onnxfit rules\n"
     "  onnxfit rules HardSigmoid",
     declare_rules},
};

constexpr const char* overview_footer =
    "Examples:\n"
    "  onnxfit check model.onnx\n"
    "  onnxfit fit model.onnx --target nnapi -o out\n"
    "  onnxfit fit --help\n\n"
    "Exit status: 0 done, or yes; 1 a sound no; 2 bad usage or input.";

Words command_names() {
  Words names;
  for (const Command& command : commands) names.emplace_back(command.name);
  return names;
}

[[noreturn]] void fail_on_command(const std::string& word) {
  if (word.starts_with('-')) {
    fail("a command must come before {}: one of {}", in_quotes(word), join(command_names(), ", "));
  }
  const std::string hint = lower_case(word).ends_with(".onnx") ? "; try: onnxfit check " + shell_word(word)
                                                               : did_you_mean(word, command_names());
  fail("there is no command {}{}", in_quotes(word), hint.empty() ? "; see onnxfit --help" : hint);
}

[[noreturn]] void fail_on_flag(const CLI::App& command, const std::string& word) {
  const std::string flag = word.substr(0, word.find('='));
  Words flags;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  std::string hint = did_you_mean(flag, flags);
  // Other tools have longer names, such as --input-shape, whose last word says the most.
  const Words parts = split_text(flag, "-_");
  if (hint.empty() && parts.size() > 1) hint = did_you_mean("--" + parts.back(), flags);
  fail("{} has no option {}{}", command.get_name(), in_quotes(flag),
       hint.empty() ? fmt::format("; see onnxfit {} --help", command.get_name()) : hint);
}

}  // namespace

std::optional<Arguments> parse_arguments(int count, const char* const* words) {
  Words typed(words + 1, words + count);
  if (!typed.empty() && typed.front() == "help") {
    typed.erase(typed.begin());
    typed.emplace_back("--help");
  }
  const std::string first = typed.empty() ? "" : typed.front();
  if (first == "--version" || first == "-V") {
    fmt::print("onnxfit {}\n", version());
    return std::nullopt;
  }

  Arguments arguments;
  CLI::App app("Make an ONNX model fit the hardware you have.", "onnxfit");
  app.get_formatter()->column_width(32);
  app.get_formatter()->long_option_alignment_ratio(0.1875F);
  app.get_formatter()->right_column_width(68);
  app.get_formatter()->enable_footer_formatting(false);
  app.get_formatter()->label("SUBCOMMANDS", "Commands");
  app.get_formatter()->label("POSITIONALS", "Arguments");
  app.option_defaults()->group("Options");
  app.set_help_flag("-h,--help", "Print this help")->group("Options");
  app.add_flag("-V,--version", "Print the version");
  app.usage("Usage: onnxfit COMMAND [OPTIONS]")->footer(overview_footer)->require_subcommand(0, 1);

  CLI::App* chosen = nullptr;
  for (const Command& command : commands) {
    CLI::App* sub = app.add_subcommand(command.name, command.summary)->group("Commands");
    if (first != command.name) continue;
    chosen = sub->allow_extras()->usage(fmt::format("Usage: onnxfit {} {}", command.name, command.usage));
    chosen->get_help_ptr()->group("Options");
    chosen->footer(fmt::format("Examples:\n{}", command.examples));
    command.declare(*chosen, arguments);
  }
  if (typed.empty()) fail("a command is needed\n\n{}", app.help());
  if (!chosen && first != "--help" && first != "-h") fail_on_command(first);

  try {
    app.parse(Words(typed.rbegin(), typed.rend()));
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app.help());
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    fail("{}; see onnxfit {} --help", printable(error.what()), first);
  }
  for (const std::string& word : chosen->remaining()) {
    if (word != "--") fail_on_flag(*chosen, word);
  }
  for (const std::string& operand : arguments.shapes.empty() ? Words() : arguments.operands) {
    if (operand.find_first_not_of("0123456789,") == std::string::npos && !path_exists(operand)) {
      fail("--shape takes one word, as in x=1,3,640,640, but {} stands apart", in_quotes(operand));
    }
  }
  arguments.command = first;
  arguments.typed = typed;
  return arguments;
}

}  // namespace onnxfit::cli
