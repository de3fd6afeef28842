#include "confirm/runner.hpp"

#include "base/embedded.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "ir/attribute.hpp"
#include "platform/process.hpp"

namespace onnxfit::confirm {

Runner prepare_runner(const DeviceRuntime& runtime, std::string python, const std::string& folder) {
  if (python.empty()) python = environment_variable("ONNXFIT_PYTHON");
  if (python.empty()) python = "python3";
  check_program(python);
  const std::string script = folder + "/onnxfit_runners.py";
  write_file(script, embedded_text("python/onnxfit_runners.py"));

  const Ending ending = run_process({python, script, runtime.runner}, 60);
  Strings lines = split_text(ending.output, "\r\n");
  for (std::string& line : lines) line = printable(line);
  if (ending.kind != Ending::Kind::exited || ending.code != 0 || lines.empty()) {
    fail("{}", ending.code == runner_unusable ? join(lines, "\n")
                                              : fmt::format("{} cannot start the runner: {}", in_quotes(python),
                                                            lines.empty() ? ending.text() : lines.back()));
  }

  std::string command =
      fmt::format("{} {} {} {{}} {{inputs}} {{outputs}}", shell_word(python), shell_word(script), runtime.runner);
  ProviderOptions options = runtime.options;
  options.insert(runtime.emulator_options.begin(), runtime.emulator_options.end());
  for (const auto& [key, value] : options) {
    if (!value.empty()) command += fmt::format(" {}={}", key, value);
  }
  return {command, lines.back()};
}

}  // namespace onnxfit::confirm
