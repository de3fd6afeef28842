#pragma once

#include <memory>
#include <optional>
#include <span>

#include "backends/finn/integers.hpp"
#include "ir/node.hpp"

namespace onnxfit::finn {

/// How a tensor of the user's model lies in a stream, which is always [N,H,W,C].
/// Reshaping the tensor changes `dims` alone.
struct View {
  Ints dims;
  /// The distance between two channels of one pixel, among the tensor's elements: H * W for NCHW.
  int64_t stride = 1;
  /// Where no stride describes it, the place of each of the tensor's elements in the stream.
  std::shared_ptr<const Ints> places;
  /// The node to name if the pixels turn out to be in an order that no stream can have.
  const Node* moved_by = nullptr;
};

/// The view of a tensor whose channels are on `axis`, and the sizes of its stream.
View view_along(const Ints& dims, int64_t axis);
Ints stream_dims(const Ints& dims, int64_t axis);
/// Whether the stream's channels are that axis, in order.
bool is_along(const View& view, int64_t channels, int64_t axis);

Ints places_of(const View& view, int64_t channels);
/// Whether the tensor has all the pixels of a stream of these sizes, first meets them in their order, and does
/// not just have its channels between its rows and columns.
bool keeps_pixels(const View& view, const Ints& stream);
/// The inverse of `places_of`, for a stream of these sizes. It finds a stride if there is one.
View view_of_places(Ints dims, Ints places, const Ints& stream);

/// For each element of a tensor of `dims`, the element of an operand that broadcasts to it.
Ints broadcast_indices(const Ints& operand, const Ints& dims);
/// An operand's value for each channel; nothing if it varies within one.
std::optional<Numbers> per_channel(const View& view, int64_t channels, const Ints& operand,
                                   std::span<const double> values);
/// The last axis of a tensor of `rank` along which an operand is not broadcast.
int64_t varying_axis(const Ints& operand, int64_t rank);

}  // namespace onnxfit::finn
