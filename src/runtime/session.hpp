#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/arrays.hpp"
#include "graph/model.hpp"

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
};

/// A model loaded in ONNX Runtime, which is itself loaded on first use. Failures throw `Error`.
class Session {
 public:
  /// A model in either form. A canonical one is lowered to an opset that the runtime reads.
  explicit Session(const Model& model, const SessionOptions& options = {});
  explicit Session(const std::string& path, const SessionOptions& options = {});
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  [[nodiscard]] const Strings& input_names() const;
  [[nodiscard]] const Strings& output_names() const;
  /// Takes its inputs from `tensors`, which may hold more, and returns all outputs. Thread-safe.
  [[nodiscard]] NamedTensors run(const NamedTensors& tensors) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// An `Evaluator` on ONNX Runtime.
std::optional<std::vector<Tensor>> evaluate_on_runtime(const Model& model);

}  // namespace onnxfit
