// The commands. Most of their flags are in onnxfit/options.hpp. This is the only file that includes CLI11, which is
// slow to compile.
#include "arguments.hpp"

#include <CLI/CLI.hpp>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "driver/parse_arguments.hpp"
#include "onnxfit/version.hpp"

namespace onnxfit::cli {
namespace {

std::string check_count(const std::string& text) {
  const bool digits = !text.empty() && text.size() < 10 && text.find_first_not_of("0123456789") == std::string::npos;
  return digits && std::stoi(text) >= 1 ? "" : "needs a whole number, 1 or more, but got " + in_quotes(text);
}

template <typename Member>
CLI::Option* add_option(CLI::App& app, const std::string& flags, Member& member) {
  if constexpr (std::is_same_v<Member, bool> || std::is_same_v<Member, std::optional<bool>>) {
    return app.add_flag_callback(flags, [&member, on = !flags.starts_with("--no-")] { member = on; })
        ->trigger_on_parse();
  } else if constexpr (std::is_same_v<Member, int> || std::is_same_v<Member, std::optional<int>>) {
    return app.add_option(flags, member)->check(check_count);
  } else if constexpr (std::is_same_v<Member, std::optional<std::string>>) {
    // CLI11 would take an empty word for none.
    return app.add_option_function<std::string>(flags, [&member](const std::string& word) { member = word; });
  } else if constexpr (std::is_same_v<Member, std::map<std::string, std::string>>) {
    return app.add_option_function<Words>(flags, [&member, flags](const Words& words) {
      for (const std::string& word : words) {
        const size_t equals = word.find('=');
        if (equals == 0 || equals == std::string::npos) fail("{} takes KEY=VALUE, but got {}", flags, in_quotes(word));
        member[word.substr(0, equals)] = word.substr(equals + 1);
      }
    });
  } else {
    return app.add_option(flags, member);
  }
}

/// The options that the library does not have.
std::vector<detail::OptionGroup> own_options(Arguments& a) {
  // clang-format off
  return {
    {"Options", "check", {{"--html", &a.html, "FILE", "Also write the report as one HTML file"}}},
    {"Options", "fit cut", {
      {"-o,--output", &a.output, "DIR", "The folder to write; it may replace an unedited earlier result"}}},
    {"Options", "cut", {
      {"--start-nodes", &a.start_nodes, "NAME...", "The first nodes of the device stage, or tensors that enter it"},
      {"--end-nodes", &a.end_nodes, "NAME...", "Its last nodes, or tensors that leave it"}}},
    {"Options", "run", {
      {"-o,--output", &a.output, "FILE", "Save the outputs: .npz, or .npy for a single output"},
      {"--repeat", &a.repeat, "N", "Run N times, and give each stage's mean time"}}},
    {"Options", "probe", {
      {"--command", &a.confirm, "'COMMAND {}'",
       "Your runtime, which exits 0 if it takes the model {}; with {inputs} and {outputs}, two .npz files, "
       "its results are checked too"},
      {"-o,--output", &a.output, "FILE.toml", "The profile to write, a new file; an interrupted probe resumes"},
      {"--ops", &a.ops, "OPS", "Only these operators: Op,Op or a file"},
      {"-j,--jobs", &a.jobs, "N", "Runs at a time; by default, one for each core"}}},
    {"Options", "rules", {{"--markdown", &a.markdown, "", "Print the manual's page of rules"}}},
    {"Target", "check fit", {
      {"-t,--target", &a.targets, "NAME", "NAME, NAME@VERSION or FILE.toml; see `onnxfit targets`"}}},
  };
  // clang-format on
}

void add_options(CLI::App& app, const std::vector<detail::OptionGroup>& groups) {
  for (const detail::OptionGroup& group : groups) {
    if (std::ranges::count(split_text(group.commands, " "), app.get_name()) == 0) continue;
    for (const detail::Option& row : group.options) {
      const auto add = [&](auto* member) { return add_option(app, std::string(row.flags), *member); };
      CLI::Option* option = std::visit(add, row.member);
      option->description(std::string(row.help))->group(std::string(group.title));
      // A list takes one word each time, so that it cannot swallow the model's name.
      if (!row.example.empty())
        option->option_text(std::string(row.example))->allow_extra_args(row.example.ends_with("..."));
    }
  }
}

struct Command {
  const char* name;
  const char* summary;
  const char* usage;
  const char* examples;
  /// Their name and help. Null if it takes none.
  const char* operands = nullptr;
  const char* operands_help = nullptr;
};

constexpr Command commands[] = {
    {"check", "Say what a target cannot run, and what `fit` would achieve", "MODEL... [OPTIONS]",
     "  onnxfit check model.onnx                    one table of all targets\n"
     "  onnxfit check model.onnx --target nnapi --shape x=1,3,640,640\n"
     "  onnxfit check model.onnx --deny Erf,Einsum --html report.html",
     "MODEL", "ONNX files"},
    {"fit", "Rewrite a model for a target, verify it and write its stages", "MODEL -o DIR [OPTIONS]",
     "  onnxfit fit model.onnx --target nnapi --shape x=1,3,640,640 -o out\n"
     "  onnxfit fit model.onnx --deny ReduceLogSumExp --opset 11 -o out\n"
     "  onnxfit fit model.onnx --confirm 'my-compiler {}' -o out\n"
     "  onnxfit fit model.onnx --target qnn-htp --confirm vendor -o out\n"
     "  onnxfit fit model.onnx -o out               without a target, only clean up",
     "MODEL", "An ONNX file, which is never changed"},
    {"cut", "Cut a model at the nodes or tensors that you name", "MODEL -o DIR [OPTIONS]",
     "  onnxfit cut model.onnx --end-nodes /head/box/Conv /head/score/Conv -o out\n"
     "  onnxfit cut model.onnx --start-nodes /stem/Conv --end-nodes logits -o out",
     "MODEL", "An ONNX file, which is never changed"},
    {"verify", "Compare a fitted model with its original", "ORIGINAL FITTED [OPTIONS]",
     "  onnxfit verify model.onnx out\n"
     "  onnxfit verify model.onnx out --provider qnn\n"
     "  onnxfit verify model.onnx other.onnx --input x=photo.npy",
     "FILES", "The original, then a model or a folder from `fit` or `cut`"},
    {"run", "Run a folder's stages in order, and time them", "DIR --input x=x.npy [OPTIONS]",
     "  onnxfit run out --input x=x.npy -o outputs.npz\n"
     "  onnxfit run out --input data.npz --repeat 20",
     "DIR", "A folder from `fit` or `cut`"},
    {"probe", "Write a profile for your own runtime, by trying small models",
     "--command 'COMMAND {}' -o FILE [OPTIONS]",
     "  onnxfit probe --command 'my-compiler {}' -o mine.toml\n"
     "  onnxfit probe --command 'python run.py {} {inputs} {outputs}' --ops Conv,Resize -o mine.toml"},
    {"targets", "List the targets, and what each profile rests on", "[NAME] [OPTIONS]",
     "  onnxfit targets\n"
     "  onnxfit targets nnapi",
     "NAME", "One target to show in full: NAME, NAME@VERSION or FILE.toml"},
    {"rules", "List the rewrites", "[NAME...] [OPTIONS]",
     "  onnxfit rules\n"
     "  onnxfit rules HardSigmoid",
     "NAME", "Only the rules for these operators, or of these names"},
};

constexpr const char* overview_footer =
    "Examples:\n"
    "  onnxfit check model.onnx\n"
    "  onnxfit fit model.onnx --target nnapi -o out\n"
    "  onnxfit fit --help\n\n"
    "Exit status: 0 done, or yes; 1 no; 2 bad usage or input.";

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
  // Other tools have longer names, such as --input-shape, whose last word says the most.
  const Words parts = split_text(flag, "-_");
  const std::string last = parts.size() > 1 ? "--" + parts.back() : flag;
  std::string hint = std::ranges::count(flags, last) > 0 ? "" : did_you_mean(flag, flags);
  if (hint.empty()) hint = did_you_mean(last, flags);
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
    if (command.operands)
      chosen->add_option(command.operands, arguments.operands, command.operands_help)->option_text(" ");
    add_options(*chosen, own_options(arguments));
    add_options(*chosen, detail::option_table(arguments));
    chosen->add_flag("--json", arguments.json, "Print the results as JSON")->group("Printing");
    chosen->add_flag("-q,--quiet", arguments.quiet, "Print only errors, refusals and warnings")->group("Printing");
    chosen->add_flag("-v,--verbose", arguments.verbose, "Print long lists in full")->group("Printing");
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
  for (const std::string& operand : arguments.shape_words.empty() ? Words() : arguments.operands) {
    if (operand.find_first_not_of("0123456789,") == std::string::npos && !path_exists(operand)) {
      fail("--shape takes one word, as in x=1,3,640,640, but {} stands apart", in_quotes(operand));
    }
  }
  arguments.command = first;
  arguments.typed = typed;
  return arguments;
}

}  // namespace onnxfit::cli
