#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/fail.hpp"
#include "io/arrays.hpp"
#include "ir/model.hpp"
#include "target/device_runtime.hpp"

namespace onnxfit {

struct SessionOptions {
  /// Off for verification: ONNX Runtime's own rewrites could hide a fault.
  bool optimize = false;
  /// 0 leaves it to ONNX Runtime.
  int threads = 0;
  /// An execution provider's name; empty for the CPU.
  std::string provider;
  /// The user's own ONNX Runtime library; empty for onnxfit's.
  std::string library;
  /// The plugin that holds the provider; empty if ONNX Runtime has it, or pip put it beside onnxfit.
  std::string provider_library;
  /// An empty value stands for none.
  ProviderOptions provider_options;
  /// Added to those if a plugin finds no chip.
  ProviderOptions emulator_options;
  /// An ONNX Runtime that cannot name the nodes that the provider leaves to the CPU must refuse the model instead.
  bool must_know_placement = false;
};

/// Where a session with a provider runs.
struct Placement {
  /// What the provider did not take, as "Erf 'name'". ONNX Runtime tells from 1.24 on.
  Strings cpu_nodes;
  /// The provider's own device is the CPU, as with an emulator.
  bool without_chip = false;
};

/// "cuda" for "CUDAExecutionProvider".
std::string short_provider_name(std::string_view name);
bool is_cpu_provider(std::string_view name);

/// ONNX Runtime lacks an operator, a type or an opset. The model itself may well be valid.
class Unsupported : public Error {
 public:
  using Error::Error;
};

class OutOfMemory : public LimitError {
 public:
  using LimitError::LimitError;
};

/// A model loaded in ONNX Runtime, which is itself loaded on first use. Failures throw `Error`.
/// It runs in this process, so bad data can crash that: see `IsolatedSession`.
class Session {
 public:
  /// A model in either form. A canonical one is lowered to an opset that the runtime reads.
  explicit Session(const FileModel& model, const SessionOptions& options = {});
  explicit Session(const std::string& path, const SessionOptions& options = {});
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  [[nodiscard]] const Strings& input_names() const;
  [[nodiscard]] const Strings& output_names() const;
  /// Takes its inputs from `tensors`, which may hold more, and returns all outputs. Thread-safe.
  /// An output `y` that is no tensor comes in parts. A map, or a sequence of maps such as ZipMap's,
  /// gives its values as `y` and its keys as `y.keys`; another sequence gives its length as `y` and
  /// its elements as `y.0`, `y.1` and so on.
  [[nodiscard]] NamedTensors run(const NamedTensors& tensors) const;
  /// The opset to which the model had to be converted for this runtime; 0 if it runs as it is.
  [[nodiscard]] int converted_opset() const;
  [[nodiscard]] Placement placement() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Whether any session is running a model. A signal handler may ask this.
bool is_runtime_running();

}  // namespace onnxfit
