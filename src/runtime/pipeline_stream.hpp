#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "onnxfit/pipeline.hpp"
#include "runtime/pipeline_frame.hpp"

namespace onnxfit {

/// A frame, or what went wrong with it. With neither, it marks the end of the stream.
struct Parcel {
  std::optional<Frame> frame;
  std::exception_ptr error;
};

/// A bounded queue from one thread to the next.
class Channel {
 public:
  explicit Channel(size_t capacity) : capacity_(capacity) {}

  /// Waits until a `send` would not pass the bound. False once the channel is cancelled.
  bool wait_for_room();
  void send(Parcel parcel);
  /// The end mark once the channel is cancelled.
  Parcel receive();
  void cancel();

 private:
  size_t capacity_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Parcel> parcels_;
  bool cancelled_ = false;
};

struct Stream::State {
  struct Steps {
    std::function<std::optional<Frame>()> first;
    std::vector<std::function<void(Frame&)>> stages;
    std::function<Arrays(Frame&)> last;
  };

  explicit State(Steps all_steps) : steps(std::move(all_steps)) {}
  ~State();
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  void start(size_t queue_size);
  void feed();
  void work(size_t stage);
  void cancel();

  Steps steps;
  /// One before each stage, and one after the last.
  std::deque<Channel> channels;
  std::vector<std::thread> threads;
};

}  // namespace onnxfit
