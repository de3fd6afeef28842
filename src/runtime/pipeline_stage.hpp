#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "io/files.hpp"
#include "onnxfit/pipeline.hpp"
#include "partition/plan.hpp"
#include "runtime/session.hpp"

namespace onnxfit {

/// One stage of a loaded plan. It takes and gives tensors as its ports describe them. Thread-safe.
class StageRunner {
 public:
  /// Checks the stage's file against `contract`, which must outlive this.
  StageRunner(const std::string& folder, const PlanStage& contract, SessionOptions options);

  /// The values that its file has for its optional inputs.
  [[nodiscard]] const NamedTensors& defaults() const { return defaults_; }

  void replace(Executor executor);
  [[nodiscard]] bool is_replaced() const { return replacement() != nullptr; }

  /// By the executor if there is one, and else by the file.
  [[nodiscard]] NamedTensors run(const NamedTensors& inputs);
  /// The same, and timed.
  [[nodiscard]] NamedTensors run_timed(const NamedTensors& inputs);
  [[nodiscard]] NamedTensors run_file(const NamedTensors& inputs);

  /// Loads the file on first use.
  const Session& session();

  [[nodiscard]] StageTiming timing() const;
  void reset_timing();

 private:
  struct Replacement {
    Executor executor;
    std::mutex busy;
  };

  [[nodiscard]] std::shared_ptr<Replacement> replacement() const;
  [[nodiscard]] Session load() const;
  [[nodiscard]] bool files_are_in_place() const;
  NamedTensors run_executor(Replacement& replacement, const NamedTensors& inputs) const;

  const PlanStage& contract_;
  std::string path_;
  SessionOptions options_;
  NamedTensors defaults_;
  /// The stage's file and its external data, as they were when it was opened.
  std::map<std::string, FileStamp> files_;

  std::mutex loading_;
  /// Until it is loaded. Its mappings keep the files' contents, even once they are replaced or deleted.
  std::optional<FileModel> model_;
  std::optional<Session> session_;

  /// Guards the two members below.
  mutable std::mutex mutex_;
  std::shared_ptr<Replacement> replacement_;
  StageTiming timing_;
};

/// A tensor's own type, to compare with a port's.
Type type_of(const Tensor& tensor);

}  // namespace onnxfit
