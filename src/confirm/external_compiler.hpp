#pragma once

#include <atomic>
#include <cstdint>
#include <fstream>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "confirm/command.hpp"
#include "io/arrays.hpp"
#include "ir/model.hpp"
#include "platform/files.hpp"
#include "target/device_runtime.hpp"

// The user's own compiler or runtime as the judge of what a target takes.
namespace onnxfit::confirm {

struct Answer {
  enum class Kind : uint8_t { accepts, refuses, crashes, hangs, differs };

  Kind kind = Kind::accepts;
  /// Its outputs were compared with ONNX Runtime's.
  bool compared = false;
  /// One printable line on what went wrong.
  std::string message;
  /// The end of what it printed.
  std::string output;

  [[nodiscard]] bool accepted() const { return kind == Kind::accepts; }
};

struct CompilerOptions {
  std::string command;
  /// In seconds, for each run.
  std::optional<double> timeout;
  /// The relative error allowed in its outputs.
  std::optional<double> tolerance;
  /// If set, its runner takes the place of `command`, in `python`, and gives the default tolerance.
  std::optional<DeviceRuntime> runtime;
  std::string python;
};

/// Puts models to a command, each only once. Thread-safe.
class ExternalCompiler {
 public:
  /// Throws `Error` for a command that cannot work.
  explicit ExternalCompiler(CompilerOptions options);

  /// Recalls what this command answered in an earlier run, and adds each new answer to the file.
  void keep_journal(const std::string& path);

  /// Raises a runner's default tolerance for 8-bit models to at least this.
  void allow_quantized_error(double error) {
    if (options_.runtime)
      options_.runtime->quantized_tolerance = std::max(options_.runtime->quantized_tolerance, error);
  }

  /// `data` is for those of the model's inputs that it suits.
  Answer ask(const FileModel& written, const NamedTensors& data = {});

  [[nodiscard]] const Command& command() const { return command_; }
  /// For messages: "the command", or a runner's software.
  [[nodiscard]] const std::string& name() const { return name_; }
  /// How often the command ran, and how many answers came from the journal.
  [[nodiscard]] size_t runs() const { return runs_; }
  [[nodiscard]] size_t recalled() const { return recalled_; }

 private:
  Command prepare_command();
  [[nodiscard]] Answer run(const FileModel& written, const NamedTensors& data, const Command::Files& files) const;

  CompilerOptions options_;
  TemporaryFolder scratch_;
  std::string name_ = "the command";
  Command command_;
  std::atomic<size_t> runs_ = 0;
  size_t recalled_ = 0;
  std::mutex mutex_;
  std::map<size_t, Answer> answers_;
  std::ofstream journal_;
};

}  // namespace onnxfit::confirm
