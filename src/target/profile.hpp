#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attribute.hpp"
#include "target/device_runtime.hpp"
#include "target/precision.hpp"
#include "target/quantization_scheme.hpp"

namespace onnxfit {

/// What a profile rests on, from the strongest evidence to none.
enum class Standing : uint8_t { tested, source, documents, inferred, unstated };
/// As profiles and JSON spell it: "tested", "source", "documents", "inferred" or "unstated".
std::string_view standing_name(Standing standing);
/// For people: "run against the real thing", "read from source", and so on.
std::string_view standing_text(Standing standing);

/// How the target's runtime splits a graph. Operators are qualified, as in `Node::op`.
struct PartitionRules {
  std::optional<int> max_device_stages;
  /// These, and all that depends on them, stay on the host.
  Strings stop_ops;
  /// A device stage of just one node is dropped if it is one of these.
  Strings single_ops;
  /// A device stage made only of these is dropped.
  Strings trivial_ops;
  /// An operator, the DequantizeLinears before it and the QuantizeLinears after it stay together.
  bool keep_qdq_groups = false;
  /// What may enter or leave a device stage; empty for any type.
  std::vector<DType> boundary_dtypes;
  /// Ranks in which no tensor may enter a device stage.
  std::vector<int> denied_input_ranks;
  /// Whether a device stage may give a constant as an output.
  bool constant_outputs = true;
  /// Whether quantized codes may pass between stages as they are.
  bool quantized_edges = true;
  /// The least rank in which a stage with quantizers takes an input of several rows.
  int quantized_input_rank = 0;
  /// How the runtime lays out 4-D tensors at a device stage's edge: "nchw" or "nhwc".
  std::string boundary_layout = "nchw";

  [[nodiscard]] bool may_cross(DType type) const {
    return boundary_dtypes.empty() || std::ranges::count(boundary_dtypes, type) > 0;
  }
};

/// Round figures for a latency estimate. All rates are positive.
struct Costs {
  double device_multiply_adds_per_second = 0;
  double host_multiply_adds_per_second = 0;
  double transfer_bytes_per_second = 0;
  double seconds_per_stage = 0;
};

/// How the vendor's compiler is told to take one part of a model.
struct CompileCommand {
  /// The program and its arguments, unquoted. The word "{}" stands for the model's file.
  Strings words;
  /// Each is followed by node names, one word each. May be empty.
  std::string start_nodes_flag;
  std::string end_nodes_flag;
};

/// An operator that the target takes, with its conditions in words.
struct OperatorSummary {
  std::string op;
  Strings requirements;
};

struct NodeRules;

/// A target's description, with its parents, its version and the user's overrides applied.
struct Profile {
  std::string name = "onnx";
  /// The version in force, and all that NAME@VERSION may name. Empty for a profile without any.
  std::string version;
  Strings versions;
  std::string description;
  Standing standing = Standing::unstated;
  Strings sources;
  /// What the profile cannot know.
  Strings caveats;

  /// See backends/backend.hpp. Empty for none.
  std::string backend;
  bool host_fallback = false;
  /// The runtime folds constant subgraphs on load, so they never reach the device.
  bool folds_constants = false;
  /// The device holds each tensor as integers with one scale, even when the model is float.
  bool quantizes = false;
  Precision precision = Precision::float32;
  /// The device computes in the types of the file, so float16 takes a conversion.
  bool strongly_typed = false;
  /// In float16, its Exp gives large numbers where a float32 result would underflow.
  bool exp_wraps = false;
  int min_opset = 0;
  int max_opset = 0;

  PartitionRules partition;
  QuantizationScheme quantization;
  std::optional<Costs> costs;
  std::optional<CompileCommand> compile_command;
  DeviceRuntime runtime;

  /// What `Target::judge` evaluates.
  std::shared_ptr<const NodeRules> rules;

  /// Whether it takes the operators that `operators()` and `denied_operators()` do not name.
  [[nodiscard]] bool allows_unlisted() const;
  /// From this axis on, no operator takes a dynamic size. Empty if some operator takes any.
  [[nodiscard]] std::optional<int> first_static_axis() const;
  /// Sorted by name.
  [[nodiscard]] std::vector<OperatorSummary> operators() const;
  [[nodiscard]] Strings denied_operators() const;
  /// What all operators share, in words: "rank at most 4", "static shapes".
  [[nodiscard]] Strings limits() const;
  /// An entry of [parameters], for a back end. Throws `Error` if it is not a whole number.
  [[nodiscard]] std::optional<int64_t> integer_parameter(std::string_view key) const;
};

/// Sorted. Load one with `Target::load` to see its description and versions.
Strings builtin_profile_names();

}  // namespace onnxfit
