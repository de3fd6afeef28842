#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "onnxfit/array.hpp"

namespace onnxfit {

/// What the plan promises about one tensor.
struct TensorInfo {
  std::string name;
  /// As in `Array::type`, or "other" for an output that is a sequence or a map.
  std::string type;
  /// As it is passed; -1 for a dynamic size. Absent if even the rank is unknown.
  std::optional<std::vector<int64_t>> shape;
  /// "onnx" for the model's own order of axes, or "nhwc".
  std::string layout;
};

struct StageInfo {
  /// Within the plan's folder.
  std::string file;
  /// "device" or "host".
  std::string place;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// Those of the model's that it reads. An executor always gets them, with their default values if need be.
  std::vector<TensorInfo> optional_inputs;
};

/// An output that the next run takes as an input, unless that run feeds it.
struct StateInfo {
  std::string input;
  std::string output;
};

/// The model at one of the sizes that it was fitted for.
struct VariantInfo {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// Indices into `Pipeline::stages`.
  std::vector<size_t> stages;
};

/// What `fit` or `cut` found when it compared the stages with the original model.
struct RecordedVerification {
  /// "matches", "not_verified", or "not_recorded" if the plan does not say.
  std::string status;
  std::string summary;

  [[nodiscard]] bool matches() const { return status == "matches"; }
};

struct PipelineOptions {
  /// ONNX Runtime's execution provider for device stages; empty for the CPU, where host stages run.
  std::string provider;
  /// Your own ONNX Runtime library; empty for onnxfit's.
  std::string ort_library;
  /// For each stage; 0 leaves it to ONNX Runtime.
  int threads = 0;
  /// The plugin that holds the provider, if ONNX Runtime does not. Without `provider`, it is that of the plan's target.
  std::string provider_library;
  /// Laid over those of the plan's target. An empty value removes one.
  std::map<std::string, std::string> provider_options;
};

/// The time spent inside one stage, without loading it.
struct StageTiming {
  size_t runs = 0;
  double total_seconds = 0;
  double fastest_seconds = 0;
  double slowest_seconds = 0;
};

/// How an executor compares with its stage's ONNX file.
struct ExecutorCheck {
  struct Output {
    std::string name;
    /// Relative L2 error, of the whole tensor or of its worst channel.
    double error = 0;
    bool matches = true;
  };

  bool matches = true;
  /// Sorted by name.
  std::vector<Output> outputs;
};

/// Computes a stage's outputs from its inputs, as `StageInfo` describes them. It may be called
/// from any thread, but never from two at once.
using Executor = std::function<Arrays(const Arrays&)>;
/// Gives the next frame's inputs, or nothing at the end. It is called from a thread of its own.
using FrameSource = std::function<std::optional<Arrays>()>;

/// Frames on their way through a pipeline, with one thread for each stage. Destroying it drops the
/// waiting frames, and waits for the calls to the source and the stages that are under way.
class Stream {
 public:
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  /// The next frame's outputs, in order, or nothing at the end. What the source or a stage throws
  /// is rethrown here in the place of that frame, and ends the stream.
  std::optional<Arrays> next();

 private:
  friend class Pipeline;
  struct State;
  explicit Stream(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

/// Runs the stages of a folder that `fit` or `cut` wrote. Bad input throws `Error`; what an executor
/// throws passes through. All functions are thread-safe.
class Pipeline {
 public:
  /// Reads plan.json and checks every stage against it. ONNX Runtime loads a stage on its first run.
  /// The pipeline keeps to these files, even if the folder is fitted again or deleted.
  explicit Pipeline(const std::string& folder, const PipelineOptions& options = {});

  [[nodiscard]] const std::vector<TensorInfo>& inputs() const;
  /// Inputs with a default value, which a run may leave out.
  [[nodiscard]] const std::vector<TensorInfo>& optional_inputs() const;
  [[nodiscard]] const std::vector<TensorInfo>& outputs() const;
  [[nodiscard]] const std::vector<StageInfo>& stages() const;
  [[nodiscard]] const RecordedVerification& verification() const;
  [[nodiscard]] const std::vector<StateInfo>& state() const;
  /// One or more. `inputs` and `outputs` are those of the first.
  [[nodiscard]] const std::vector<VariantInfo>& variants() const;

  /// Takes the model's inputs and gives its outputs, by the variant that they suit. State that is left out is what the
  /// last run gave, or zeros.
  [[nodiscard]] Arrays run(const Arrays& inputs) const;
  /// Forgets the state of earlier runs.
  void reset_state();
  /// Overlaps frames across stages. At most `queue_size` frames wait between two stages.
  /// The stream may outlive the pipeline. Frames that leave state out run one after another.
  [[nodiscard]] Stream stream(FrameSource source, size_t queue_size = 2) const;

  /// Loads a stage, and names the nodes that the provider leaves to the CPU. ONNX Runtime tells from 1.24 on.
  [[nodiscard]] std::vector<std::string> cpu_nodes(size_t stage) const;

  /// From now on `executor` runs this stage. An empty one brings the stage's ONNX file back.
  void replace(size_t stage, Executor executor);
  /// Runs the stage's executor and its ONNX file side by side, on what the ONNX files of the earlier
  /// stages make of the model's `inputs`.
  [[nodiscard]] ExecutorCheck check(size_t stage, const Arrays& inputs, double tolerance = 1e-3) const;

  /// For each stage, over all runs and streams since the last reset.
  [[nodiscard]] std::vector<StageTiming> timings() const;
  void reset_timings();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace onnxfit
