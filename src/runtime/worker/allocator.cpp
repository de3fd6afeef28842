#include "runtime/worker/allocator.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <new>

#include "platform/process.hpp"
#include "runtime/session_api.hpp"

namespace onnxfit::worker {
namespace {

/// Also the room after a block, where some kernels read on.
constexpr size_t alignment = 64;
constexpr size_t largest_filled_block = size_t{64} << 10U;

/// Stands before each block.
struct Header {
  void* start;
  size_t size;
};

struct Meter {
  std::mutex mutex;
  size_t held = 0;
  size_t peak = 0;
  size_t allocated = 0;
  size_t limit = SIZE_MAX;
  bool passed_limit = false;
  /// Changes with each run, so that a kernel which leaves its output unwritten does not repeat its result.
  uint8_t filler = 0;
  size_t runs = 0;
};
Meter meter;

void* allocate(OrtAllocator* /*self*/, size_t size) {
  {
    const std::scoped_lock lock(meter.mutex);
    if (size > meter.limit - meter.held) {
      meter.passed_limit = true;
      // ONNX Runtime turns this into the run's error. It does not check for null.
      throw std::bad_alloc();
    }
    meter.held += size;
    meter.allocated += size;
    meter.peak = std::max(meter.peak, meter.held);
  }
  // The C library's own aligned blocks fragment its heap.
  size_t room = size + (2 * alignment);
  const Header header{::operator new(sizeof(Header) + room), size};
  void* block = static_cast<Header*>(header.start) + 1;
  std::align(alignment, size, block, room);
  static_cast<Header*>(block)[-1] = header;
  if (size <= largest_filled_block) std::memset(block, meter.filler, size);
  return block;
}

void release(OrtAllocator* /*self*/, void* block) {
  if (!block) return;
  const Header header = static_cast<Header*>(block)[-1];
  ::operator delete(header.start);
  const std::scoped_lock lock(meter.mutex);
  meter.held -= header.size;
}

const OrtMemoryInfo* describe(const OrtAllocator* /*self*/) { return ort::Runtime::load("").cpu_memory; }

}  // namespace

void install_allocator() {
  keep_freed_memory();
  static OrtAllocator allocator{.version = ort::api_version, .Alloc = allocate, .Free = release, .Info = describe};
  const std::string own_library;
  const ort::Runtime& runtime = ort::Runtime::load(own_library);
  runtime.check(runtime.api->RegisterAllocator(runtime.environment, &allocator));
}

MeteredRun::MeteredRun(size_t limit) : held_before_(meter.held) {
  meter.peak = meter.held;
  meter.allocated = 0;
  meter.limit = meter.held + std::min(limit, SIZE_MAX / 2);
  meter.passed_limit = false;
  meter.filler = static_cast<uint8_t>(0x3C + (++meter.runs % 11));
}

MeteredRun::~MeteredRun() { meter.limit = SIZE_MAX; }

// NOLINTBEGIN(readability-convert-member-functions-to-static): they mean something only during a run.
size_t MeteredRun::allocated() const { return meter.allocated; }
size_t MeteredRun::peak() const { return meter.peak - held_before_; }
bool MeteredRun::passed_limit() const { return meter.passed_limit; }
// NOLINTEND(readability-convert-member-functions-to-static)

}  // namespace onnxfit::worker
