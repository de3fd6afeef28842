#include "backends/finn/design.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/fail.hpp"

namespace onnxfit::finn {
namespace {

/// Only the few streams that `tidy` puts in come after their readers, so this stays shallow.
void place(Stream* stream, std::unordered_set<const Stream*>& placed, std::vector<Stream*>& order) {
  if (!placed.insert(stream).second) return;
  for (Stream* source : stream->sources) place(source, placed, order);
  order.push_back(stream);
}

}  // namespace

Wiring::Wiring(Design& design) {
  std::vector<Stream*> open;
  const auto connect = [&](Stream* source, Stream* reader) {
    if (!readers.contains(source)) open.push_back(source);
    readers[source].push_back(reader);
  };
  for (const Exit& exit : design.exits) connect(exit.stream, nullptr);
  while (!open.empty()) {
    Stream* reader = open.back();
    open.pop_back();
    for (Stream* source : reader->sources) connect(source, reader);
  }
  std::unordered_set<const Stream*> placed;
  for (Stream& stream : design.circuit.streams) {
    if (readers.contains(&stream)) place(&stream, placed, streams);
  }
}

int64_t samples_per_pixel(const std::vector<Stream*>& streams) {
  const auto slides = [](const Stream* stream) { return !stream->window.kernel.empty() && stream->dims[0] > 1; };
  const auto sliding = std::ranges::find_if(streams, slides);
  if (sliding == streams.end()) return 1;
  const int64_t batch = (*sliding)->dims[0];
  if (std::ranges::any_of(streams, [&](const Stream* stream) { return stream->dims[0] != batch; })) {
    fail("FINN needs all inputs to have the same batch size; try a batch of 1 with --shape");
  }
  return batch;
}

}  // namespace onnxfit::finn
