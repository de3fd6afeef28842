#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "io/wire.hpp"
#include "ir/model.hpp"

namespace onnxfit {

/// The largest message that protobuf's parsers accept, less a margin for their own bookkeeping.
inline constexpr uint64_t largest_message = (uint64_t{1} << 31U) - (uint64_t{1} << 20U);

/// Where the elements of large tensors go. By default they are holes in the message.
struct WeightPlacement {
  /// The name of the external data file, if any.
  std::string data_file;
  /// Takes a tensor for that file, and returns its offset there.
  std::function<uint64_t(const Tensor&)> store;
  /// Offered each large constant of the main graph. If it says yes, the constant becomes an input.
  std::function<bool(const std::string& name, const Tensor&)> feed;
};

/// The ModelProto of a model as written. It claims no IR version above `newest_ir`.
wire::Encoder encode_model(const FileModel& model, const WeightPlacement& placement = {},
                           int64_t newest_ir = INT64_MAX);

}  // namespace onnxfit
