#include "confirm/external_compiler.hpp"

#include <cmath>
#include <sstream>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "confirm/exchange.hpp"
#include "confirm/runner.hpp"
#include "io/files.hpp"
#include "io/onnx_file.hpp"
#include "platform/process.hpp"

namespace onnxfit::confirm {
namespace {

constexpr double usual_timeout = 300;

/// The last line that speaks of an error, or else the last of all.
std::string telling_line(const std::string& output) {
  std::string chosen;
  bool tells = false;
  for (const std::string& line : split_text(output, "\r\n")) {
    const bool is_error = lower_case(line).find("error") != std::string::npos;
    const std::string words = join(split_text(line, " \t"), " ");
    if (words.size() < 2 || (tells && !is_error)) continue;
    chosen = words;
    tells = is_error;
  }
  // Libraries put their source file and function before the cause.
  constexpr size_t longest = 200;
  const size_t last = lower_case(chosen).rfind(" error: ");
  if (chosen.size() > longest && last != std::string::npos) chosen.erase(0, last + 1);
  return printable(chosen.size() > longest ? chosen.substr(0, longest) + "..." : chosen);
}

Answer failure(Ending ending, double timeout) {
  using enum Answer::Kind;
  Answer answer{refuses, false, fmt::format("exit status {}", ending.code)};
  if (ending.kind == Ending::Kind::crashed) answer = {crashes, false, ending.text()};
  if (ending.kind == Ending::Kind::timed_out) answer = {hangs, false, fmt::format("no answer in {} s", timeout)};
  if (const std::string line = telling_line(ending.output); !line.empty()) answer.message += ": " + line;
  answer.output = std::move(ending.output);
  return answer;
}

}  // namespace

ExternalCompiler::ExternalCompiler(CompilerOptions options)
    : options_(std::move(options)), command_(prepare_command()) {
  if (options_.timeout && !(std::isfinite(*options_.timeout) && *options_.timeout > 0)) {
    fail("the timeout must be a positive number of seconds, but is {}", *options_.timeout);
  }
  check_program(command_.program());
}

Command ExternalCompiler::prepare_command() {
  if (!options_.runtime) return Command(options_.command);
  Runner runner = prepare_runner(*options_.runtime, options_.python, scratch_.path());
  name_ = std::move(runner.software);
  return Command(runner.command);
}

void ExternalCompiler::keep_journal(const std::string& path) {
  // The command line may hold a secret, such as a licence key.
  const std::string heading = fmt::format("onnxfit probe: {:x} {} {}", std::hash<std::string>()(options_.command),
                                          options_.timeout.value_or(0), options_.tolerance.value_or(-1));
  std::string kept = heading + "\n";
  std::ifstream earlier{Path(path)};
  std::string line;
  if (std::getline(earlier, line) && !line.starts_with("onnxfit probe: ")) {
    fail("{} is in the way of the probe's journal; move it", in_quotes(path));
  }
  // A line without its end was cut short.
  for (const bool resumes = line == heading; resumes && std::getline(earlier, line) && !earlier.eof();) {
    std::istringstream fields(line);
    size_t key = 0;
    unsigned kind = 0;
    Answer answer;
    if (!(fields >> key >> kind >> answer.compared) || kind > static_cast<unsigned>(Answer::Kind::differs)) continue;
    answer.kind = static_cast<Answer::Kind>(kind);
    std::getline(fields >> std::ws, answer.message);
    answers_.emplace(key, std::move(answer));
    kept += line + "\n";
  }
  recalled_ = answers_.size();
  write_file(path, kept);
  journal_.open(Path(path), std::ios::app);
}

Answer ExternalCompiler::ask(const FileModel& written, const NamedTensors& data) {
  checkpoint();
  // Whatever a compiler writes beside the model goes away with it.
  const TemporaryFolder folder;
  const Command::Files files{folder.path() / "model.onnx", folder.path() / "inputs.npz", folder.path() / "outputs.npz"};
  write_model(written, files.model);
  size_t key = std::hash<std::string_view>()(as_text(map_file(files.model)));
  for (const auto& [name, tensor] : data) {
    if (command_.takes_inputs() && tensor.is_small()) key = (key * 31) + std::hash<std::string>()(tensor.key());
  }
  {
    const std::scoped_lock lock(mutex_);
    if (const auto known = answers_.find(key); known != answers_.end()) return known->second;
  }
  Answer answer = run(written, data, files);
  // A signal that stops onnxfit may have reached the command too, and that is no answer.
  checkpoint();
  ++runs_;
  const std::scoped_lock lock(mutex_);
  if (journal_.is_open()) {
    // The command's own words, after the colon, may echo its arguments.
    journal_ << fmt::format("{} {} {:d} {}\n", key, static_cast<int>(answer.kind), answer.compared,
                            answer.message.substr(0, answer.message.find(':')))
             << std::flush;
  }
  answers_.emplace(key, answer);
  return answer;
}

Answer ExternalCompiler::run(const FileModel& written, const NamedTensors& data, const Command::Files& files) const {
  std::optional<Exchange> exchange;
  if (command_.takes_inputs()) exchange.emplace(written, data).write_inputs(files.inputs);
  const double timeout = options_.timeout.value_or(usual_timeout);
  Ending ending = run_process(command_.words_for(files), timeout);
  if (options_.runtime && ending.kind == Ending::Kind::exited && ending.code == runner_unusable) {
    fail("{} does not start: {}", name_, telling_line(ending.output));
  }
  if (ending.kind != Ending::Kind::exited || ending.code != 0) return failure(std::move(ending), timeout);
  if (!command_.gives_outputs()) return {};

  NamedTensors outputs;
  try {
    outputs = read_npz(files.outputs);
  } catch (const Error& error) {
    return {Answer::Kind::refuses, false, printable(fmt::format("it left no readable {{outputs}}: {}", error.what()))};
  }
  const std::optional<std::string> difference = exchange->difference(outputs, options_.tolerance, options_.runtime);
  if (!difference) return {};
  return {difference->empty() ? Answer::Kind::accepts : Answer::Kind::differs, true, *difference};
}

}  // namespace onnxfit::confirm
